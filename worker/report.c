#include "worker/report.h"

#include "base/text.h"

enum { MAX_WHY_BYTES = 300 };

static void write_replica(struct report *report, struct upstream *u, size_t number)
{
    if (!u) {
        wire_add_record(&report->endpoints, &(struct wire_endpoint){.state = ENDPOINT_DOWN});
        return;
    }
    uint64_t unwell = health_is_out(&u->health) ? ENDPOINT_DOWN : ENDPOINT_IN_DOUBT;
    struct wire_endpoint endpoint = {upstream_is_well(u) ? ENDPOINT_WELL : unwell, u->load,
                                     u->answers, (uint64_t)u->latency_ms};
    wire_add_record(&report->endpoints, &endpoint);
    u->replies.replica = number;
    if (u->replies.answers || u->replies.throttled)
        wire_add_record(&report->replies, &u->replies);
    u->replies = (struct wire_replies){0};
}

void report_write(struct report *report, struct upstreams *all)
{
    for (size_t number = 1; number <= all->replicas.highest_number; number++)
        write_replica(report, replicas_find(&all->replicas, number), number);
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
