#include "tests/unit/world.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/rng.h"
#include "tests/unit/test.h"

enum {
    WORKERS = 3,
    MAX_HELD = 64,
    MAX_WRITES = 512,
    TICK_MS = 100,
    LEASE_MS = 600,
    MAX_TICKS = 5000
};

struct worker {
    struct member *member; /* NULL while the broker does not know this connection. */
    uint64_t name, credit;
    unsigned frozen_ticks;
    uint64_t held[MAX_HELD];
    size_t held_count;
};

/* On its way from the broker to Redis. */
struct write {
    enum { ADMIT, WITHDRAW, CLOSE } kind;
    uint64_t seq, earlier;
    struct task_info info;
    enum ending ending;
};

static struct world {
    const struct world_options *options;
    struct rng rng;
    uint64_t now_ms, names;
    struct settings settings;
    struct store store;
    struct scheduler *scheduler;
    size_t ledger_read;
    struct write writes[MAX_WRITES];
    size_t write_count;
    struct member members[256];
    bool member_used[256];
    struct worker workers[WORKERS];
} w;

static int64_t pick(int64_t bound)
{
    return (int64_t)rng_below(&w.rng, (uint64_t)bound);
}

static struct worker *worker_of(const struct member *member)
{
    for (struct worker *worker = w.workers; member && worker < w.workers + WORKERS; worker++)
        if (worker->member == member)
            return worker;
    return NULL;
}

static void queue_write(struct write write)
{
    assert_true(w.write_count < MAX_WRITES);
    w.writes[w.write_count++] = write;
}

static void on_admit(void *arg, uint64_t seq, const struct task_info *task, uint64_t earlier)
{
    (void)arg;
    queue_write((struct write){.kind = ADMIT, .seq = seq, .earlier = earlier, .info = *task});
}

static void on_withdraw(void *arg, uint64_t seq, enum ending ending, const char *reason)
{
    (void)arg;
    (void)reason;
    queue_write((struct write){.kind = WITHDRAW, .seq = seq, .ending = ending});
}

static void on_cancel(void *arg, struct member *member, uint64_t seq)
{
    (void)arg;
    struct worker *worker = worker_of(member);
    for (size_t i = 0; worker && !worker->frozen_ticks && i < worker->held_count; i++)
        if (worker->held[i] == seq)
            worker->held[i] = worker->held[--worker->held_count];
}

static void on_dismiss(void *arg, struct member *member, bool lost)
{
    (void)arg;
    struct worker *worker = worker_of(member);
    assert_true(!lost || w.now_ms - member->heard_ms > LEASE_MS);
    if (worker)
        worker->member = NULL;
    w.member_used[member - w.members] = false;
}

static void on_close(void *arg, const char *failure)
{
    (void)arg;
    if (failure)
        fail_msg("seed %" PRIu64 ": %s", w.options->seed, failure);
    queue_write((struct write){.kind = CLOSE});
}

static void admit_and_send(const struct write *write)
{
    const struct settings *s = &w.settings;
    store_admit(&w.store, write->seq, &write->info, write->earlier);
    assert_true(write->info.version >= 0 && write->info.version <= w.store.at.version);
    if (s->paced && s->oversampling_factor == 1 &&
        s->sources[write->info.source].kind == SOURCE_TRAIN)
        assert_true(w.store.at.delivered + store_open_count(&w.store, SOURCE_TRAIN) <=
                    (w.store.at.version + 1 + s->max_async_level) * s->groups_per_step);

    struct task_info task;
    struct worker *worker = worker_of(scheduler_holder(w.scheduler, write->seq, &task));
    if (!worker)
        return;
    int64_t size = s->sources[task.source].group_size;
    assert_true(worker->member->load <= (int64_t)worker->credit || worker->member->load == size);
    assert_true(worker->held_count < MAX_HELD);
    worker->held[worker->held_count++] = write->seq;
}

static void apply_writes(size_t count)
{
    for (const struct write *write = w.writes; write < w.writes + count; write++) {
        if (write->kind == ADMIT)
            admit_and_send(write);
        if (write->kind == WITHDRAW && write->ending == ENDING_EXPIRED)
            assert_true(store_full_step(&w.store) - w.store.tasks[write->seq].info.version >
                        w.settings.max_off_policy_steps);
        if (write->kind == WITHDRAW)
            store_give_up(&w.store, write->seq, write->ending);
        w.store.complete |= write->kind == CLOSE;
    }
    w.write_count -= count;
    memmove(w.writes, w.writes + count, w.write_count * sizeof w.writes[0]);
}

/* Writes that had not reached Redis die with the old broker. */
static void start_broker(void)
{
    scheduler_free(w.scheduler);
    w.write_count = 0;
    memset(w.member_used, 0, sizeof w.member_used);
    for (size_t i = 0; i < WORKERS; i++)
        w.workers[i].member = NULL;
    struct scheduler_effects effects = {on_admit,   on_withdraw, on_cancel,
                                        on_dismiss, on_close,    NULL};
    w.scheduler = scheduler_new(&w.settings, &w.store.at, &effects, w.now_ms);
    w.ledger_read = w.store.ledger_length;
    for (uint64_t seq = 1; seq < w.store.at.next_seq; seq++) {
        if (w.store.tasks[seq].state == OPEN)
            scheduler_restore_open(w.scheduler, seq, &w.store.tasks[seq].info);
        if (w.store.tasks[seq].state == QUEUED)
            scheduler_restore_queued(w.scheduler, seq, &w.store.tasks[seq].info);
    }
}

static void replace_worker(struct worker *worker)
{
    *worker = (struct worker){.name = ++w.names, .credit = 1 + (uint64_t)pick(12)};
}

static void say_hello(struct worker *worker)
{
    size_t slot = 0;
    while (w.member_used[slot])
        assert_true(++slot < COUNT_OF(w.members));
    w.member_used[slot] = true;
    worker->member = memset(&w.members[slot], 0, sizeof *worker->member);
    snprintf(worker->member->name, sizeof worker->member->name, "%" PRIu64, worker->name);
    struct buf held = {0};
    for (size_t i = 0; i < worker->held_count; i++)
        wire_add_seq(&held, worker->held[i]);
    scheduler_join(w.scheduler, worker->member, buf_span(&held), w.now_ms);
    buf_free(&held);
}

/* Returns whether the worker is done with the task. Every fifth example is slow. */
static bool work_on(uint64_t seq, bool stormy)
{
    if (pick(w.store.tasks[seq].info.example % 5 ? 2 : 10))
        return false;
    if (!stormy || pick(8))
        return store_commit(&w.store, seq);
    bool is_evaluation = w.store.tasks[seq].info.step > 0;
    store_give_up(&w.store, seq, is_evaluation || pick(2) ? ENDING_ERROR : ENDING_FILTERED);
    return true;
}

static void run_worker(struct worker *worker, bool stormy)
{
    if (worker->frozen_ticks) {
        worker->frozen_ticks--;
        return;
    }
    if (!worker->member)
        say_hello(worker);
    member_hear(worker->member, &(struct wire_message){.credit = worker->credit}, w.now_ms);
    for (size_t i = 0; w.options->poisoned && i < worker->held_count; i++) {
        const struct task_info *task = &w.store.tasks[worker->held[i]].info;
        if (task->source == 0 && task->example == 0)
            replace_worker(worker);
    }
    for (size_t i = worker->held_count; i-- > 0;)
        if (work_on(worker->held[i], stormy))
            worker->held[i] = worker->held[--worker->held_count];
}

static void strike(void)
{
    struct worker *worker = &w.workers[pick(WORKERS)];
    switch (pick(24)) {
    case 0: /* Drained. */
        if (worker->member)
            scheduler_leave(w.scheduler, worker->member);
        replace_worker(worker);
        break;
    case 1: /* Killed. */
        replace_worker(worker);
        break;
    case 2:
        worker->frozen_ticks = (unsigned)pick(12);
        break;
    case 3: /* Its connection is cut, and with it the newest task. */
        worker->member = NULL;
        worker->held_count -= worker->held_count > 0;
        break;
    case 4:
        start_broker();
        break;
    case 5: /* Everything stands still. */
        w.now_ms += (uint64_t)pick(3L * LEASE_MS);
        break;
    case 6:
        if (pick(4))
            break;
        store_rewind(&w.store, pick(store_full_step(&w.store) + 1));
        start_broker();
        break;
    default:
        break;
    }
}

static void tick(bool stormy)
{
    w.now_ms += TICK_MS;
    if (stormy)
        strike();
    for (size_t i = 0; i < WORKERS; i++)
        run_worker(&w.workers[i], stormy);
    struct run_position *at = &w.store.at;
    if (w.settings.paced && at->version < store_full_step(&w.store) && pick(2))
        at->version = at->version < 0 ? store_full_step(&w.store) : at->version + 1;

    size_t unread = w.store.ledger_length - w.ledger_read;
    for (size_t n = stormy ? (size_t)pick((int64_t)unread + 1) : unread; n > 0; n--)
        scheduler_take_entry(w.scheduler, &w.store.ledger[w.ledger_read++]);
    scheduler_set_version(w.scheduler, at->version);
    scheduler_tick(w.scheduler, w.now_ms);
    scheduler_dispatch(w.scheduler, 1 + (size_t)pick(16));
    apply_writes(stormy ? (size_t)pick((int64_t)w.write_count + 1) : w.write_count);
}

static void choose_settings(struct settings *s)
{
    *s = (struct settings){.seed = w.options->seed,
                           .source_count = 3,
                           .lease_ms = LEASE_MS,
                           .outage_ms = UINT32_MAX,
                           .max_filtered_in_a_row = INT32_MAX};
    s->groups_per_step = 1 + pick(4);
    s->max_steps = 2 + pick(6);
    s->paced = pick(5) > 0;
    s->max_async_level = pick(3);
    s->max_off_policy_steps = s->max_async_level + pick(2);
    s->oversampling_factor = pick(3) ? 1 : 1.5;
    s->max_inflight_rollouts = pick(4) ? INT32_MAX : 2 + pick(8);
    for (size_t i = 0; i < 2; i++)
        s->sources[i] = (struct source){
            .group_size = 2, .example_count = 3 + (uint32_t)pick(9), .ratio = 1 + (double)i};
    s->sources[2] = (struct source){.kind = SOURCE_EVAL, .group_size = 1, .example_count = 2};
    s->rounds[SOURCE_EVAL] = (struct round_plan){.interval = 1 + pick(3), .size = 2};
    s->rounds[SOURCE_EVAL].blocking = pick(2);
    s->rounds[SOURCE_VAL].interval = 1;
}

const struct store *world_run(const struct world_options *options)
{
    w.options = options;
    w.rng.state = options->seed;
    w.names = 0;
    choose_settings(&w.settings);
    store_init(&w.store, &w.settings);
    for (size_t i = 0; i < WORKERS; i++)
        replace_worker(&w.workers[i]);
    start_broker();
    for (unsigned ticks = 0; !w.store.complete; ticks++) {
        if (ticks == MAX_TICKS)
            fail_msg("seed %" PRIu64 ": the run is stuck", options->seed);
        tick(ticks < options->stormy_ticks);
    }
    for (uint64_t seq = 1; seq < w.store.at.next_seq; seq++)
        store_give_up(&w.store, seq, ENDING_SURPLUS);
    scheduler_free(w.scheduler);
    w.scheduler = NULL;
    return &w.store;
}
