#include "proto/record_reader.h"

#include <inttypes.h>
#include <math.h>

#include "base/pack.h"
#include "base/text.h"
#include "proto/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "segments are read as they are");

enum { PIECE_BYTES = 64 * 1024 };

struct record {
    msgpack_unpacked tree;
    msgpack_object_array rollouts;
};

static struct span text_of(const msgpack_object *string)
{
    return string->via.str.size ? (struct span){string->via.str.ptr, string->via.str.size}
                                : span_of("");
}

/* Nil if there is none. Of two with one key the last counts, as it does for a trainer. */
static const msgpack_object *field_of(const msgpack_object *map, const char *key)
{
    static const msgpack_object NIL = {.type = MSGPACK_OBJECT_NIL};
    for (size_t i = map->type == MSGPACK_OBJECT_MAP ? map->via.map.size : 0; i > 0; i--)
        if (span_is(text_of(&map->via.map.ptr[i - 1].key), key))
            return &map->via.map.ptr[i - 1].val;
    return &NIL;
}

static msgpack_object_array items_of(const msgpack_object *list)
{
    return list->type == MSGPACK_OBJECT_ARRAY ? list->via.array : (msgpack_object_array){0};
}

/* NAN for anything else. */
static double number_of(const msgpack_object *value)
{
    if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        return (double)value->via.u64;
    if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return (double)value->via.i64;
    bool is_real = value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64;
    return is_real ? value->via.f64 : NAN;
}

/* Bytes are an array of numbers, whose type follows from its key. */
static size_t width_of(struct span key)
{
    return span_is(key, "mask") ? 1 : 4;
}

static float real_at(const char *bytes)
{
    float real;
    memcpy(&real, bytes, sizeof real);
    return real;
}

static bool array_is_sound(struct span key, msgpack_object_bin bytes)
{
    bool ok = bytes.size % width_of(key) == 0, has_reals = span_is(key, "logprobs");
    for (size_t at = 0; ok && has_reals && at < bytes.size; at += sizeof(float))
        ok = isfinite(real_at(bytes.ptr + at));
    return ok;
}

static bool fits_json(const msgpack_object *value)
{
    bool ok = value->type != MSGPACK_OBJECT_BIN && value->type != MSGPACK_OBJECT_EXT;
    if (value->type == MSGPACK_OBJECT_STR)
        return text_is_utf8(text_of(value));
    if (value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64)
        return isfinite(value->via.f64);
    for (size_t i = 0; ok && i < items_of(value).size; i++)
        ok = fits_json(&value->via.array.ptr[i]);
    for (size_t i = 0; ok && value->type == MSGPACK_OBJECT_MAP && i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        ok = pair->key.type == MSGPACK_OBJECT_STR && fits_json(&pair->key) &&
             (pair->val.type == MSGPACK_OBJECT_BIN
                  ? array_is_sound(text_of(&pair->key), pair->val.via.bin)
                  : fits_json(&pair->val));
    }
    return ok;
}

static size_t length_at(const msgpack_object *segment, const char *key)
{
    const msgpack_object *array = field_of(segment, key);
    return array->type == MSGPACK_OBJECT_BIN ? array->via.bin.size / width_of(span_of(key))
                                             : items_of(array).size;
}

static bool rollout_is_whole(const msgpack_object *rollout, bool is_unscored)
{
    msgpack_object_array segments = items_of(field_of(rollout, "segments"));
    for (size_t i = 0; i < segments.size; i++) {
        size_t length = length_at(&segments.ptr[i], "token_ids");
        if (length_at(&segments.ptr[i], "mask") != length ||
            length_at(&segments.ptr[i], "logprobs") != length)
            return false;
    }
    return is_unscored || !isnan(number_of(field_of(rollout, "reward")));
}

struct record *record_open(struct span bytes, bool is_unscored, struct error *err)
{
    struct record *r = mem_new(1, sizeof *r);
    if (pack_parse(bytes, &r->tree) && fits_json(&r->tree.data))
        r->rollouts = items_of(field_of(&r->tree.data, "rollouts"));
    bool whole = r->rollouts.size && record_number(r, "format") == RECORD_FORMAT;
    for (size_t i = 0; whole && i < r->rollouts.size; i++)
        whole = rollout_is_whole(&r->rollouts.ptr[i], is_unscored);
    if (whole)
        return r;
    error_set(err, ERROR_INVALID, "the group is not a whole record of format %d", RECORD_FORMAT);
    record_free(r);
    return NULL;
}

void record_free(struct record *r)
{
    if (r)
        msgpack_unpacked_destroy(&r->tree);
    free(r);
}

int64_t record_number(const struct record *r, const char *key)
{
    const msgpack_object *value = field_of(&r->tree.data, key);
    return value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? value->via.i64 : -1;
}

size_t record_rollout_count(const struct record *r)
{
    return r->rollouts.size;
}

double record_reward(const struct record *r, size_t rollout)
{
    return number_of(field_of(&r->rollouts.ptr[rollout], "reward"));
}

struct writer {
    struct buf *out;
    FILE *file;       /* If set, `out` is emptied into it as it fills. */
    size_t max_bytes; /* Otherwise the writing stops beyond this. */
    size_t longest;   /* The bytes of a text, or items of a list, that are kept. */
    bool with_segments;
};

/* Where a value is, as far as finding the segments needs. */
enum place { PLACE_GROUP, PLACE_ROLLOUTS, PLACE_ROLLOUT, PLACE_OTHER };

static bool make_room(struct writer *w)
{
    if (w->file && w->out->size >= PIECE_BYTES) {
        fwrite(w->out->data, 1, w->out->size, w->file);
        buf_truncate(w->out, 0);
    }
    return w->file || w->out->size <= w->max_bytes;
}

static void write_text(struct writer *w, struct span text, size_t max_bytes)
{
    struct span kept = text_cut(text, max_bytes);
    struct buf quoted = {0};
    buf_add_text(w->out, "\"");
    for (size_t at = 0; at < kept.size && make_room(w);) {
        struct span piece = text_cut(span_slice(kept, at, kept.size), PIECE_BYTES);
        buf_truncate(&quoted, 0);
        json_write_string(&quoted, piece);
        buf_add(w->out, quoted.data + 1, quoted.size - 2);
        at += piece.size;
    }
    if (kept.size < text.size)
        buf_printf(w->out, " [%zu more bytes]", text.size - kept.size);
    buf_add_text(w->out, "\"");
    buf_free(&quoted);
}

static void write_array(struct writer *w, struct span key, msgpack_object_bin bytes)
{
    size_t width = width_of(key);
    bool has_reals = span_is(key, "logprobs");
    buf_add_text(w->out, "[");
    for (size_t i = 0; i < bytes.size / width && i < w->longest && make_room(w); i++) {
        uint32_t whole = 0;
        memcpy(&whole, bytes.ptr + i * width, width);
        buf_add_text(w->out, i ? "," : "");
        if (has_reals)
            json_write_real(w->out, real_at(bytes.ptr + i * width));
        else
            buf_printf(w->out, "%" PRIu32, whole);
    }
    buf_add_text(w->out, "]");
}

static void write_value(struct writer *w, const msgpack_object *value, enum place place);

/* Ends an object that has been begun. */
static void write_fields(struct writer *w, msgpack_object_map map, enum place place, bool is_first)
{
    for (size_t i = 0; i < map.size && make_room(w); i++) {
        struct span key = text_of(&map.ptr[i].key);
        if (place == PLACE_ROLLOUT && !w->with_segments && span_is(key, "segments"))
            continue;
        buf_add_text(w->out, is_first ? "" : ",");
        is_first = false;
        write_text(w, key, SIZE_MAX);
        buf_add_text(w->out, ":");
        bool has_rollouts = place == PLACE_GROUP && span_is(key, "rollouts");
        if (map.ptr[i].val.type == MSGPACK_OBJECT_BIN)
            write_array(w, key, map.ptr[i].val.via.bin);
        else
            write_value(w, &map.ptr[i].val, has_rollouts ? PLACE_ROLLOUTS : PLACE_OTHER);
    }
    buf_add_text(w->out, "}");
}

static void write_items(struct writer *w, msgpack_object_array list, enum place place)
{
    buf_add_text(w->out, "[");
    for (size_t i = 0; i < list.size && i < w->longest && make_room(w); i++) {
        buf_add_text(w->out, i ? "," : "");
        write_value(w, &list.ptr[i], place == PLACE_ROLLOUTS ? PLACE_ROLLOUT : PLACE_OTHER);
    }
    buf_add_text(w->out, "]");
}

static void write_value(struct writer *w, const msgpack_object *value, enum place place)
{
    switch (value->type) {
    case MSGPACK_OBJECT_NIL:
        buf_add_text(w->out, "null");
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        buf_add_text(w->out, value->via.boolean ? "true" : "false");
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        buf_printf(w->out, "%" PRId64, value->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        json_write_real(w->out, value->via.f64);
        break;
    case MSGPACK_OBJECT_STR:
        write_text(w, text_of(value), w->longest);
        break;
    case MSGPACK_OBJECT_ARRAY:
        write_items(w, value->via.array, place);
        break;
    case MSGPACK_OBJECT_MAP:
        buf_add_text(w->out, "{");
        write_fields(w, value->via.map, place, true);
        break;
    case MSGPACK_OBJECT_BIN:
    case MSGPACK_OBJECT_EXT:
        abort(); /* record_open refuses them. */
    }
}

void record_print(const struct record *r, const json_t *first, bool with_segments, FILE *file)
{
    struct buf out = {0};
    struct writer w = {&out, file, .longest = SIZE_MAX, .with_segments = with_segments};
    json_write(&out, first);
    buf_truncate(&out, out.size - strlen("}"));
    write_fields(&w, r->tree.data.via.map, PLACE_GROUP, !json_object_size(first));
    buf_add_text(&out, "\n");
    fwrite(out.data, 1, out.size, file);
    buf_free(&out);
}

bool record_preview(const struct record *r, size_t max_bytes, struct buf *out)
{
    for (size_t longest = max_bytes; longest; longest /= 2) {
        struct writer w = {out, .max_bytes = max_bytes, .longest = longest};
        bool is_whole = longest == max_bytes;
        buf_add_text(out, is_whole ? "{" : "{\"is_cut\":true");
        write_fields(&w, r->tree.data.via.map, PLACE_GROUP, is_whole);
        if (out->size <= max_bytes)
            return true;
        buf_truncate(out, 0);
    }
    return false;
}
