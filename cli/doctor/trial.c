#include "cli/doctor/trial.h"

#include "base/net/url.h"
#include "worker/model/access.h"
#include "worker/model/prompt_ids.h"

struct post {
    struct trial *trial;
    struct buf *answer;
};

void trial_start(struct trial *t, const struct target *target, const struct trial_options *options)
{
    *t = (struct trial){.target = target, .tokens = options->tokens};
    json_t *prompt = json_pack("[{ss ss}]", "role", "user", "content", options->question);
    json_t *sampling =
        json_pack("{si}", request_token_limit_key(target_url(target)), options->max_tokens);
    /* Greedy, so that the findings repeat. Hosted reasoning models refuse a temperature. */
    if (options->tokens)
        json_object_set_new(sampling, "temperature", json_integer(0));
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
    reply_free(&t->reply);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct post *p = arg;
    struct trial *t = p->trial;
    t->verdict = verdict_of(reply, (const char *const *)t->target->headers, &t->why);
    if (t->verdict == VERDICT_DENIED)
        access_add_remedy(&t->why, reply, t->target->inference.api_key_var);
    buf_truncate(p->answer, 0);
    buf_add_span(p->answer, reply->body);
    memset(buf_reserve(p->answer, HTTP_BODY_PADDING), 0, HTTP_BODY_PADDING);
}

static bool post(struct trial *t, const char *path, struct span body, struct buf *answer)
{
    const struct inference *inference = &t->target->inference;
    char *url = url_join(target_url(t->target), path);
    struct http_request request = {url, body, (const char *const *)t->target->headers,
                                   inference->timeout_ms, inference->max_reply_bytes};
    http_send_and_wait(inference->ca_file, &request, on_reply, &(struct post){t, answer});
    free(url);
    if (t->verdict != VERDICT_OK && path[0] == '/')
        error_add_context(&t->why, "%s", path);
    return t->verdict == VERDICT_OK;
}

static struct span chat_body(struct trial *t)
{
    return request_finish(&t->request, t->target->model, t->tokens ? "rollq-doctor" : NULL);
}

bool trial_ask(struct trial *t)
{
    reply_free(&t->reply);
    t->reply = (struct reply){0};
    struct buf answer = {0};
    bool ok = post(t, "chat/completions", chat_body(t), &answer);
    const char *problem = ok ? reply_parse(&t->reply, buf_span(&answer)) : NULL;
    buf_free(&answer);
    if (problem)
        return error_fail(&t->why, "the reply is no chat completion: %s", problem);
    if (t->reply.finish == FINISH_ABORTED)
        return error_fail(&t->why, "the server aborted the reply");
    return ok;
}

bool trial_get_prompt_ids(struct trial *t)
{
    struct buf answer = {0}, body = {0};
    t->prompt_ids_fetched = prompt_ids_must_be_fetched(&t->reply);
    bool ok =
        !t->prompt_ids_fetched || (post(t, "/apply-template", chat_body(t), &answer) &&
                                   prompt_ids_write_request(&body, buf_span(&answer), &t->why) &&
                                   post(t, "/tokenize", buf_span(&body), &answer) &&
                                   prompt_ids_take(&t->reply, buf_span(&answer), &t->why));
    buf_free(&answer);
    buf_free(&body);
    return ok && segments_check_prompt(&t->reply, &t->why) == TOKENS_SOUND;
}
