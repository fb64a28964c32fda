/* The lines are a pattern, a length, a text that is repeated to that length, and the reply's end.
 * The search must find a part of the reply, find nothing, or say that it gave up. */
#include "base/text.h"
#include "envs/scoring/pattern.h"
#include "tests/fuzz/fixture.h"

enum { MAX_REPLY_BYTES = 1 << 20 };

static void search(const struct pattern *p, struct span reply)
{
    struct span found;
    struct error err = {0};
    if (pattern_find_last(p, reply, &found, &err))
        REQUIRE(!err.kind && found.data >= reply.data && found.size <= reply.size &&
                found.data + found.size <= reply.data + reply.size && text_is_utf8(found));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = {(const char *)data, size};
    if (!text_is_utf8(rest))
        return 0;
    struct error err = {0};
    json_t *table = json_pack("{so}", "pattern", json_of_span(take_until(&rest, '\n')));
    struct fields fields = fields_of_json(table, "parser", &err);
    struct pattern *p = pattern_read(&fields, "pattern");
    REQUIRE(p || err.kind);
    int64_t length;
    if (p && text_to_int(take_until(&rest, '\n'), &length) && length <= MAX_REPLY_BYTES) {
        struct span unit = take_until(&rest, '\n');
        struct buf reply = {0};
        while (unit.size && (int64_t)reply.size < length)
            buf_add_span(&reply, unit);
        buf_add_span(&reply, rest);
        search(p, buf_span(&reply));
        buf_free(&reply);
    }
    pattern_free(p);
    json_decref(table);
    return 0;
}
