#include "broker/monitor/transcripts.h"

#include "base/net/loop.h"
#include "base/text.h"
#include "proto/record.h"
#include "proto/store/search.h"
#include "proto/store/store.h"

enum { TRANSCRIPTS_AT_ONCE = 4 };

static const char NO_REDIS[] = "Redis is not answering. Try again when it is back.\n";

struct lookup {
    uv_work_t work;                /* First, so that the two convert. */
    struct httpd_request *request; /* NULL while the place is free. */
    enum group_stream stream;
    bool decoding, decoded;
    struct buf record, json;
};

struct transcripts {
    struct redis *redis;
    const char *run;
    struct lookup lookups[TRANSCRIPTS_AT_ONCE];
};

static void refuse(struct lookup *l, unsigned status, const char *text)
{
    httpd_reply_text(l->request, status, text);
    l->request = NULL;
}

static void decode(uv_work_t *work)
{
    struct lookup *l = (struct lookup *)work;
    struct error ignored;
    json_t *rollout, *record = l->stream == STREAM_FAILURES
                                   ? record_decode_unscored(buf_span(&l->record), &ignored)
                                   : record_decode(buf_span(&l->record), &ignored);
    size_t index;
    json_array_foreach (json_object_get(record, "rollouts"), index, rollout)
        json_object_del(rollout, "segments");
    if (record)
        json_write(&l->json, record);
    json_decref(record);
    buf_free(&l->record);
}

static void on_decoded(uv_work_t *work, int status)
{
    (void)status;
    struct lookup *l = (struct lookup *)work;
    if (l->json.size)
        httpd_reply(l->request, 200, "application/json", &l->json);
    else
        refuse(l, 500, "This group cannot be read. `rollq audit` says more.\n");
    *l = (struct lookup){.decoded = true};
}

static void on_record(void *arg, const struct span *record, const char *refusal)
{
    (void)refusal;
    struct lookup *l = arg;
    if (!record) {
        refuse(l, 503, NO_REDIS);
    } else if (!record->size) {
        refuse(l, 404,
               "This group is not in the stream. It has been trimmed or rewound, or is "
               "still to come.\n");
    } else {
        buf_add_span(&l->record, *record);
        l->decoding = true;
        l->decoded = false;
        uv_queue_work(uv_default_loop(), &l->work, decode, on_decoded);
    }
}

static bool read_pair(const char *text, int64_t pair[2])
{
    const char *dash = strchr(text, '-');
    return dash && text_to_int((struct span){text, (size_t)(dash - text)}, &pair[0]) &&
           text_to_int(span_of(dash + 1), &pair[1]) && pair[1] >= 0;
}

static void on_found(void *arg, const json_t *found)
{
    struct lookup *l = arg;
    if (!found) {
        refuse(l, 503, NO_REDIS);
        return;
    }
    json_write(&l->json, found);
    httpd_reply(l->request, 200, "application/json", &l->json);
    l->request = NULL;
}

static bool read_search(const struct httpd_request *request, struct group_search *search)
{
    *search = (struct group_search){.stream = search->stream,
                                    .before = httpd_query(request, "before"),
                                    .env = httpd_query(request, "env"),
                                    .step = httpd_query(request, "step"),
                                    .lowest_reward = httpd_query(request, "lowest"),
                                    .highest_reward = httpd_query(request, "highest"),
                                    .stop = httpd_query(request, "stop")};
    int64_t pair[2];
    return (!search->before || read_pair(search->before, pair)) &&
           (!search->step || !*search->step ||
            (text_to_int(span_of(search->step), pair) && pair[0] >= 0));
}

/* STREAMS if there is none of that name. */
static enum group_stream stream_named(struct span name)
{
    enum group_stream stream = 0;
    while (stream < STREAMS && !span_is(name, STREAM_NAMES[stream]))
        stream++;
    return stream;
}

void transcripts_serve(struct transcripts *t, struct httpd_request *request, const char *path)
{
    struct span name = {path, strcspn(path, "/")};
    struct group_search search = {.stream = stream_named(name)};
    bool is_search = !path[name.size];
    int64_t pair[2];
    struct lookup *l = t->lookups, *end = l + TRANSCRIPTS_AT_ONCE;
    while (l < end && l->request)
        l++;
    if (search.stream == STREAMS || (!is_search && !read_pair(path + name.size + 1, pair))) {
        httpd_reply_text(request, 404, "A group is named by its step and index, such as 7-0.\n");
    } else if (is_search && !read_search(request, &search)) {
        httpd_reply_text(request, 400, "A step is a whole number.\n");
    } else if (!redis_ready(t->redis)) {
        httpd_reply_text(request, 503, NO_REDIS);
    } else if (l == end) {
        httpd_reply_text(request, 429, "Other transcripts are being read. Try again.\n");
    } else {
        l->request = request;
        l->stream = search.stream;
        if (is_search)
            store_search_groups(t->redis, t->run, &search, on_found, l);
        else
            store_fetch_group(t->redis, t->run, search.stream, pair, on_record, l);
    }
}

struct transcripts *transcripts_new(struct redis *redis, const char *run)
{
    struct transcripts *t = mem_new(1, sizeof *t);
    t->redis = redis;
    t->run = run;
    return t;
}

void transcripts_free(struct transcripts *t)
{
    if (!t)
        return;
    for (struct lookup *l = t->lookups; l < t->lookups + TRANSCRIPTS_AT_ONCE; l++) {
        if (l->decoding)
            loop_run_until(&l->decoded);
        else if (l->request)
            refuse(l, 503, "The broker is stopping.\n");
    }
    free(t);
}
