#include "cli/env/preview.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "envs/services/service.h"

enum { SHOWN_BYTES = 400, SHOWN_MESSAGES = 4 };

struct peek {
    struct episode episode;
    enum env_status status;
    struct error *err;
};

static void on_started(void *arg, const struct http_reply *reply)
{
    struct peek *p = arg;
    p->episode.exchange.reply = reply;
    p->status = env_episode_type(p->episode.env)->start(&p->episode, p->err);
    p->episode.exchange.reply = NULL;
}

static void on_closed(__attribute__((unused)) void *arg,
                      __attribute__((unused)) const struct http_reply *reply)
{
}

static json_t *peek(struct env *env, const json_t *example, struct error *err)
{
    const struct episode_type *type = env_episode_type(env);
    void *shared = NULL;
    struct peek p = {.episode = {.env = env,
                                 .example = example,
                                 .shared = &shared,
                                 .prompt = json_object_get(example, "prompt"),
                                 .tools = env_tools(env)},
                     .err = err};
    struct episode *e = &p.episode;
    const struct http_request *request = &e->exchange.request;
    for (p.status = type->start ? type->start(e, err) : ENV_DONE; p.status == ENV_CALL;)
        service_send_and_wait(request, on_started, &p);
    json_t *opening =
        p.status == ENV_DONE ? json_pack("{sO sO*}", "prompt", e->prompt, "tools", e->tools) : NULL;
    env_exchange_reset(&e->exchange);
    if (type->close && type->close(e) == ENV_CALL)
        service_send_and_wait(request, on_closed, NULL);
    env_exchange_reset(&e->exchange);
    transcript_free(&e->completion);
    free(shared);
    return opening;
}

static bool lacks_prompt(const struct env *env, const json_t *example)
{
    return env_has_own_episode(env) && !json_array_size(json_object_get(example, "prompt"));
}

bool preview_fill_prompt(struct env *env, json_t *example, struct error *err)
{
    if (!lacks_prompt(env, example))
        return true;
    json_t *opening = peek(env, example, err);
    if (!opening)
        return false;
    json_object_set(example, "prompt", json_object_get(opening, "prompt"));
    json_decref(opening);
    return true;
}

json_t *preview_check(struct env *env, const json_t *example, struct error *err)
{
    json_t *opening = peek(env, example, err);
    if (!opening || !lacks_prompt(env, example))
        return opening;
    json_t *again = peek(env, example, err);
    if (again && !json_equal(opening, again))
        log_warning(
            "%s: two episodes of example 0 began differently, so a group's rollouts may not "
            "be comparable; draw everything random from the seed",
            env_name(env));
    json_decref(opening);
    return again;
}

void preview_print(const json_t *opening)
{
    const json_t *prompt = json_object_get(opening, "prompt");
    size_t count = json_array_size(prompt);
    printf("Example 0 begins:\n");
    for (size_t i = 0; i < count && i < SHOWN_MESSAGES; i++) {
        const json_t *message = json_array_get(prompt, i);
        char role[16], shown[SHOWN_BYTES + 1];
        struct buf content = {0};
        json_write_as_text(&content, json_object_get(message, "content"));
        struct span text = text_trim(buf_span(&content));
        text_copy_printable(role, sizeof role, json_span(json_object_get(message, "role")));
        text_copy_printable(shown, sizeof shown, text);
        printf("  %s: %s%s\n", role, shown, text.size > SHOWN_BYTES ? " ..." : "");
        buf_free(&content);
    }
    if (count > SHOWN_MESSAGES)
        printf("  and %zu more; see them with `rollq env show`\n", count - SHOWN_MESSAGES);
}
