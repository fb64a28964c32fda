#include "tests/unit/world_store.h"

#include "tests/unit/test.h"

void store_init(struct store *store, const struct settings *settings)
{
    memset(store->tasks, 0, store->at.next_seq * sizeof store->tasks[0]);
    store->settings = settings;
    store->at = (struct run_position){.next_seq = 1};
    store->complete = false;
    store->ledger_length = 0;
    cursor_start(&store->at.cursor, settings);
}

int64_t store_full_step(const struct store *store)
{
    return settings_full_step(store->settings, store->at.delivered);
}

static enum source_kind kind_of(const struct store *store, uint64_t seq)
{
    return store->settings->sources[store->tasks[seq].info.source].kind;
}

int64_t store_open_count(const struct store *store, enum source_kind kind)
{
    int64_t count = 0;
    for (uint64_t seq = 1; seq < store->at.next_seq; seq++)
        count += store->tasks[seq].state == OPEN && kind_of(store, seq) == kind;
    return count;
}

void store_admit(struct store *store, uint64_t seq, const struct task_info *info, uint64_t earlier)
{
    assert_true(seq == store->at.next_seq && seq < STORE_MAX_TASKS);
    store->at.next_seq++;
    store->tasks[seq] = (struct stored_task){OPEN, *info};
    if (!earlier) {
        schedule_advance(&store->at.cursor, store->settings, info);
        return;
    }
    struct stored_task *queued = &store->tasks[earlier];
    assert_true(queued->state == QUEUED && queued->info.example == info->example);
    queued->state = ENDED;
}

static void end_task(struct store *store, uint64_t seq, enum outcome outcome, int64_t step)
{
    struct stored_task *task = &store->tasks[seq];
    bool again =
        outcome != OUTCOME_DELIVERED && outcome != OUTCOME_FAILED && outcome != OUTCOME_FILTERED;
    task->state = again ? QUEUED : ENDED;
    task->info.held |= outcome == OUTCOME_EXPIRED;
    store->ledger[store->ledger_length++] = (struct ledger_entry){.seq = seq,
                                                                  .outcome = outcome,
                                                                  .source = task->info.source,
                                                                  .example = task->info.example,
                                                                  .version = task->info.version,
                                                                  .step = step,
                                                                  .reason = "",
                                                                  .again = again,
                                                                  .next = task->info};
}

void store_give_up(struct store *store, uint64_t seq, enum ending ending)
{
    struct task_info *info = &store->tasks[seq].info;
    if (store->tasks[seq].state != OPEN)
        return;
    enum outcome outcome = (enum outcome)ending;
    if (ending == ENDING_ERROR || ending == ENDING_CRASH) {
        info->held = false;
        info->crashes += ending == ENDING_CRASH;
        outcome = ++info->attempts < STORE_MAX_ATTEMPTS ? OUTCOME_CANCELLED : OUTCOME_FAILED;
    }
    end_task(store, seq, outcome, info->step);
}

static int64_t deadline_of(const struct store *store, uint64_t seq)
{
    const struct stored_task *task = &store->tasks[seq];
    if (task->state != OPEN || !task->info.held)
        return INT64_MAX;
    return task->info.version + 1 + store->settings->max_off_policy_steps;
}

static bool places_are_kept(const struct store *store, uint64_t own)
{
    const struct settings *s = store->settings;
    int64_t kept = 0;
    for (int64_t step = store_full_step(store) + 1;
         step <= s->max_steps && step < deadline_of(store, own); step++) {
        for (uint64_t seq = 1; seq < store->at.next_seq; seq++)
            kept += deadline_of(store, seq) == step;
        if (kept >= step * s->groups_per_step - store->at.delivered)
            return true;
    }
    return false;
}

bool store_commit(struct store *store, uint64_t seq)
{
    const struct settings *s = store->settings;
    const struct task_info *info = &store->tasks[seq].info;
    int64_t step = store_full_step(store) + 1, age = s->paced ? step - 1 - info->version : 0;
    if (store->tasks[seq].state != OPEN)
        return true;
    if (kind_of(store, seq) != SOURCE_TRAIN) {
        end_task(store, seq, OUTCOME_DELIVERED, info->step);
    } else if (step > s->max_steps || (age > 0 && s->max_async_level == 0)) {
        store_give_up(store, seq, ENDING_SURPLUS);
    } else if (age > s->max_off_policy_steps) {
        store_give_up(store, seq, ENDING_EXPIRED);
    } else if (places_are_kept(store, seq)) {
        return false;
    } else {
        end_task(store, seq, OUTCOME_DELIVERED, step);
        store->at.delivered++;
    }
    return true;
}

/* The model marks what a rewind discards in the ledger itself, as queued again. */
void store_rewind(struct store *store, int64_t step)
{
    const struct round_plan *plan = &store->settings->rounds[SOURCE_EVAL];
    for (uint64_t seq = 1; seq < store->at.next_seq; seq++)
        store_give_up(store, seq, ENDING_CANCELLED);
    for (struct ledger_entry *e = store->ledger; e < store->ledger + store->ledger_length; e++) {
        bool is_eval = kind_of(store, e->seq) == SOURCE_EVAL;
        if (e->step <= step || (e->again && !is_eval))
            continue;
        e->again = true;
        store->tasks[e->seq] = (struct stored_task){is_eval ? ENDED : QUEUED,
                                                    {.source = e->source, .example = e->example}};
    }
    int64_t *position = &store->at.cursor.position[SOURCE_EVAL];
    int64_t next_round = (step / plan->interval + 1) * plan->size;
    *position = *position < next_round ? *position : next_round;
    store->at.delivered = step * store->settings->groups_per_step;
    store->at.version = store->settings->paced ? -1 : step;
}
