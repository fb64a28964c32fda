#include "worker/session.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/seq_map.h"
#include "base/text.h"
#include "proto/store/state.h"
#include "worker/metrics.h"
#include "worker/result.h"
#include "worker/run_cache.h"

struct session {
    struct session_options options;
    char *run;
    struct redis *redis;
    bool reached_redis, warned_of_redis;
    struct run_cache cache;
    struct engine *engine; /* NULL until the cache is ready. */
    struct outbox *outbox;
    struct seq_map tasks;
    struct list fetching;   /* Tasks whose example is on its way, cancelled ones included. */
    struct list progressed; /* Tasks, since the last status. */
    struct buf progress;
    json_t *replicas; /* The broker's list, or NULL. */
    uint64_t generation, version;
    bool is_labelled;
    char *model;
    struct error outage;
    struct result_memory memories[SETTINGS_MAX_SOURCES];
};

struct task {
    struct seq_entry entry;
    struct list fetch_link, progress_link;
    struct session *session;
    uint32_t source, example;
    size_t replica;
    bool cancelled;
    struct group *group;
    struct pending_commit *pending;
};

static void on_committed(void *arg)
{
    struct task *t = arg;
    struct session *s = t->session;
    seq_map_remove(&s->tasks, &t->entry);
    list_remove(&t->progress_link);
    free(t);
    s->options.on_news(s->options.arg);
}

static void note_progress(struct task *t)
{
    if (list_empty(&t->progress_link))
        list_append(&t->session->progressed, &t->progress_link);
}

static void on_progress(void *arg, __attribute__((unused)) struct group_progress progress)
{
    struct task *t = arg;
    note_progress(t);
    t->session->options.on_news(t->session->options.arg);
}

static void on_group_done(void *arg, const struct group_result *group)
{
    struct task *t = arg;
    struct session *s = t->session;
    struct result result = {.commit = {.run_id = s->cache.run_id,
                                       .is_spread = s->cache.settings->origin.is_spread,
                                       .seq = t->entry.seq,
                                       .source = t->source,
                                       .example = t->example}};
    result_fill(&result, s->cache.settings, group, &s->memories[t->source]);
    worker_metrics_add_group(group);
    t->group = NULL;
    t->pending = outbox_add_take(s->outbox, &result.commit, on_committed, t);
    result_free(&result);
    if (group->outcome == GROUP_FATAL)
        s->options.on_fatal(s->options.arg, group->reason);
}

static enum token_input token_input_of(const struct settings *s)
{
    if (!s->token_input)
        return s->origin.has_first_defaults ? TOKEN_INPUT_NEVER : TOKEN_INPUT_IF_ABLE;
    return json_is_true(s->token_input) ? TOKEN_INPUT_ALWAYS : TOKEN_INPUT_NEVER;
}

/* As much as Redis takes in one value, by default. */
enum { MAX_SEGMENT_BYTES = 512 << 20 };

static void start_group(struct task *t, const struct span *text, const char *refusal)
{
    struct session *s = t->session;
    const struct settings *settings = s->cache.settings;
    const struct source *source = &settings->sources[t->source];
    struct error err;
    json_t *example = text ? json_parse_quickly(*text) : NULL;
    if (json_is_array(json_object_get(example, "prompt"))) {
        struct job job = {
            .env = s->cache.envs[t->source],
            .example = example,
            .sampling = source->sampling,
            .truncation_reward = source->truncation_reward,
            .max_turns = source->max_turns,
            .limits = {source->max_input_tokens,
                       source->max_output_tokens,
                       source->max_total_tokens,
                       {source->setup_ms, source->rollout_ms, source->scoring_ms}},
            /* Each round of an evaluation has the same seeds, so that they compare. */
            .task = source->kind == SOURCE_TRAIN ? t->entry.seq : 0,
            .max_segment_bytes = MAX_SEGMENT_BYTES,
            .is_training = source->kind == SOURCE_TRAIN,
            .tokens = settings->tokens && source->kind == SOURCE_TRAIN,
            .token_input = token_input_of(settings),
            .replica = t->replica,
        };
        t->group = engine_start(s->engine, &job, source->group_size, on_group_done, t);
    } else {
        error_set(&err, ERROR_FAILED, "example %u of %s cannot be read from Redis (%s)", t->example,
                  source->name, refusal ? refusal : "was its key evicted or deleted?");
        on_group_done(t, &(struct group_result){.outcome = GROUP_FATAL,
                                                .reason = err.text,
                                                .version = (int64_t)s->version});
    }
    json_decref(example);
}

static void on_example(void *arg, const struct span *text, const char *refusal)
{
    struct task *t = arg;
    list_remove(&t->fetch_link);
    if (t->cancelled)
        free(t);
    else if (text || refusal)
        start_group(t, text, refusal);
}

/* A task that cannot be fetched now is taken up again when Redis is back. */
static void fetch_example(struct task *t)
{
    struct session *s = t->session;
    if (t->group || t->pending || !list_empty(&t->fetch_link) || !redis_ready(s->redis))
        return;
    const struct source *source = &s->cache.settings->sources[t->source];
    list_append(&s->fetching, &t->fetch_link);
    store_fetch_example(s->redis, s->run, source, t->example, on_example, t);
}

void session_add_task(struct session *s, const struct wire_message *task)
{
    if (!s->engine || task->source >= s->cache.settings->source_count ||
        s->cache.settings->sources[task->source].retired || seq_map_find(&s->tasks, task->seq))
        return;
    struct task *t = mem_new(1, sizeof *t);
    *t = (struct task){.entry.seq = task->seq,
                       .session = s,
                       .source = (uint32_t)task->source,
                       .example = (uint32_t)task->example,
                       .replica = task->replica};
    list_init(&t->progress_link);
    list_init(&t->fetch_link);
    seq_map_add(&s->tasks, &t->entry);
    fetch_example(t);
}

void session_cancel(struct session *s, uint64_t seq)
{
    struct task *t = (struct task *)seq_map_find(&s->tasks, seq);
    if (!t)
        return;
    seq_map_remove(&s->tasks, &t->entry);
    list_remove(&t->progress_link);
    if (t->group)
        engine_cancel(t->group);
    if (t->pending)
        outbox_forget(t->pending);
    t->cancelled = true;
    if (list_empty(&t->fetch_link))
        free(t);
    s->options.on_news(s->options.arg);
}

static void apply_policy(struct session *s)
{
    const struct settings *settings = s->cache.settings;
    char *salt = mem_printf("%s-%s-%" PRIu64 "-%" PRIu64, s->run, s->cache.run_id, s->generation,
                            s->version);
    /* Hosted APIs refuse the field, and a run with neither trainer nor tokens may be using one. */
    bool salted = settings->paced || settings->tokens;
    engine_set_policy(s->engine, (int64_t)s->version, s->model[0] ? s->model : settings->model,
                      salted ? salt : NULL);
    free(salt);
    engine_expect_weights(s->engine, settings->model,
                          s->is_labelled
                              ? weights_labelled(s->cache.run_id, s->generation, s->version)
                              : (struct weights){0});
    if ((int64_t)s->version > settings->start_step)
        engine_trust_model(s->engine);
}

void session_set_policy(struct session *s, const struct wire_message *policy)
{
    s->generation = policy->generation;
    s->version = policy->version;
    s->is_labelled = policy->is_labelled;
    free(s->model);
    s->model = span_dup(policy->text);
    if (s->engine)
        apply_policy(s);
}

static void apply_replicas(struct session *s)
{
    if (s->replicas && s->cache.settings->inference.discover)
        replicas_set_list(&engine_upstreams(s->engine)->replicas, s->replicas);
    session_repeat_progress(s);
    s->options.on_health_change(s->options.arg);
}

void session_set_replicas(struct session *s, struct span list)
{
    json_decref(s->replicas);
    s->replicas = json_parse(list, &(struct error){0});
    if (s->engine)
        apply_replicas(s);
}

static void on_cache_settled(void *arg)
{
    struct session *s = arg;
    struct error *err = &s->cache.failure;
    if (s->cache.ready)
        s->engine =
            engine_new(&(struct engine_options){.inference = &s->cache.settings->inference,
                                                .max_rollouts = s->options.capacity,
                                                .outage_ms = s->cache.settings->outage_ms,
                                                .totals = worker_metrics_totals(),
                                                .on_health_change = s->options.on_health_change,
                                                .arg = s->options.arg,
                                                .on_progress = on_progress},
                       err);
    if (!s->engine) {
        s->options.on_broken(s->options.arg, err);
        return;
    }
    commit_prepare(s->redis, s->cache.settings);
    apply_policy(s);
    apply_replicas(s);
}

static void on_redis_change(void *arg)
{
    struct session *s = arg;
    const struct error *problem = redis_problem(s->redis);
    if (redis_ready(s->redis)) {
        if (s->warned_of_redis)
            log_info("Redis answers again");
        if (s->reached_redis)
            s->options.on_redis_back(s->options.arg);
        s->reached_redis = true;
        s->warned_of_redis = false;
        outbox_retry(s->outbox);
        run_cache_fetch(&s->cache);
        list_foreach (node, &s->tasks.all)
            fetch_example((struct task *)seq_entry_of(node));
    } else if (!s->reached_redis && problem->kind == ERROR_INVALID) {
        s->options.on_broken(s->options.arg, problem);
    } else if (!s->warned_of_redis) {
        log_warning("%s; holding results until it is back", problem->text);
        s->warned_of_redis = true;
    }
    s->options.on_news(s->options.arg);
}

static struct wire_progress progress_of(const struct task *t)
{
    const struct session *s = t->session;
    size_t size = s->cache.settings->sources[t->source].group_size;
    struct group_progress now =
        t->group ? engine_progress(t->group) : (struct group_progress){size, 0};
    if (s->options.caps_episodes && env_keeps_state(s->cache.envs[t->source]))
        now.running = size;
    return (struct wire_progress){t->entry.seq, t->pending ? 0 : now.running, now.replica};
}

static struct span take_progress(struct session *s)
{
    buf_truncate(&s->progress, 0);
    for (size_t i = 0; i < WIRE_MAX_PROGRESS && !list_empty(&s->progressed); i++) {
        struct wire_progress progress =
            progress_of(CONTAINER_OF(list_pop(&s->progressed), struct task, progress_link));
        wire_add_record(&s->progress, &progress);
    }
    if (!list_empty(&s->progressed))
        s->options.on_news(s->options.arg);
    return buf_span(&s->progress);
}

void session_repeat_progress(struct session *s)
{
    list_foreach (node, &s->tasks.all)
        note_progress((struct task *)seq_entry_of(node));
}

void session_status(struct session *s, struct wire_message *status)
{
    *status = (struct wire_message){
        .type = WIRE_STATUS, .text = span_of(""), .progress = take_progress(s)};
    const struct upstreams *upstreams = session_upstreams(s);
    const struct upstream *outage = upstreams ? upstreams_outage(upstreams) : NULL;
    const char *refusal = outbox_refusal(s->outbox);
    if (outbox_problem(s->outbox)->kind) {
        status->trouble = TROUBLE_REDIS;
        status->text = span_of(outbox_problem(s->outbox)->text);
    } else if (refusal) {
        status->trouble = TROUBLE_REFUSED;
        status->text = span_of(refusal);
    } else if (outage) {
        status->trouble = TROUBLE_UPSTREAM;
        status->is_service = outage->pool != &upstreams->replicas.pool;
        upstream_explain(outage, outage->why, &s->outage);
        status->text = span_of(s->outage.text);
    } else if (upstreams && upstreams_are_backed_up(upstreams, s->options.credit)) {
        status->is_service = true;
    } else if (upstreams && upstreams_are_ready(upstreams) &&
               outbox_bytes(s->outbox) <= s->options.max_held_bytes) {
        status->credit = s->options.credit;
        status->capacity = s->options.capacity;
    }
}

static void on_run_header(void *arg, const struct run_header *run)
{
    struct session *s = arg;
    if (run && (run->phase == RUN_COMPLETE || run->phase == RUN_FAILED))
        s->options.on_over(s->options.arg, run->phase == RUN_FAILED, run->reason);
}

void session_check_run(struct session *s)
{
    if (redis_ready(s->redis))
        store_fetch_header(s->redis, s->run, on_run_header, s);
}

void session_list_tasks(const struct session *s, struct buf *seqs)
{
    list_foreach (node, &s->tasks.all)
        wire_add_seq(seqs, seq_entry_of(node)->seq);
}

struct upstreams *session_upstreams(const struct session *s)
{
    return s && s->engine ? engine_upstreams(s->engine) : NULL;
}

size_t session_task_count(const struct session *s)
{
    return s->tasks.count;
}

struct session *session_new(const struct session_options *options, struct error *err)
{
    struct redis *redis = store_connect(options->redis_url, options->run, err);
    if (!redis)
        return NULL;
    struct session *s = mem_new(1, sizeof *s);
    s->options = *options;
    s->run = mem_strdup(options->run);
    s->model = mem_strdup("");
    s->redis = redis;
    s->outbox = outbox_new(redis, s->run);
    run_cache_init(&s->cache, redis, s->run, options->run_id, options->allowed, on_cache_settled,
                   s);
    seq_map_init(&s->tasks);
    list_init(&s->fetching);
    list_init(&s->progressed);
    redis_watch(redis, on_redis_change, s);
    return s;
}

static void drop_tasks(struct session *s)
{
    redis_free(s->redis);
    s->redis = NULL;
    if (s->engine)
        engine_wind_down(s->engine);
    outbox_free(s->outbox);
    list_foreach (node, &s->fetching)
        if (CONTAINER_OF(node, struct task, fetch_link)->cancelled)
            free(CONTAINER_OF(node, struct task, fetch_link));
    list_foreach (node, &s->tasks.all)
        free(seq_entry_of(node));
    seq_map_free(&s->tasks);
}

void session_free(struct session *s)
{
    if (!s)
        return;
    if (s->redis)
        drop_tasks(s);
    engine_free(s->engine);
    run_cache_free(&s->cache);
    buf_free(&s->progress);
    json_decref(s->replicas);
    free(s->model);
    free(s->run);
    free(s);
}

struct session *session_wind_down(struct session *s)
{
    if (s && s->redis)
        drop_tasks(s);
    if (s && s->engine && !engine_has_wound_down(s->engine))
        return s;
    session_free(s);
    return NULL;
}
