#include "cli/doctor/trial.h"

#include "base/net/url.h"
#include "worker/model/access.h"
#include "worker/model/dialects.h"

struct post {
    struct trial *trial;
    struct buf *answer;
};

void trial_start(struct trial *t, const struct target *target, const struct trial_options *options)
{
    *t = (struct trial){.target = target, .tools = options->tools};
    const char *limit_key = dialects_limit_key(target_url(target));
    t->closing = (struct request_closing){.model = target->model,
                                          .cache_salt = options->tokens ? "rollq-doctor" : NULL,
                                          .limit_key = limit_key ? limit_key : "max_tokens",
                                          .limit = (uint64_t)options->max_tokens};
    json_t *prompt = json_pack("[{ss ss}]", "role", "user", "content", options->question);
    /* Greedy, so that the findings repeat. Hosted reasoning models refuse a temperature. */
    json_t *sampling = options->tokens ? json_pack("{si}", "temperature", 0) : NULL;
    struct buf opening = {0};
    request_write_opening(&opening, prompt, options->tools, sampling, options->tokens);
    request_start(&t->request, buf_span(&opening));
    buf_free(&opening);
    json_decref(sampling);
    json_decref(prompt);
}

void trial_free(struct trial *t)
{
    buf_free(&t->request.text);
    turn_reset(&t->turn);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct post *p = arg;
    struct trial *t = p->trial;
    t->fault = dialects_fault_of(reply, (const char *const *)t->target->headers, &t->why);
    if (t->fault == FAULT_DENIED)
        access_add_remedy(&t->why, reply, t->target->inference.api_key_var);
    buf_truncate(p->answer, 0);
    buf_add_span(p->answer, reply->body);
    memset(buf_reserve(p->answer, HTTP_BODY_PADDING), 0, HTTP_BODY_PADDING);
}

static void post(struct trial *t, const char *path, struct span body, struct buf *answer)
{
    const struct inference *inference = &t->target->inference;
    char *url = url_join(target_url(t->target), path);
    struct http_request request = {url,
                                   body,
                                   (const char *const *)t->target->headers,
                                   inference->timeout_ms,
                                   inference->max_reply_bytes,
                                   .process = NULL};
    http_send_and_wait(inference->ca_file, &request, on_reply, &(struct post){t, answer});
    free(url);
    if (t->fault && path[0] == '/')
        error_add_context(&t->why, "%s", path);
}

bool trial_ask(struct trial *t)
{
    struct buf answer = {0};
    turn_reset(&t->turn);
    post(t, "chat/completions", request_finish(&t->request, &t->closing), &answer);
    if (t->fault == FAULT_OUTDATED) {
        t->closing.limit_key = REQUEST_NEW_LIMIT_KEY;
        post(t, "chat/completions", request_finish(&t->request, &t->closing), &answer);
    }
    if (!t->fault)
        t->fault = turn_take(&t->turn, buf_span(&answer), &t->why);
    buf_free(&answer);
    return !t->fault;
}

static bool run_errands(struct trial *t)
{
    struct turn *turn = &t->turn;
    struct buf body = {0}, answer = {0};
    while (!t->fault && turn->errand) {
        struct span chat = request_finish(&t->request, &t->closing);
        post(t, turn->errand->path, turn_errand_body(turn, t->closing.model, chat, &body), &answer);
        if (!t->fault)
            t->fault = turn_take(turn, buf_span(&answer), &t->why);
    }
    buf_free(&body);
    buf_free(&answer);
    return !t->fault;
}

bool trial_get_prompt_ids(struct trial *t)
{
    t->fault = turn_find_prompt_ids(&t->turn, &t->why);
    t->prompt_ids_fetched = t->turn.errand;
    return run_errands(t);
}

bool trial_ask_with_ids(struct trial *t, struct bridge_ends ends, json_t *news)
{
    struct buf ids = {0};
    turn_reset(&t->turn);
    t->turn.options.tools = t->tools;
    bridge_start_take(&t->turn, ends, news);
    run_errands(t);
    buf_add_span(&ids, buf_span(&t->turn.prompt_ids));
    t->closing.prompt_ids = buf_span(&ids);
    bool ok = trial_ask(t);
    t->took_ids = ids.size && span_equal(buf_span(&ids), buf_span(&t->turn.reply.prompt_ids));
    t->closing.prompt_ids = (struct span){0};
    buf_free(&ids);
    return ok;
}
