#include "proto/store/search.h"

#include "base/text.h"
#include "proto/store/calls.h"

enum { MAX_SHOWN_BYTES = 512 };

struct fetch {
    enum group_stream stream;
    void (*on_found)(void *arg, const json_t *found);
    void *arg;
};

static json_t *text_of(const redisReply *fields, const char *name)
{
    char text[MAX_SHOWN_BYTES];
    text_copy_printable(text, sizeof text, resp_span(resp_field(fields, name)));
    return json_string(text);
}

/* `path` is how store_fetch_group is asked for it. */
static json_t *describe(enum group_stream stream, const redisReply *fields)
{
    const char *id = resp_text(resp_field(fields, "id"));
    json_t *path = stream == STREAM_EVALS ? json_sprintf("evals/%.*s-%s", (int)strcspn(id, "-"), id,
                                                         resp_text(resp_field(fields, "seq")))
                                          : json_sprintf("%s/%s", STREAM_NAMES[stream], id);
    json_t *rewards = json_array();
    const char *rest = resp_text(resp_field(fields, "rewards"));
    for (double reward; ledger_next_reward(&rest, &reward);)
        json_array_append_new(rewards, json_real(reward));
    return json_pack("{so so so so sI sI so}", "path", path, "kind", text_of(fields, "kind"), "env",
                     text_of(fields, "env"), "reason", text_of(fields, "reason"), "step",
                     (json_int_t)resp_int(resp_field(fields, "step"), -1), "example",
                     (json_int_t)resp_int(resp_field(fields, "example"), -1), "rewards", rewards);
}

static void on_reply(void *arg, const redisReply *reply)
{
    const struct fetch *fetch = arg;
    const char *before = resp_text(resp_at(reply, 0));
    json_t *groups = json_array();
    for (size_t i = 0; i < resp_count(resp_at(reply, 1)); i++)
        json_array_append_new(groups, describe(fetch->stream, resp_at(resp_at(reply, 1), i)));
    json_t *found = json_pack("{ss? so}", "before", *before ? before : NULL, "groups", groups);
    fetch->on_found(fetch->arg, resp_count(reply) ? found : NULL);
    json_decref(found);
}

void store_search_groups(struct redis *redis, const char *run, const struct group_search *search,
                         void (*on_found)(void *arg, const json_t *found), void *arg)
{
    const char *const texts[] = {
        STREAM_NAMES[search->stream], search->before,         search->env, search->step,
        search->lowest_reward,        search->highest_reward, search->stop};
    struct resp_command command = store_script(redis, STORE_SEARCH, run);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        resp_add_text(&command, texts[i] ? texts[i] : "");
    struct fetch fetch = {search->stream, on_found, arg};
    redis_send_copy(redis, command, on_reply, &fetch, sizeof fetch);
}
