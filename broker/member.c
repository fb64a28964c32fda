#include "broker/member.h"

#include "base/text.h"

/* A worker that holds this much gets nothing more: even a new task could kill it, and so use up
 * an innocent suspect's last attempt. */
enum { MAX_CRASH_RISK = 8 };

void member_hear(struct member *worker, const struct wire_message *status, uint64_t now_ms)
{
    worker->heard_ms = now_ms;
    worker->credit = (int64_t)status->credit;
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

struct member *members_pick(const struct list *members, const struct task_info *task,
                            int64_t rollouts)
{
    unsigned crash_risk = task_crash_risk(task);
    struct member *best = NULL;
    list_foreach (node, members) {
        struct member *w = member_of(node);
        bool has_room = w->credit > 0 && (w->load == 0 || w->load + rollouts <= w->credit) &&
                        w->crash_risk + (crash_risk ? crash_risk : 1) <= MAX_CRASH_RISK;
        if (has_room && (!best || w->load * best->credit < best->load * w->credit))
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
