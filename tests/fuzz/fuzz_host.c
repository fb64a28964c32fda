/* Each line is what a host says next in one episode, less `jsonrpc` and `id`. The lines come back
 * through a real child process. Whatever they hold, a failure must have a reason, every request
 * must be valid JSON, and a scored rollout must give a whole record. */
#include "base/net/rpc.h"
#include "base/text.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fixture.h"

static const char ECHO[] = "read greeting; echo '{\"id\":1,\"result\":{}}'; exec cat";

static struct rpc *echo;
static struct job job = {.max_turns = 4};

/* The environment's own host is never started, as nothing is sent to it. */
static void prepare(void)
{
    static const char *const ALLOWED[] = {"game", NULL};
    static struct rpc_options options = {.name = "echo", .if_missing = "", .if_mute = ""};
    options.command = json_pack("[sss]", "sh", "-c", ECHO);
    json_t *empty = json_object();
    options.greeting = empty;
    echo = rpc_new(&options);

    struct error err = {0};
    struct fields args = fields_of_json(empty, "args", &err);
    struct env *opened = env_open("game", &args, ".");
    struct buf frozen = {0};
    REQUIRE(opened);
    env_freeze(opened, &frozen);
    job.env = env_thaw(buf_span(&frozen), ALLOWED, &err);
    job.example = json_pack("{s[] ss s{}}", "prompt", "answer", "", "info");
    REQUIRE(job.env);
    buf_free(&frozen);
    env_free(opened);
}

struct hearing {
    struct rollout *rollout;
    struct http_transfer *transfer;
};

/* Each number is one that the host gave. */
static void check_score(const struct score *score, struct span body)
{
    json_t *response = json_parse_rounding(body, &(struct error){0});
    const json_t *given = json_array_get(json_object_get(response, "result"), 0);
    const json_t *reward = json_object_get(given, "reward");
    REQUIRE(json_is_number(reward) && json_number_value(reward) == score->reward);
    for (size_t i = 0; i < score->metric_count; i++)
        REQUIRE(json_is_number(
            json_object_get(json_object_get(given, "metrics"), score->metrics[i].name)));
    json_decref(response);
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    struct hearing *h = arg;
    struct error why = {0};
    h->transfer = NULL;
    REQUIRE(reply->status);
    rollout_take_remote(h->rollout, reply, &why);
    if (h->rollout->need == NEED_NOTHING)
        check_score(&h->rollout->episode.score, reply->body);
    REQUIRE(h->rollout->need != NEED_TO_FAIL || (why.kind && text_is_utf8(span_of(why.text))));
}

static void on_end(void *arg, const struct http_reply *reply)
{
    (void)arg;
    REQUIRE(reply->status);
}

/* A second line, which is surely an answer, shows when the first has been read. */
static void hear(struct rollout *r, struct span line)
{
    struct hearing h = {.rollout = r};
    struct http_request request = {.body = line, .timeout_ms = 60000, .max_reply_bytes = SIZE_MAX};
    h.transfer = rpc_send(echo, &request, on_reply, &h);
    request.body = span_of("{\"result\":null}");
    rpc_send_and_wait(echo, &request, on_end, NULL);
    if (h.transfer)
        h.transfer->cancel(h.transfer);
}

static void take_turn(struct rollout *r)
{
    check_request(r);
    struct reply reply = {.finish = FINISH_STOP, .message.role = CHAT_ASSISTANT};
    buf_add_text(&reply.message.content, "7");
    rollout_take_reply(r, &reply, &(struct error){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!echo)
        prepare();
    struct span rest = {(const char *)data, size};
    struct rollout r;
    struct episode *group[] = {&r.episode};
    struct error why;
    void *shared = NULL;
    rollout_start(&r, &job, span_of(""), &shared, &why);
    while (rest.size && r.need == NEED_REMOTE) {
        struct span line = take_until(&rest, '\n');
        if (line.size)
            hear(&r, line);
        if (r.need == NEED_MODEL)
            take_turn(&r);
        if (r.need == NEED_GROUP)
            rollout_score(&r, group, 1, 0, &why);
    }
    if (r.need == NEED_NOTHING && rollout_settle(&r, &why))
        check_record(&r, &job);
    rollout_close(&r);
    rollout_free(&r);
    free(shared);
    return 0;
}
