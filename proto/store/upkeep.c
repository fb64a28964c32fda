#include "proto/store/upkeep.h"

#include "base/log.h"
#include "base/net/loop.h"
#include "proto/store/calls.h"
#include "proto/store/ledger_cut.h"
#include "proto/store/store.h"
#include "proto/store/sweep.h"

enum {
    MIN_REST_MS = 1000,
    MAX_REST_MS = 10000,
    REST_FOR_EACH_MS = 10, /* Of work, so that a large run is not read all the time. */
    SWEEP_MS = 30000,      /* Without a trim, only failed commits leave records. */
    DEFAULT_LEDGER_ENTRIES = 250000,
    DEFAULT_LEDGER_STEPS = 200,
    DEFAULT_SERIES_STEPS = 20000,
    STREAM_BYTES_FOR_EACH_OF_EVALS = 4,
};

static const int64_t NO_LIMIT = 1LL << 52;

struct upkeep {
    struct redis *redis;
    const struct settings *settings;
    struct upkeep_view seen; /* As the last round began. */
    struct run_header run;
    struct ledger_cut *cut;
    struct sweep *sweep;
    bool is_busy, is_unfinished, has_warned;
    int64_t swept_trimmed, swept_evals;
    uint64_t began_ms, due_ms, sweep_due_ms;
};

static int64_t budget(const struct settings *s, int64_t asked, int64_t fallback)
{
    return asked ? asked : s->origin.is_bounded ? fallback : NO_LIMIT;
}

static int64_t ledger_budget(const struct settings *s)
{
    int64_t by_steps = DEFAULT_LEDGER_STEPS * s->groups_per_step;
    return budget(s, s->max_ledger_entries,
                  by_steps > DEFAULT_LEDGER_ENTRIES ? by_steps : DEFAULT_LEDGER_ENTRIES);
}

static void end_round(struct upkeep *u, bool is_finished)
{
    uint64_t now_ms = clock_ms(), rest_ms = REST_FOR_EACH_MS * (now_ms - u->began_ms);
    rest_ms = rest_ms < MAX_REST_MS ? rest_ms : MAX_REST_MS;
    u->due_ms = now_ms + (rest_ms > MIN_REST_MS ? rest_ms : MIN_REST_MS);
    u->is_busy = false;
    u->is_unfinished = !is_finished;
}

static void on_swept(void *arg, bool is_whole)
{
    struct upkeep *u = arg;
    sweep_free(u->sweep);
    u->sweep = NULL;
    if (!is_whole && u->seen.is_ending && !u->has_warned)
        log_warning("a node is away, so its unused records stay until a broker serves the run");
    u->has_warned |= !is_whole && u->seen.is_ending;
    u->sweep_due_ms = is_whole ? clock_ms() + SWEEP_MS : 0;
    u->swept_trimmed = u->run.trimmed;
    u->swept_evals = u->run.evals_trimmed;
    end_round(u, is_whole);
}

static void warn(struct upkeep *u, const char *failure)
{
    if (failure && !u->has_warned)
        log_warning("cannot keep the run within its budgets in Redis: %s", failure);
    u->has_warned |= failure != NULL;
}

static void sweep_if_due(void *arg, const char *failure_to_cut)
{
    struct upkeep *u = arg;
    warn(u, failure_to_cut);
    ledger_cut_free(u->cut);
    u->cut = NULL;
    bool is_due = u->seen.is_ending || clock_ms() >= u->sweep_due_ms ||
                  u->run.trimmed != u->swept_trimmed || u->run.evals_trimmed != u->swept_evals;
    if (u->settings->origin.is_spread && is_due && redis_ready(u->redis))
        u->sweep = sweep_start(u->redis, u->settings, on_swept, u);
    else
        end_round(u, redis_ready(u->redis));
}

/* An eighth more than is needed, so that cuts are few. */
static void cut_if_due(struct upkeep *u, int64_t length)
{
    const struct run_header *run = &u->run;
    int64_t most = ledger_budget(u->settings), last = length - (most - most / 8);
    last = last < u->seen.ledger_length ? last : u->seen.ledger_length;
    if (length - run->ledger_cut > most && run->trimmed > run->ledger_step && !run->is_rewinding)
        u->cut = ledger_cut_start(u->redis, u->settings, run, last, sweep_if_due, u);
    else
        sweep_if_due(u, NULL);
}

static void trim(struct upkeep *u);

static void on_trimmed(void *arg, const redisReply *reply)
{
    enum { HAS_MORE, RUN, LEDGER_LENGTH };
    struct upkeep *u = arg;
    warn(u, store_refusal(reply));
    if (!resp_count(reply)) {
        end_round(u, false);
    } else if (resp_int(resp_at(reply, HAS_MORE), 0)) {
        trim(u);
    } else {
        u->run = run_header_parse(resp_at(reply, RUN));
        cut_if_due(u, resp_int(resp_at(reply, LEDGER_LENGTH), 0));
    }
}

static void trim(struct upkeep *u)
{
    const struct settings *s = u->settings;
    struct resp_command command = store_upkeep(u->redis, s, "trim");
    resp_add_int(&command, budget(s, s->max_eval_bytes,
                                  s->max_stream_bytes / STREAM_BYTES_FOR_EACH_OF_EVALS));
    resp_add_int(&command, budget(s, s->keep_series_steps, DEFAULT_SERIES_STEPS));
    redis_send_take(u->redis, &command, on_trimmed, u);
}

bool upkeep_tick(struct upkeep *u, struct upkeep_view view, uint64_t now_ms)
{
    bool is_last = view.is_ending && !u->seen.is_ending;
    bool has_news = is_last || u->is_unfinished || view.version != u->seen.version ||
                    view.ledger_length != u->seen.ledger_length;
    if (has_news && !u->is_busy && (is_last || now_ms >= u->due_ms) && redis_ready(u->redis)) {
        u->is_busy = true;
        u->seen = view;
        u->began_ms = now_ms;
        trim(u);
    }
    return u->seen.is_ending && !u->is_busy;
}

int64_t upkeep_series_start(const struct upkeep *u)
{
    return u->run.series_start;
}

struct upkeep *upkeep_new(const char *url, const struct settings *s)
{
    struct upkeep *u = mem_new(1, sizeof *u);
    u->redis = mem_check(store_connect(url, s->name, &(struct error){0}));
    store_require(u->redis, s);
    u->settings = s;
    u->is_unfinished = true;
    return u;
}

void upkeep_free(struct upkeep *u)
{
    if (!u)
        return;
    redis_free(u->redis);
    ledger_cut_free(u->cut);
    sweep_free(u->sweep);
    free(u);
}
