#include "worker/report.h"

#include "base/text.h"

enum { MAX_WHY_BYTES = 300 };

static void write_replica(struct report *report, const struct replicas *replicas, size_t number)
{
    struct upstream *u = replicas_find(replicas, number);
    /* A group that is sent to a number that we cannot place goes to any replica. */
    if (!u) {
        uint64_t state = pool_has_well(&replicas->pool) ? ENDPOINT_WELL : ENDPOINT_DOWN;
        wire_add_record(&report->endpoints, &(struct wire_endpoint){.state = state});
        return;
    }
    uint64_t unwell = health_is_out(&u->health) ? ENDPOINT_DOWN : ENDPOINT_IN_DOUBT;
    struct wire_endpoint endpoint = {upstream_is_well(u) ? ENDPOINT_WELL : unwell, u->load,
                                     u->answers, (uint64_t)u->latency_ms};
    wire_add_record(&report->endpoints, &endpoint);
    struct wire_replies replies = replica_take_replies(u);
    if (replies.answers || replies.throttled)
        wire_add_record(&report->replies, &replies);
}

void report_write(struct report *report, struct upstreams *all)
{
    for (size_t number = 1; number <= all->replicas.highest_number; number++)
        write_replica(report, &all->replicas, number);
    json_t *list = json_array();
    for (const struct upstream *u = NULL;
         json_array_size(list) < WIRE_MAX_SET_ASIDE && (u = upstreams_next_aside(all, u));)
        json_array_append_new(list,
                              json_pack("{ss ss ss ss%}", "kind", u->pool->kind, "url", u->url,
                                        "cause", FAULTS[u->health.cause].name, "why", u->why,
                                        text_cut(span_of(u->why), MAX_WHY_BYTES).size));
    if (json_array_size(list))
        json_write(&report->set_aside, list);
    json_decref(list);
}

void report_free(struct report *report)
{
    buf_free(&report->endpoints);
    buf_free(&report->set_aside);
    buf_free(&report->replies);
}
