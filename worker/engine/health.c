#include "worker/engine/health.h"

enum {
    FIRST_PROBE_PAUSE_MS = 125,
    MAX_PROBE_DOUBLINGS = 3,
    OUTDONE_BEFORE_ASIDE = 3, /* For faults that can strike a well upstream by chance. */
    FIRST_REST_MS = 1000,
    MAX_RELAPSES = 5,
    RELAPSE_RESTS = 20,
    RESTS_PER_REPLY = 4,
    TRIAL_MS = 10000,
};

static void enter(struct health *h, enum health_state state, uint64_t now_ms)
{
    h->state = state;
    h->since_ms = now_ms;
    h->failures = h->times_outdone = h->failed_probes = 0;
}

static void suspect(struct health *h, struct health_event event, uint64_t now_ms)
{
    unsigned times_outdone = h->times_outdone;
    enter(h, HEALTH_SUSPECT, now_ms);
    h->times_outdone = times_outdone;
    h->cause = event.fault;
    h->probe_ms = now_ms + event.retry_after_ms;
}

/* Each relapse doubles the rest, except that of a trial which cost no generation. A replica that
 * cuts long replies lets the short ones through, so it must be out for most of the time however
 * long replies take. */
static void rest(struct health *h, struct health_event event, uint64_t now_ms)
{
    enum fault cause = event.fault;
    uint64_t rest_ms = cause == FAULT_CUT ? event.reply_ms / RESTS_PER_REPLY : 0;
    h->rest_ms = rest_ms > FIRST_REST_MS ? rest_ms : FIRST_REST_MS;
    bool was_on_trial = h->state == HEALTH_ON_TRIAL;
    if (was_on_trial ? FAULTS[cause].shows_late : h->needs_trial)
        h->relapses += h->relapses < MAX_RELAPSES;
    enter(h, HEALTH_ASIDE, now_ms);
    h->cause = cause;
    h->needs_trial = true;
    h->probe_ms = now_ms + (h->rest_ms << h->relapses);
    h->pardons++;
}

static void recover(struct health *h, uint64_t now_ms)
{
    bool was_suspect = h->state == HEALTH_SUSPECT;
    unsigned times_outdone = h->times_outdone;
    enter(h, h->state == HEALTH_ASIDE && h->needs_trial ? HEALTH_ON_TRIAL : HEALTH_WELL, now_ms);
    /* One that passes probes may still fail every real request. */
    if (was_suspect)
        h->times_outdone = times_outdone;
}

static void fail(struct health *h, struct health_event event, uint64_t now_ms)
{
    const struct fault_kind *kind = &FAULTS[event.fault];
    bool is_streak = h->state == HEALTH_WELL && kind->failures && ++h->failures >= kind->failures;
    if (h->state == HEALTH_ON_TRIAL || (is_streak && !kind->probes))
        rest(h, event, now_ms);
    else if (is_streak)
        suspect(h, event, now_ms);
}

static void fail_probe(struct health *h, struct health_event event, uint64_t now_ms)
{
    unsigned doublings =
        h->failed_probes < MAX_PROBE_DOUBLINGS ? h->failed_probes : MAX_PROBE_DOUBLINGS;
    uint64_t pause_ms = (uint64_t)FIRST_PROBE_PAUSE_MS << doublings;
    h->probe_ms = now_ms + (event.retry_after_ms > pause_ms ? event.retry_after_ms : pause_ms);
    h->failed_probes++;
    if (h->state == HEALTH_ASIDE) {
        h->cause = event.fault;
    } else if (h->failed_probes >= FAULTS[event.fault].probes) {
        h->state = HEALTH_ASIDE;
        h->since_ms = now_ms;
        h->cause = event.fault;
        h->needs_trial = false;
        h->pardons++;
    } else if (h->state != HEALTH_SUSPECT) {
        h->state = HEALTH_SUSPECT;
        h->cause = event.fault;
    }
}

static void pass_time(struct health *h, struct health_event event, uint64_t now_ms)
{
    /* With long replies, waiting for the first would leave a well replica idle. */
    bool needs_answer = FAULTS[h->cause].shows_late && h->cause != FAULT_SLOW && !event.is_starved;
    if (h->state == HEALTH_ON_TRIAL && !needs_answer && now_ms - h->since_ms >= TRIAL_MS)
        recover(h, now_ms);
    if (h->state == HEALTH_WELL && now_ms - h->since_ms >= RELAPSE_RESTS * h->rest_ms) {
        h->needs_trial = false;
        h->relapses = 0;
    }
}

void health_advance(struct health *h, struct health_event event, uint64_t now_ms)
{
    bool is_in_doubt = h->state == HEALTH_SUSPECT || h->state == HEALTH_ASIDE;
    switch (event.kind) {
    case HEALTH_ANSWERED:
        /* One that is aside may be finishing old work while it refuses the new. */
        if (h->state == HEALTH_SUSPECT || h->state == HEALTH_ON_TRIAL)
            recover(h, now_ms);
        h->failures = h->times_outdone = 0;
        return;
    case HEALTH_FAILED:
        fail(h, event, now_ms);
        return;
    case HEALTH_DOUBTED:
        if (h->state == HEALTH_WELL)
            suspect(h, event, now_ms);
        return;
    case HEALTH_OUTDONE:
        if (h->state != HEALTH_ASIDE && (FAULTS[event.fault].blame == BLAME_DISPUTED ||
                                         ++h->times_outdone >= OUTDONE_BEFORE_ASIDE))
            rest(h, event, now_ms);
        return;
    case HEALTH_PROBED:
        if (event.fault)
            fail_probe(h, event, now_ms);
        else if (is_in_doubt)
            recover(h, now_ms);
        return;
    case HEALTH_RENAMED:
        if (is_in_doubt && h->cause == FAULT_NOT_FOUND) {
            h->probe_ms = now_ms;
            h->failed_probes = 0;
            h->pardons++;
        }
        return;
    case HEALTH_UPDATED:
        if (is_in_doubt && h->cause == FAULT_UNAVAILABLE && !h->needs_trial)
            h->probe_ms = now_ms;
        return;
    case HEALTH_TICK:
        pass_time(h, event, now_ms);
        return;
    }
}
