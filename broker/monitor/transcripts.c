#include "broker/monitor/transcripts.h"

#include "base/list.h"
#include "base/net/loop.h"
#include "base/text.h"
#include "proto/record_reader.h"
#include "proto/store/search.h"
#include "proto/store/store.h"

enum { MAX_LOOKUPS = 4, MAX_SHOWN_BYTES = 4 << 20 };

static const char NO_REDIS[] = "Redis is not answering. Try again when it is back.\n";

struct lookup {
    struct httpd_request *request; /* NULL while the place is free. */
    enum group_stream stream;
    int64_t id[2];
    struct list line;
};

/* A record may be large, so one is held at a time: that of the first in line. */
struct transcripts {
    uv_work_t work; /* First, so that the two convert. */
    struct redis *redis;
    const char *run;
    struct lookup lookups[MAX_LOOKUPS];
    struct list line;
    struct lookup *current;
    bool is_pool_done;
    struct buf record, json;
    const char *problem;
};

static void refuse(struct lookup *l, unsigned status, const char *text)
{
    httpd_reply_text(l->request, status, text);
    l->request = NULL;
}

static void fetch_next(struct transcripts *t);

static void decode(uv_work_t *work)
{
    struct transcripts *t = (struct transcripts *)work;
    struct record *record = record_open(buf_span(&t->record), t->current->stream == STREAM_FAILURES,
                                        &(struct error){0});
    t->problem = NULL;
    if (!record)
        t->problem = "This group cannot be read. `rollq audit` says more.\n";
    else if (!record_preview(record, MAX_SHOWN_BYTES, &t->json))
        t->problem = "This group is too large to show. `rollq export` prints it.\n";
    record_free(record);
    buf_free(&t->record);
}

static void on_decoded(uv_work_t *work, int status)
{
    (void)status;
    struct transcripts *t = (struct transcripts *)work;
    if (t->problem)
        httpd_reply_text(t->current->request, 500, t->problem);
    else
        httpd_reply(t->current->request, 200, "application/json", &t->json);
    buf_free(&t->json);
    t->current->request = NULL;
    t->is_pool_done = true;
    fetch_next(t);
}

static void on_record(void *arg, const struct span *record, const char *refusal)
{
    (void)refusal;
    struct transcripts *t = arg;
    if (record && record->size) {
        buf_add_span(&t->record, *record);
        t->is_pool_done = false;
        uv_queue_work(uv_default_loop(), &t->work, decode, on_decoded);
        return;
    }
    if (record)
        refuse(t->current, 404,
               "This group is not in the stream. It has been trimmed or rewound, or is "
               "still to come.\n");
    else
        refuse(t->current, 503, NO_REDIS);
    fetch_next(t);
}

static void fetch_next(struct transcripts *t)
{
    for (struct list *node; (node = list_pop(&t->line));) {
        struct lookup *l = t->current = CONTAINER_OF(node, struct lookup, line);
        if (redis_ready(t->redis)) {
            store_fetch_group(t->redis, t->run, l->stream, l->id, on_record, t);
            return;
        }
        refuse(l, 503, NO_REDIS);
    }
    t->current = NULL;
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
    struct buf json = {0};
    json_write(&json, found);
    httpd_reply(l->request, 200, "application/json", &json);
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
    int64_t pair[2] = {0};
    struct lookup *l = t->lookups, *end = l + MAX_LOOKUPS;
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
    } else if (is_search) {
        l->request = request;
        store_search_groups(t->redis, t->run, &search, on_found, l);
    } else {
        *l = (struct lookup){request, search.stream, .id = {pair[0], pair[1]}};
        list_append(&t->line, &l->line);
        if (!t->current)
            fetch_next(t);
    }
}

struct transcripts *transcripts_new(struct redis *redis, const char *run)
{
    struct transcripts *t = mem_new(1, sizeof *t);
    t->redis = redis;
    t->run = run;
    t->is_pool_done = true;
    list_init(&t->line);
    return t;
}

void transcripts_free(struct transcripts *t)
{
    if (!t)
        return;
    list_init(&t->line);
    if (!t->is_pool_done)
        loop_run_until(&t->is_pool_done);
    for (struct lookup *l = t->lookups; l < t->lookups + MAX_LOOKUPS; l++)
        if (l->request)
            refuse(l, 503, "The broker is stopping.\n");
    free(t);
}
