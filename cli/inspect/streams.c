#include "cli/inspect/streams.h"

#include "base/text.h"

bool stream_read(struct redis *redis, const char *key, size_t page_size, int64_t limit,
                 struct stream_bookmark *at, stream_entry_fn on_entry, void *arg, struct error *err)
{
    for (bool more = true; more && at->count < limit;) {
        char *after = mem_printf("(%s", at->id[0] ? at->id : "0-0");
        struct resp_command command = RESP("XRANGE", key, after, "+", "COUNT");
        free(after);
        resp_add_int(&command, (int64_t)page_size);
        redisReply *page = redis_call(redis, command, err);
        bool ok = page != NULL;
        for (size_t i = 0; ok && i < resp_count(page) && at->count < limit; i++) {
            ok = on_entry(arg, resp_at(page, i), err);
            text_copy_printable(at->id, sizeof at->id, resp_span(resp_at(resp_at(page, i), 0)));
            at->count++;
        }
        more = resp_count(page) == page_size;
        freeReplyObject(page);
        if (!ok)
            return false;
    }
    return true;
}

struct stream_place stream_place_of(const struct settings *s, const char *id)
{
    char *dash;
    struct stream_place p = {.step = strtoll(id, &dash, 10), .position = -1};
    p.index = *dash == '-' ? strtoll(dash + 1, NULL, 10) : -1;
    if (p.step > s->start_step && p.step <= INT32_MAX && p.index >= 0 &&
        p.index < s->groups_per_step)
        p.position = (p.step - s->start_step - 1) * s->groups_per_step + p.index;
    return p;
}
