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
    uint64_t name, credit, progressed;
    unsigned frozen_ticks;
    uint64_t held[MAX_HELD];
    size_t held_count;
};

/* On its way from the broker to Redis. */
struct write {
    enum { ADMIT, WITHDRAW, CLOSE } kind;
    struct admissions admissions;
    uint64_t seq;
    enum ending ending;
};

static struct world {
    const struct world_options *options;
    struct rng rng;
    uint64_t now_ms, names;
    struct settings *settings;
    struct balancer balancer;
    struct scheduler *scheduler;
    struct admissions admissions;      /* Of the dispatch in progress. */
    struct task_info tasks[MAX_TASKS]; /* By seq, as they were admitted. */
    int64_t announced;                 /* -1 after a rewind. */
    bool keeps_places, complete;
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

static int64_t full_step(void)
{
    return settings_full_step(w.settings, db_header().delivered);
}

static int64_t delivered_or_open(void)
{
    const struct run_state *run = db_state();
    int64_t count = run->header.delivered;
    for (size_t i = 0; i < run->open.count; i++)
        count += w.settings->sources[run->open.items[i].info.source].kind == SOURCE_TRAIN;
    return count;
}

/* Whether the next group would fill the last step that an expired example can still reach. */
static bool next_place_is_kept(void)
{
    const struct settings *s = w.settings;
    const struct run_state *run = db_state();
    int64_t step = settings_full_step(s, run->header.delivered + 1);
    bool kept = false;
    for (const struct stored_task *t = run->open.items; t < run->open.items + run->open.count; t++)
        kept |= t->info.held && t->info.version + 1 + s->max_off_policy_steps == step;
    return kept && (run->header.delivered + 1) % s->groups_per_step == 0;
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
    assert_true(seq < MAX_TASKS && w.admissions.count < MAX_ADMITTED);
    w.admissions.tasks[w.admissions.count++] = (struct admission){seq, earlier, *task};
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
        fail_msg("%s", failure);
    queue_write((struct write){.kind = CLOSE});
}

static void send_task(uint64_t seq)
{
    struct task_info task;
    struct worker *worker = worker_of(scheduler_place(w.scheduler, seq, &task).worker);
    if (!worker)
        return;
    int64_t size = w.settings->sources[task.source].group_size;
    assert_true(worker->member->load <= (int64_t)worker->credit || worker->member->load == size);
    assert_true(worker->held_count < MAX_HELD);
    worker->held[worker->held_count++] = seq;
}

static void admit_and_send(const struct admissions *admissions)
{
    const struct settings *s = w.settings;
    db_admit(admissions);
    for (size_t i = 0; i < admissions->count; i++) {
        const struct admission *a = &admissions->tasks[i];
        assert_true(a->info.version >= 0 && a->info.version <= w.announced);
        w.tasks[a->seq] = a->info;
        w.keeps_places |= a->info.held;
        send_task(a->seq);
    }
    if (s->paced && s->oversampling_factor == 1)
        assert_true(delivered_or_open() <=
                    (w.announced + 1 + s->max_async_level) * s->groups_per_step);
}

static void apply_writes(size_t count)
{
    for (const struct write *write = w.writes; write < w.writes + count; write++) {
        switch (write->kind) {
        case ADMIT:
            admit_and_send(&write->admissions);
            break;
        case WITHDRAW:
            assert_true(write->ending != ENDING_EXPIRED ||
                        full_step() - w.tasks[write->seq].version >
                            w.settings->max_off_policy_steps);
            db_withdraw(write->seq, write->ending);
            break;
        case CLOSE:
            db_close();
            w.complete = true;
            break;
        }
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
    w.scheduler = db_claim(&w.balancer, &effects, w.now_ms);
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

/* One rollout of a task may have ended, on any replica. */
static void say_status(struct worker *worker)
{
    struct buf list = {0};
    if (worker->held_count) {
        struct wire_progress progress = {worker->held[pick((int64_t)worker->held_count)],
                                         (uint64_t)pick(2), (uint64_t)pick(4)};
        /* A task that starts again may take a worker past its credit, so none does here. */
        if (!(worker->progressed >> progress.seq % 64 & 1))
            wire_add_record(&list, &progress);
        worker->progressed |= 1ULL << progress.seq % 64;
    }
    scheduler_hear(w.scheduler, worker->member,
                   &(struct wire_message){.credit = worker->credit, .progress = buf_span(&list)},
                   w.now_ms);
    buf_free(&list);
}

/* Returns whether the worker is done with the task. Every fifth example is slow. */
static bool work_on(uint64_t seq, bool stormy)
{
    const struct task_info *task = &w.tasks[seq];
    if (pick(task->example % 5 ? 2 : 10))
        return false;
    enum ending ending = ENDING_DELIVERED;
    if (stormy && !pick(8))
        ending = task->step > 0 || pick(2) ? ENDING_ERROR : ENDING_ALL_WRONG;
    if (task->held || !w.keeps_places || !next_place_is_kept())
        return db_commit(seq, task, ending);
    int64_t step = full_step();
    bool done = db_commit(seq, task, ending);
    assert_int_equal(full_step(), step);
    return done;
}

static void run_worker(struct worker *worker, bool stormy)
{
    if (worker->frozen_ticks) {
        worker->frozen_ticks--;
        return;
    }
    if (!worker->member)
        say_hello(worker);
    say_status(worker);
    for (size_t i = 0; w.options->poisoned && i < worker->held_count; i++) {
        const struct task_info *task = &w.tasks[worker->held[i]];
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
        db_rewind(pick(full_step() + 1));
        w.announced = db_header().version;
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
    if (w.settings->paced && pick(2)) {
        int64_t step = full_step();
        if (w.announced < step) {
            w.announced = w.announced < 0 ? step : w.announced + 1;
            db_announce(w.announced);
        }
    }

    db_poll(stormy ? pick(5) : MAX_TASKS);
    scheduler_tick(w.scheduler, w.now_ms);
    scheduler_dispatch(w.scheduler, 1 + (size_t)pick(MAX_ADMITTED));
    w.admissions.after = *scheduler_position(w.scheduler);
    if (w.admissions.count)
        queue_write((struct write){.kind = ADMIT, .admissions = w.admissions});
    w.admissions.count = 0;
    apply_writes(stormy ? (size_t)pick((int64_t)w.write_count + 1) : w.write_count);
}

/* The scripts read only the fields that creating the run copies from the structure. */
static struct settings *choose_settings(void)
{
    static const char STORED[] =
        "{\"name\":\"world\",\"model\":\"m\",\"groups_per_step\":1,\"trainer\":true,\"tuning\":"
        "{\"base_url\":[\"a\",\"b\"],\"max_filtered_in_a_row\":1000000,\"max_stream_bytes\":"
        "1000000,"
        "\"keep_steps\":1000,\"outage_seconds\":1000000}}";
    struct error err;
    struct settings *s = settings_parse(span_of(STORED), &err);
    if (!s) {
        fail_msg("%s", err.text);
        abort();
    }
    s->seed = w.options->seed;
    s->lease_ms = LEASE_MS;
    s->source_count = 3;
    s->groups_per_step = 1 + pick(4);
    s->max_steps = 2 + pick(6);
    s->paced = pick(5) > 0;
    s->max_async_level = pick(3);
    s->max_off_policy_steps = s->max_async_level + pick(2);
    s->oversampling_factor = (double[]){1, 1, 1.5, 0}[pick(4)];
    s->max_inflight_rollouts = pick(4) ? INT32_MAX : 2 + pick(8);
    for (size_t i = 0; i < 2; i++)
        s->sources[i] = (struct source){.name = "train",
                                        .group_size = 2,
                                        .example_count = 3 + (uint32_t)pick(9),
                                        .ratio = 1 + (double)i};
    s->sources[2] =
        (struct source){.name = "eval", .kind = SOURCE_EVAL, .group_size = 1, .example_count = 2};
    s->rounds[SOURCE_EVAL] = (struct round_plan){.interval = 1 + pick(3), .size = 2};
    s->rounds[SOURCE_EVAL].blocking = pick(2);
    return s;
}

const struct remains *world_run(const struct world_options *options)
{
    w.options = options;
    w.rng.state = options->seed;
    w.names = 0;
    w.announced = 0;
    w.keeps_places = w.complete = false;
    struct settings *former = w.settings;
    w.settings = choose_settings();
    db_create(w.settings);
    settings_free(former);
    balancer_init(&w.balancer, w.settings->inference.base_urls);
    for (size_t i = 0; i < WORKERS; i++)
        replace_worker(&w.workers[i]);
    start_broker();
    for (unsigned ticks = 0; !w.complete; ticks++) {
        if (ticks == MAX_TICKS)
            fail_msg("the run is stuck");
        tick(ticks < options->stormy_ticks);
    }
    scheduler_free(w.scheduler);
    w.scheduler = NULL;
    for (size_t i = 0; i < w.balancer.count; i++)
        assert_true(w.balancer.replicas[i].traffic.placed == 0);
    balancer_free(&w.balancer);
    return db_remains();
}
