#include "broker/scheduler.h"

#include "broker/run_ahead.h"
#include "broker/stall_watch.h"

/* A worker that is alone in its trouble must not keep its tasks from the others for long. */
enum { MAX_HANDBACK_MS = 30000, RECOVERY_MS = 3000 };

struct task {
    struct seq_entry entry;
    struct task_info info;
    struct member *worker; /* NULL when it is queued, unclaimed or withdrawn. */
    struct list link;      /* In a queue, in `unclaimed`, or in its worker's leases. */
    int64_t running;       /* Rollouts, while it has a worker. */
    struct berth berth;
};

struct scheduler {
    const struct settings *settings;
    struct scheduler_effects effects;
    struct balancer *balancer;
    struct run_position now;
    struct run_ahead ahead;
    struct seq_map open;
    struct list queues[SOURCE_KINDS]; /* Examples to serve again, each under its last seq. */
    int64_t open_count[SOURCE_KINDS], queued_count[SOURCE_KINDS];
    int64_t open_rollouts;
    int64_t kept_places;   /* Open tasks that are `held`. */
    struct list unclaimed; /* Open tasks that an earlier broker left. */
    uint64_t started_ms, ticked_ms;
    struct list members;
    uint64_t scored_ms[SETTINGS_MAX_SOURCES]; /* When each last had a group scored. */
    struct stall_watch stalls;
    bool closed;
};

static const struct source *source_of(const struct scheduler *s, const struct task_info *info)
{
    return &s->settings->sources[info->source];
}

static struct task *task_of(struct list *node)
{
    return CONTAINER_OF(node, struct task, link);
}

static bool is_withdrawn(const struct task *t)
{
    return list_empty(&t->link);
}

static int64_t due(const struct scheduler *s, enum source_kind kind)
{
    return pacing_due(s->settings, &s->now, kind);
}

static bool is_evaluating(const struct scheduler *s, enum source_kind kind)
{
    return due(s, kind) || s->open_count[kind] || s->queued_count[kind];
}

/* A task that has a place kept for it cannot expire. */
static int64_t oldest_guarded_version(const struct scheduler *s)
{
    int64_t risked = run_ahead_risked(&s->ahead);
    list_foreach (node, &s->open.all) {
        const struct task *t = (struct task *)seq_entry_of(node);
        if (source_of(s, &t->info)->kind == SOURCE_TRAIN && !t->info.held && risked-- == 0)
            return t->info.version;
    }
    return s->now.version;
}

static bool is_blocked_by_evaluation(const struct scheduler *s)
{
    return s->settings->rounds[SOURCE_EVAL].blocking && is_evaluating(s, SOURCE_EVAL);
}

static int64_t training_window(const struct scheduler *s)
{
    int64_t oldest = pacing_runs_ahead(s->settings) ? oldest_guarded_version(s) : s->now.version;
    return is_blocked_by_evaluation(s) ? 0 : pacing_window(s->settings, &s->now, oldest);
}

static void set_running(struct scheduler *s, struct task *t, int64_t running, size_t replica)
{
    t->worker->load += running - t->running;
    t->running = running;
    balancer_move(s->balancer, &t->berth, (struct berth){replica, running});
}

static void lease(struct scheduler *s, struct task *t, struct member *worker, size_t replica)
{
    t->worker = worker;
    set_running(s, t, source_of(s, &t->info)->group_size, replica);
    worker->held += source_of(s, &t->info)->group_size;
    worker->crash_risk += task_crash_risk(&t->info);
    list_append(&worker->leases, &t->link);
}

static void release(struct scheduler *s, struct task *t)
{
    if (t->worker) {
        set_running(s, t, 0, 0);
        t->worker->held -= source_of(s, &t->info)->group_size;
        t->worker->crash_risk -= task_crash_risk(&t->info);
    }
    t->worker = NULL;
    list_remove(&t->link);
}

static void withdraw(struct scheduler *s, struct task *t, enum ending ending, const char *reason)
{
    if (t->worker)
        s->effects.cancel(s->effects.arg, t->worker, t->entry.seq);
    release(s, t);
    s->effects.withdraw(s->effects.arg, t->entry.seq, ending, reason);
}

static void withdraw_all(struct scheduler *s, struct list *tasks, enum ending ending,
                         const char *reason)
{
    while (!list_empty(tasks))
        withdraw(s, task_of(tasks->next), ending, reason);
}

static void dismiss(struct scheduler *s, struct member *worker, enum ending ending,
                    const char *reason)
{
    withdraw_all(s, &worker->leases, ending, reason);
    list_remove(&worker->link);
    s->effects.dismiss(s->effects.arg, worker, ending == ENDING_CRASH);
}

void scheduler_join(struct scheduler *s, struct member *worker, struct span held, uint64_t now_ms)
{
    struct member *former = NULL;
    list_foreach (node, &s->members)
        if (strcmp(member_of(node)->name, worker->name) == 0)
            former = member_of(node);
    worker->heard_ms = now_ms;
    list_init(&worker->leases);
    list_append(&s->members, &worker->link);

    for (size_t i = 0; i < wire_seq_count(held); i++) {
        uint64_t seq = wire_seq_at(held, i);
        struct task *t = (struct task *)seq_map_find(&s->open, seq);
        if (t && !is_withdrawn(t) && (!t->worker || t->worker == former)) {
            size_t replica = t->berth.replica;
            release(s, t);
            lease(s, t, worker, replica);
        } else if (!t || t->worker != worker) {
            s->effects.cancel(s->effects.arg, worker, seq);
        }
    }
    if (former)
        dismiss(s, former, ENDING_CANCELLED, "it was lost with a connection");
}

void scheduler_leave(struct scheduler *s, struct member *worker)
{
    dismiss(s, worker, ENDING_CANCELLED, "its worker handed it back");
}

void scheduler_hear(struct scheduler *s, struct member *worker, const struct wire_message *status,
                    uint64_t now_ms)
{
    member_hear(worker, status, now_ms);
    struct wire_progress progress;
    for (size_t i = 0; wire_record_at(status->progress, i, &progress); i++) {
        struct task *t = (struct task *)seq_map_find(&s->open, progress.seq);
        if (t && t->worker == worker && progress.running <= source_of(s, &t->info)->group_size)
            set_running(s, t, (int64_t)progress.running,
                        progress.replica ? progress.replica : t->berth.replica);
    }
    struct wire_replies replies;
    for (size_t i = 0; wire_record_at(status->replies, i, &replies); i++)
        balancer_take_replies(s->balancer, &replies);
}

static void check_outage(struct scheduler *s, uint64_t now_ms)
{
    const struct member *worker = members_shared_trouble(&s->members);
    if (!worker || now_ms - worker->troubled_since_ms < s->settings->outage_ms)
        return;
    /* A full Redis is the trainer's to free, unless the trainer is waiting for us. */
    if (worker->trouble == TROUBLE_REFUSED && s->settings->paced &&
        settings_full_step(s->settings, s->now.delivered) > s->now.version)
        return;
    struct error why;
    error_set(&why, ERROR_FAILED,
              "no worker has been able to work for %g s (outage_seconds under [broker]): %s",
              (double)s->settings->outage_ms / 1000, worker->trouble_text);
    scheduler_fail(s, why.text);
}

/* A service may be down for everyone, with the others yet to find out, and then finished
 * generations should wait where they are. So one task goes first, to see whether it gets scored. */
static bool is_alone_without_service(struct scheduler *s, struct member *worker, uint64_t now_ms,
                                     uint64_t patience_ms)
{
    list_foreach (node, &worker->leases) {
        if (s->scored_ms[task_of(node)->info.source] > worker->troubled_since_ms + patience_ms / 2)
            continue;
        if (now_ms - worker->scouted_ms > patience_ms) {
            worker->scouted_ms = now_ms;
            withdraw(s, task_of(node), ENDING_CANCELLED, worker->trouble_text);
        }
        return false;
    }
    /* The service may have only just come back. */
    if (!worker->outdone_ms)
        worker->outdone_ms = now_ms;
    return now_ms - worker->outdone_ms > RECOVERY_MS;
}

void scheduler_tick(struct scheduler *s, uint64_t now_ms)
{
    const struct settings *set = s->settings;
    /* If it was the broker that stood still, the silence is no worker's fault. */
    bool was_frozen = now_ms - s->ticked_ms > set->lease_ms / 2;
    s->ticked_ms = now_ms;
    if (was_frozen)
        s->started_ms = now_ms;
    if (now_ms - s->started_ms <= set->lease_ms || s->closed)
        return;
    withdraw_all(s, &s->unclaimed, ENDING_CANCELLED, "no worker held it when the broker started");

    uint64_t handback_ms =
        set->outage_ms / 2 < MAX_HANDBACK_MS ? set->outage_ms / 2 : MAX_HANDBACK_MS;
    bool others_are_well = !members_shared_trouble(&s->members);
    list_foreach (node, &s->members) {
        struct member *worker = member_of(node);
        if (now_ms - worker->heard_ms > set->lease_ms)
            dismiss(s, worker, ENDING_CRASH, "its worker fell silent");
        else if (worker->trouble && worker->trouble != TROUBLE_REFUSED && others_are_well &&
                 now_ms - worker->troubled_since_ms > handback_ms &&
                 (!worker->lacks_service ||
                  is_alone_without_service(s, worker, now_ms, handback_ms)))
            withdraw_all(s, &worker->leases, ENDING_CANCELLED, worker->trouble_text);
    }
    check_outage(s, now_ms);
}

static struct task *new_task(uint64_t seq, const struct task_info *info)
{
    struct task *t = mem_new(1, sizeof *t);
    t->entry.seq = seq;
    t->info = *info;
    list_init(&t->link);
    return t;
}

static struct task *open_task(struct scheduler *s, uint64_t seq, const struct task_info *info)
{
    struct task *t = new_task(seq, info);
    seq_map_add(&s->open, &t->entry);
    s->open_count[source_of(s, info)->kind]++;
    s->open_rollouts += source_of(s, info)->group_size;
    s->kept_places += info->held;
    return t;
}

void scheduler_restore_open(struct scheduler *s, uint64_t seq, const struct task_info *task)
{
    list_append(&s->unclaimed, &open_task(s, seq, task)->link);
}

void scheduler_restore_queued(struct scheduler *s, uint64_t seq, const struct task_info *task)
{
    enum source_kind kind = source_of(s, task)->kind;
    list_append(&s->queues[kind], &new_task(seq, task)->link);
    s->queued_count[kind]++;
}

/* Saves the inference that the commit script would only throw away. */
static void withdraw_hopeless(struct scheduler *s)
{
    list_foreach (node, &s->open.all) {
        struct task *t = (struct task *)seq_entry_of(node);
        if (source_of(s, &t->info)->kind != SOURCE_TRAIN || is_withdrawn(t))
            continue;
        enum ending ending;
        const char *reason = pacing_hopeless(s->settings, &s->now, t->info.version, &ending);
        if (reason)
            withdraw(s, t, ending, reason);
    }
}

void scheduler_take_entry(struct scheduler *s, const struct ledger_entry *entry)
{
    struct task *t = (struct task *)seq_map_find(&s->open, entry->seq);
    if (!t || entry->source != t->info.source)
        return;
    s->kept_places -= t->info.held;
    const struct source *source = source_of(s, &t->info);
    if (ledger_entry_is_scored(entry))
        balancer_note_scored(s->balancer, t->berth.replica);
    /* Its rollouts count as ended on the replica, unlike those of a task that is withdrawn. */
    if (t->worker)
        set_running(s, t, 0, t->berth.replica);
    if (source->kind == SOURCE_TRAIN)
        run_ahead_note(&s->ahead, s->settings, entry->outcome);
    release(s, t);
    seq_map_remove(&s->open, &t->entry);
    free(t);
    s->open_count[source->kind]--;
    s->open_rollouts -= source->group_size;
    if (ledger_entry_is_scored(entry))
        s->scored_ms[entry->source] = s->ticked_ms;
    if (entry->again)
        scheduler_restore_queued(s, entry->seq, &entry->next);
    if (source->kind != SOURCE_TRAIN)
        return;

    struct error why;
    if (!stall_watch_note_outcome(&s->stalls, s->settings, entry, &why))
        scheduler_fail(s, why.text);
    if (entry->outcome != OUTCOME_DELIVERED)
        return;
    bool fills_step = ++s->now.delivered % s->settings->groups_per_step == 0;
    if (fills_step && (s->settings->paced || pacing_is_done(s->settings, &s->now)))
        withdraw_hopeless(s);
}

void scheduler_set_version(struct scheduler *s, int64_t version)
{
    s->now.version = version;
}

static void close_run(struct scheduler *s, const char *failure)
{
    if (!s->closed)
        s->effects.close(s->effects.arg, failure);
    s->closed = true;
}

void scheduler_fail(struct scheduler *s, const char *reason)
{
    close_run(s, reason);
}

static bool admit(struct scheduler *s, struct task_info info, uint64_t earlier, size_t *limit)
{
    if (!*limit)
        return false;
    struct place place =
        place_find(&s->members, s->balancer, &info, source_of(s, &info)->group_size);
    if (!place.worker)
        return false;
    --*limit;
    info.version = s->now.version;
    uint64_t seq = s->now.next_seq++;
    lease(s, open_task(s, seq, &info), place.worker, place.replica);
    s->effects.admit(s->effects.arg, seq, &info, earlier);
    return true;
}

/* Returns false when it ran out of room, so that later kinds do not jump the queue. */
static bool admit_kind(struct scheduler *s, enum source_kind kind, size_t *limit)
{
    int64_t window = kind == SOURCE_TRAIN
                         ? training_window(s)
                         : s->open_count[kind] + s->queued_count[kind] + due(s, kind);
    list_foreach (node, &s->queues[kind]) {
        struct task *earlier = task_of(node);
        if (s->open_count[kind] >= window)
            return true;
        if (admit(s, earlier->info, earlier->entry.seq, limit)) {
            list_remove(node);
            free(earlier);
            s->queued_count[kind]--;
        } else if (!task_crash_risk(&earlier->info)) {
            return false;
        }
    }
    while (s->open_count[kind] + s->queued_count[kind] < window) {
        if (kind == SOURCE_TRAIN && s->now.curriculum)
            curriculum_skip(s->now.curriculum, &s->now.cursor);
        struct task_info next = schedule_peek(&s->now.cursor, s->settings, kind);
        if (!admit(s, next, 0, limit))
            return false;
        schedule_advance(&s->now.cursor, s->settings, &next);
        if (kind == SOURCE_TRAIN)
            stall_watch_note_draw(&s->stalls, next.source, s->open_count[kind]);
    }
    return true;
}

void scheduler_dispatch(struct scheduler *s, size_t limit)
{
    if (s->closed || s->now.version < 0)
        return;
    place_share_credit(&s->members, s->balancer);
    if (pacing_is_done(s->settings, &s->now) && !is_evaluating(s, SOURCE_EVAL) &&
        !is_evaluating(s, SOURCE_VAL))
        close_run(s, NULL);
    /* Evaluations go first, so that they meet the weights that they are named for. */
    else if (admit_kind(s, SOURCE_EVAL, &limit) && admit_kind(s, SOURCE_VAL, &limit))
        admit_kind(s, SOURCE_TRAIN, &limit);
}

struct place scheduler_place(const struct scheduler *s, uint64_t seq, struct task_info *task)
{
    const struct task *t = (struct task *)seq_map_find(&s->open, seq);
    if (t)
        *task = t->info;
    return t ? (struct place){t->worker, t->berth.replica} : (struct place){0};
}

static int64_t ready_rollouts(const struct scheduler *s)
{
    int64_t groups[SOURCE_KINDS] = {training_window(s) - s->open_count[SOURCE_TRAIN]};
    int64_t sizes[SOURCE_KINDS] = {0}, rollouts = 0;
    for (size_t i = 0; i < s->settings->source_count; i++)
        if (!s->settings->sources[i].retired)
            sizes[s->settings->sources[i].kind] = s->settings->sources[i].group_size;
    for (int kind = 0; kind < SOURCE_KINDS; kind++) {
        if (kind != SOURCE_TRAIN)
            groups[kind] = s->queued_count[kind] + due(s, (enum source_kind)kind);
        rollouts += groups[kind] > 0 ? groups[kind] * sizes[kind] : 0;
    }
    return s->closed || s->now.version < 0 ? 0 : rollouts;
}

/* Oversampled groups may then be open and yet idle, held back by the stream's byte budget. */
static bool is_past_window(const struct scheduler *s)
{
    return pacing_awaits_trainer(s->settings, &s->now) && !is_evaluating(s, SOURCE_EVAL) &&
           !is_evaluating(s, SOURCE_VAL);
}

static const struct task_info *awaited_task(const struct scheduler *s)
{
    int64_t oldest =
        settings_full_step(s->settings, s->now.delivered) - s->settings->max_off_policy_steps;
    if (!s->kept_places)
        return NULL;
    list_foreach (node, &s->open.all) {
        const struct task_info *info = &((struct task *)seq_entry_of(node))->info;
        if (info->held && info->version == oldest)
            return info;
    }
    return NULL;
}

static enum bottleneck find_bottleneck(const struct scheduler *s, int64_t ready)
{
    const struct settings *set = s->settings;
    int64_t open = s->open_count[SOURCE_TRAIN];
    if (ready)
        return place_bottleneck(&s->members, s->balancer, set->sources[0].group_size);
    if (s->open.count && !place_has_replica(&s->members, s->balancer))
        return BOTTLENECK_SERVERS;
    if (s->closed || s->now.delivered + open >= settings_total_groups(set) ||
        is_blocked_by_evaluation(s))
        return BOTTLENECK_NONE;
    if (open >= pacing_cap(set))
        return BOTTLENECK_CAP;
    bool is_training = s->now.version < settings_full_step(set, s->now.delivered);
    bool awaits = pacing_runs_ahead(set) ? pacing_awaits_trainer(set, &s->now) : is_training;
    return awaits || !open ? BOTTLENECK_TRAINER : BOTTLENECK_STRAGGLERS;
}

struct scheduler_view scheduler_view(const struct scheduler *s)
{
    int64_t ready = ready_rollouts(s), room = place_room(&s->members, s->balancer);
    struct scheduler_view view = {
        .delivered = s->now.delivered,
        .version = s->now.version,
        .running_rollouts = s->open_rollouts,
        .ready_rollouts = ready,
        .demand_rollouts = ready < room ? ready : room,
        .bottleneck = find_bottleneck(s, ready),
        .trouble = "",
    };
    const struct task_info *awaited = awaited_task(s);
    if (awaited)
        view.awaited = *awaited;
    list_foreach (node, &s->members) {
        view.workers++;
        view.demand_rollouts += member_of(node)->load;
    }
    list_foreach (node, &s->unclaimed)
        view.demand_rollouts += source_of(s, &task_of(node)->info)->group_size;
    bool has_work = ready || s->open_rollouts;
    const struct member *troubled = members_shared_trouble(&s->members);
    if (troubled) {
        enum wait upstream = troubled->lacks_service ? WAIT_SERVICE : WAIT_INFERENCE;
        view.wait = troubled->trouble == TROUBLE_UPSTREAM ? upstream : WAIT_REDIS;
        view.trouble = troubled->trouble_text;
    } else if ((!has_work || is_past_window(s)) && s->settings->paced && !s->closed) {
        view.wait = WAIT_TRAINER;
    } else if (has_work && !view.workers) {
        view.wait = WAIT_WORKERS;
    }
    return view;
}

const struct run_position *scheduler_position(const struct scheduler *s)
{
    return &s->now;
}

struct scheduler *scheduler_new(const struct settings *settings, struct balancer *balancer,
                                const struct run_position *start,
                                const struct scheduler_effects *effects, uint64_t now_ms)
{
    struct scheduler *s = mem_new(1, sizeof *s);
    s->settings = settings;
    s->effects = *effects;
    s->balancer = balancer;
    s->now = *start;
    s->ahead = run_ahead_start(settings);
    s->started_ms = s->ticked_ms = now_ms;
    seq_map_init(&s->open);
    for (int kind = 0; kind < SOURCE_KINDS; kind++)
        list_init(&s->queues[kind]);
    list_init(&s->unclaimed);
    list_init(&s->members);
    return s;
}

void scheduler_free(struct scheduler *s)
{
    if (!s)
        return;
    list_foreach (node, &s->open.all) {
        struct task *t = (struct task *)seq_entry_of(node);
        balancer_move(s->balancer, &t->berth, (struct berth){0});
        free(t);
    }
    for (int kind = 0; kind < SOURCE_KINDS; kind++)
        list_foreach (node, &s->queues[kind])
            free(task_of(node));
    seq_map_free(&s->open);
    free(s);
}
