#include "tests/unit/world_redis.h"

#include <inttypes.h>

#include "base/net/loop.h"
#include "cli/supervise/private_redis.h"
#include "proto/store/commit.h"
#include "proto/store/create.h"
#include "proto/store/owner.h"
#include "proto/store/store.h"
#include "tests/unit/scratch.h"

static struct {
    struct private_redis server;
    struct redis *redis;
    const struct settings *settings;
    struct error err;
    struct owner owner;
    const struct scheduler_effects *effects;
    uint64_t claimed_ms;
    struct balancer *balancer;
    struct scheduler *scheduler;
    struct entries polled;
    size_t passed_on; /* Of those. */
    int64_t polled_version;
    enum commit_answer answer;
    bool answered;
    struct remains remains;
} db;

static void expect(bool ok)
{
    if (!ok)
        fail_msg("%s", db.err.text);
}

static void close_owner(void)
{
    if (db.owner.redis)
        owner_close(&db.owner);
    db.owner.redis = NULL;
}

int db_start(void **state)
{
    if (scratch_enter(state) == 0 && private_redis_start(&db.server, "world", 0, &db.err))
        db.redis = store_connect(db.server.url, "world", &db.err);
    if (!db.redis)
        print_error("%s\n", db.err.text);
    return !db.redis;
}

int db_stop(void **state)
{
    close_owner();
    run_state_free(&db.remains.state);
    redis_free(db.redis);
    private_redis_close(&db.server);
    loop_finish();
    return scratch_leave(state);
}

static void call(struct resp_command command)
{
    redisReply *reply = redis_call(db.redis, command, &db.err);
    expect(reply != NULL);
    freeReplyObject(reply);
}

static void keep_entry(void *arg, const struct ledger_entry *entry)
{
    struct entries *list = arg;
    assert_true(list->count < MAX_TASKS);
    struct ledger_entry *kept = &list->items[list->count++];
    *kept = *entry;
    kept->id = kept->rewards = kept->reason = "";
}

/* A failure must not jump out of the loop's callbacks, so await_owner reports it. */
static void on_lost(void *arg)
{
    (void)arg;
}

static void on_admitted(void *arg, uint64_t seq)
{
    (void)arg, (void)seq;
}

static void on_polled(void *arg, const struct poll_answer *answer)
{
    (void)arg;
    db.polled_version = answer->version;
    if (answer->phase != RUN_RUNNING)
        error_set(&db.err, ERROR_FAILED, "the scripts ended the run: %s", answer->reason);
}

void db_create(struct settings *settings)
{
    close_owner();
    call(RESP("FLUSHDB"));
    struct settings *stored = store_create_run(db.redis, settings, &db.err);
    expect(stored != NULL);
    if (stored)
        settings->origin = stored->origin;
    settings_free(stored);
    db.settings = settings;
    owner_open(&db.owner, db.redis, db.settings,
               &(struct owner_events){.on_lost = on_lost,
                                      .on_entry = keep_entry,
                                      .on_polled = on_polled,
                                      .on_admitted = on_admitted,
                                      .arg = &db.polled});
}

static void await_owner(void)
{
    db.err.kind = ERROR_NONE;
    loop_run_until(&db.owner.quiet);
    if (!db.owner.held)
        fail_msg("the broker lost the run: %s", db.owner.trouble.text);
    expect(!db.err.kind);
}

static void on_claimed(void *arg, struct claim_answer *answer)
{
    (void)arg;
    const struct run_state *run = &answer->state;
    struct run_position at = {.next_seq = run->header.next_seq,
                              .delivered = run->header.delivered,
                              .version = run->header.version};
    cursor_resume(&at.cursor, db.settings, &run->cursor);
    db.scheduler = scheduler_new(db.settings, db.balancer, &at, db.effects, db.claimed_ms);
    for (size_t i = 0; i < run->open.count; i++)
        scheduler_restore_open(db.scheduler, run->open.items[i].seq, &run->open.items[i].info);
    for (size_t i = 0; i < run->queued.count; i++)
        scheduler_restore_queued(db.scheduler, run->queued.items[i].seq,
                                 &run->queued.items[i].info);
}

struct scheduler *db_claim(struct balancer *balancer, const struct scheduler_effects *effects,
                           uint64_t now_ms)
{
    db.balancer = balancer;
    db.effects = effects;
    db.claimed_ms = now_ms;
    db.polled.count = db.passed_on = 0;
    assert_true(owner_claim(&db.owner, on_claimed, NULL));
    await_owner();
    return db.scheduler;
}

void db_poll(int64_t max_entries)
{
    owner_poll(&db.owner);
    await_owner();
    for (; max_entries > 0 && db.passed_on < db.polled.count; max_entries--)
        scheduler_take_entry(db.scheduler, &db.polled.items[db.passed_on++]);
    scheduler_set_version(db.scheduler, db.polled_version);
}

void db_admit(const struct admissions *admissions)
{
    for (const struct admission *a = admissions->tasks; a < admissions->tasks + admissions->count;
         a++)
        owner_queue_task(&db.owner, a->seq, &a->info, a->earlier);
    owner_admit(&db.owner, admissions->after.next_seq, &admissions->after.cursor);
    await_owner();
}

void db_withdraw(uint64_t seq, enum ending ending)
{
    owner_withdraw(&db.owner, seq, ending, "");
    await_owner();
}

void db_close(void)
{
    owner_end_run(&db.owner, NULL);
    await_owner();
}

static void on_commit_answer(void *arg, enum commit_answer answer, const char *refusal)
{
    (void)arg;
    db.answered = true;
    db.answer = answer;
    if (answer == COMMIT_UNANSWERED)
        error_set(&db.err, ERROR_FAILED, "a commit failed: %s", refusal ? refusal : "no answer");
}

bool db_commit(uint64_t seq, const struct task_info *task, enum ending ending)
{
    struct commit commit = {.run_id = db.settings->origin.run_id,
                            .seq = seq,
                            .source = task->source,
                            .example = task->example,
                            .ending = ending,
                            .version = task->version,
                            .rewards = span_of("[1]")};
    buf_add_text(&commit.group, "group");
    struct packed_commit packed = commit_pack(&commit);
    db.answered = false;
    commit_send(db.redis, db.settings->name, &packed, true, on_commit_answer, NULL);
    loop_run_until(&db.answered);
    packed_commit_free(&packed);
    expect(db.answer != COMMIT_UNANSWERED);
    return db.answer != COMMIT_WAIT;
}

void db_announce(int64_t version)
{
    struct resp_command command =
        RESP("HSET", store_shown_keys(db.settings->name).policy, "version");
    resp_add_int(&command, version);
    call(command);
}

void db_rewind(int64_t step)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, step);
    expect(store_rewind(db.redis, db.settings, text, &db.err) > 0);
}

struct run_header db_header(void)
{
    struct run_header header;
    expect(store_read_header(db.redis, db.settings->name, &header, &db.err));
    return header;
}

const struct run_state *db_state(void)
{
    struct run_state fresh = {0};
    expect(store_read_state(db.redis, db.settings->name, &fresh, &db.err));
    run_state_free(&db.remains.state);
    db.remains.state = fresh;
    return &db.remains.state;
}

static bool keep_group(void *arg, const struct group_entry *entry, struct error *err)
{
    struct remains *r = arg;
    if (r->group_count == MAX_TASKS)
        return error_fail(err, "too many groups");
    r->group_seqs[r->group_count++] = entry->seq;
    return true;
}

const struct remains *db_remains(void)
{
    struct remains *r = &db.remains;
    db_state();
    r->settings = db.settings;
    r->ledger.count = r->group_count = 0;
    struct ledger_reader ledger = {.on_entry = keep_entry, .arg = &r->ledger};
    struct group_reader groups = {.settings = db.settings, .on_entry = keep_group, .arg = r};
    expect(store_read_ledger(db.redis, db.settings->name, &ledger, INT64_MAX, &db.err));
    expect(store_read_groups(db.redis, &groups, &db.err));
    return r;
}
