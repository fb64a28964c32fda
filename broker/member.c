#include "broker/member.h"

#include "base/text.h"

/* A worker that holds this much gets nothing more: even a new task could kill it, and so use up
 * an innocent suspect's last attempt. */
enum { MAX_CRASH_RISK = 8 };

/* A rollout that has ended is in memory until its group is committed. The second limit keeps the
 * list in HELLO within a message. */
enum { HELD_FOR_EACH_RUNNING = 8, MAX_HELD = 100000 };

static void hear_report(struct member *worker, struct span report)
{
    struct wire_endpoint e;
    memset(worker->avoids, 0, sizeof worker->avoids);
    for (size_t i = 0; i < WIRE_MAX_REPLICAS && wire_record_at(report, i, &e); i++)
        worker->avoids[i / 8] |= (uint8_t)((e.state != ENDPOINT_WELL) << i % 8);
}

void member_hear(struct member *worker, const struct wire_message *status, uint64_t now_ms)
{
    worker->heard_ms = now_ms;
    worker->credit = (int64_t)status->credit;
    worker->capacity = (int64_t)(status->capacity ? status->capacity : status->credit);
    if (status->report.size)
        hear_report(worker, status->report);
    if (worker->trouble != status->trouble) {
        worker->troubled_since_ms = now_ms;
        worker->outdone_ms = 0;
    }
    worker->lacks_service = status->is_service;
    worker->trouble = (enum wire_trouble)status->trouble;
    text_copy_printable(worker->trouble_text, sizeof worker->trouble_text, status->text);
}

unsigned task_crash_risk(const struct task_info *task)
{
    if (task->crashes < 2)
        return 0;
    return task->crashes == 2 ? 1 : MAX_CRASH_RISK;
}

bool member_can_use(const struct member *worker, size_t replica)
{
    return !replica || !(worker->avoids[(replica - 1) / 8] >> (replica - 1) % 8 & 1);
}

static bool has_room(const struct member *w, int64_t rollouts)
{
    int64_t most_held = HELD_FOR_EACH_RUNNING * (w->capacity > rollouts ? w->capacity : rollouts);
    return w->credit > 0 && (w->load == 0 || w->load + rollouts <= w->capacity) &&
           w->held + rollouts <= (most_held < MAX_HELD ? most_held : MAX_HELD);
}

struct member *members_pick(const struct list *members, const struct task_info *task,
                            int64_t rollouts, size_t replica)
{
    unsigned crash_risk = task_crash_risk(task);
    struct member *best = NULL;
    list_foreach (node, members) {
        struct member *w = member_of(node);
        if ((!best || w->load * best->capacity < best->load * w->capacity) &&
            has_room(w, rollouts) && member_can_use(w, replica) &&
            w->crash_risk + (crash_risk ? crash_risk : 1) <= MAX_CRASH_RISK)
            best = w;
    }
    return best;
}

const struct member *members_shared_trouble(const struct list *members)
{
    const struct member *newest = NULL;
    list_foreach (node, members) {
        const struct member *worker = member_of(node);
        if (!worker->trouble)
            return NULL;
        if (!newest || worker->troubled_since_ms > newest->troubled_since_ms)
            newest = worker;
    }
    return newest;
}
