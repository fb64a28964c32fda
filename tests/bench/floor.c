/* Usage: floor URL IN_FLIGHT COUNT REQUESTS_FILE
 *
 * Sends ready-made requests, one on each line of the file, and reads the replies. It is rollq's own
 * libcurl loop and simdjson reader with nothing else: no broker, checks, scoring or Redis. So it
 * shows what the rest of rollq adds, not what another HTTP client could do. */
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "base/net/http.h"
#include "base/net/loop.h"
#include "base/text.h"
#include "worker/model/reply.h"

enum { TIMEOUT_MS = 600000, MAX_BYTES = 1 << 30 };

struct floor {
    struct http_client *client;
    const char *url;
    struct span requests, rest;
    int64_t unsent, unanswered, tokens, ids, logprobs;
    bool done;
};

static void on_reply(void *arg, const struct http_reply *answer);

static void send_next(struct floor *f)
{
    if (f->unsent-- <= 0)
        return;
    if (!f->rest.size)
        f->rest = f->requests;
    const char *end = memchr(f->rest.data, '\n', f->rest.size);
    struct span body = {f->rest.data, (size_t)(end - f->rest.data)};
    f->rest = span_slice(f->rest, body.size + 1, f->rest.size);
    http_send(
        f->client,
        &(struct http_request){
            .url = f->url, .body = body, .timeout_ms = TIMEOUT_MS, .max_reply_bytes = MAX_BYTES},
        on_reply, f);
}

static void on_reply(void *arg, const struct http_reply *answer)
{
    struct floor *f = arg;
    struct reply reply = {0};
    const char *problem = answer->failure ? answer->failure : reply_parse(&reply, answer->body);
    if (problem) {
        log_error("a request failed: %s", problem);
        exit(ERROR_FAILED);
    }
    f->tokens += reply.output_tokens;
    f->ids += (int64_t)(reply.ids.size / sizeof(uint32_t));
    f->logprobs += (int64_t)(reply.logprobs.size / sizeof(float));
    reply_free(&reply);
    f->done = --f->unanswered == 0;
    send_next(f);
}

/* Lets the harness read its clocks. */
static void meet_harness(const char *word)
{
    puts(word);
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv)
{
    struct floor f = {0};
    int64_t in_flight;
    if (argc != 5 || !text_to_int(span_of(argv[2]), &in_flight) ||
        !text_to_int(span_of(argv[3]), &f.unsent))
        return ERROR_INVALID;
    struct error err = {0};
    struct buf requests = {0};
    if (!file_read(argv[4], MAX_BYTES, &requests, &err))
        return log_failure(&err);
    loop_raise_file_limit();
    f.url = argv[1];
    f.requests = buf_span(&requests);
    f.unanswered = f.unsent;
    f.client = http_client_new(NULL);

    meet_harness("ready");
    while (in_flight--)
        send_next(&f);
    loop_run_until(&f.done);
    meet_harness("done");

    printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", f.tokens, f.ids, f.logprobs);
    http_client_free(f.client);
    buf_free(&requests);
    return 0;
}
