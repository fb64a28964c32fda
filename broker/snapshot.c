#include "broker/snapshot.h"

#include "base/sha256.h"
#include "base/text.h"

enum { RUN, CURSOR, OPEN_TASKS, QUEUED_TASKS, LEDGER_ID, LEDGER_LENGTH };

static int64_t run_number(const redisReply *claim, const char *name)
{
    return resp_int(resp_field(resp_at(claim, RUN), name), 0);
}

static uint64_t session_of(const redisReply *run)
{
    struct sha256 *hash = sha256_new();
    sha256_add(hash, resp_span(resp_field(run, "id")));
    sha256_add(hash, resp_span(resp_field(run, "settings")));
    char hex[SHA256_HEX_SIZE];
    sha256_finish(hash, hex);
    hex[2 * sizeof(uint64_t)] = '\0';
    return strtoull(hex, NULL, 16) | 1;
}

struct snapshot snapshot_read(const redisReply *claim)
{
    struct snapshot found = {
        .session = session_of(resp_at(claim, RUN)),
        .generation = run_number(claim, "generation"),
        .version = run_number(claim, "version"),
        .restart_step = run_number(claim, "restart_step"),
        .next_seq = (uint64_t)run_number(claim, "next_seq"),
        .ledger_length = resp_int(resp_at(claim, LEDGER_LENGTH), 0),
    };
    text_copy_printable(found.ledger_id, sizeof found.ledger_id,
                        resp_span(resp_at(claim, LEDGER_ID)));
    return found;
}

int64_t snapshot_shortfall(const struct snapshot *found, const struct snapshot *remembered)
{
    int64_t admissions = (int64_t)(remembered->next_seq - found->next_seq);
    int64_t outcomes = remembered->ledger_length - found->ledger_length;
    if (remembered->ledger_id_lost && outcomes < 1)
        outcomes = 1;
    bool policy_lost = found->generation == remembered->generation
                           ? remembered->session && found->version < remembered->version
                           : found->generation < remembered->generation;
    return (admissions > 0 ? admissions : 0) + (outcomes > 0 ? outcomes : 0) + policy_lost;
}

struct stored_task {
    uint64_t seq;
    struct task_info info;
};

static int by_seq(const void *a, const void *b)
{
    uint64_t first = ((const struct stored_task *)a)->seq;
    uint64_t second = ((const struct stored_task *)b)->seq;
    return (first > second) - (first < second);
}

/* Oldest first, which after a rewind is the order of the discarded steps. */
static void restore_tasks(struct scheduler *s, const struct settings *settings,
                          const redisReply *hash,
                          void (*restore)(struct scheduler *, uint64_t, const struct task_info *))
{
    struct stored_task *tasks = mem_new(resp_count(hash) / 2, sizeof *tasks);
    size_t count = 0;
    for (size_t i = 0; i + 1 < resp_count(hash); i += 2) {
        struct stored_task *task = &tasks[count];
        task->seq = (uint64_t)resp_int(resp_at(hash, i), 0);
        count += task_info_parse(&task->info, resp_text(resp_at(hash, i + 1))) &&
                 task->info.source < settings->source_count;
    }
    qsort(tasks, count, sizeof *tasks, by_seq);
    for (size_t i = 0; i < count; i++)
        restore(s, tasks[i].seq, &tasks[i].info);
    free(tasks);
}

struct scheduler *snapshot_restore(const redisReply *claim, const struct settings *settings,
                                   const struct scheduler_effects *effects, uint64_t now_ms)
{
    struct run_position position = {
        .next_seq = (uint64_t)run_number(claim, "next_seq"),
        .delivered = run_number(claim, "delivered"),
        .version = run_number(claim, "version"),
    };
    cursor_read(&position.cursor, settings, resp_at(claim, CURSOR));
    struct scheduler *s = scheduler_new(settings, &position, effects, now_ms);
    restore_tasks(s, settings, resp_at(claim, OPEN_TASKS), scheduler_restore_open);
    restore_tasks(s, settings, resp_at(claim, QUEUED_TASKS), scheduler_restore_queued);
    return s;
}
