#include "proto/wire.h"

#include <endian.h>

#include "base/pack.h"
#include "base/text.h"

enum { MAX_FIELDS = 4, ENDPOINT_NUMBERS = 4 };

struct field {
    enum { ABSENT, NUMBER, TEXT, SEQS } kind;
    size_t offset;
    uint64_t max;
};

#define NUMBER_FIELD(name, max) {NUMBER, offsetof(struct wire_message, name), max}
#define TEXT_FIELD(name) {TEXT, offsetof(struct wire_message, name), WIRE_MAX_TEXT_BYTES}

static const struct field LAYOUTS[WIRE_TYPES][MAX_FIELDS + 1] = {
    [WIRE_HELLO] = {TEXT_FIELD(name),
                    NUMBER_FIELD(session, UINT64_MAX),
                    {SEQS, offsetof(struct wire_message, seqs), 0}},
    [WIRE_STATUS] = {NUMBER_FIELD(credit, UINT32_MAX), NUMBER_FIELD(trouble, TROUBLE_KINDS - 1),
                     TEXT_FIELD(text)},
    [WIRE_FATAL] = {TEXT_FIELD(text)},
    [WIRE_WELCOME] = {TEXT_FIELD(name), NUMBER_FIELD(session, UINT64_MAX), TEXT_FIELD(text),
                      NUMBER_FIELD(beat_ms, UINT32_MAX)},
    [WIRE_POLICY] = {NUMBER_FIELD(generation, INT64_MAX), NUMBER_FIELD(version, INT64_MAX),
                     TEXT_FIELD(text)},
    [WIRE_TASK] = {NUMBER_FIELD(seq, INT64_MAX), NUMBER_FIELD(source, UINT32_MAX),
                   NUMBER_FIELD(example, UINT32_MAX)},
    [WIRE_CANCEL] = {NUMBER_FIELD(seq, INT64_MAX)},
    [WIRE_END] = {NUMBER_FIELD(failed, 1), TEXT_FIELD(text)},
};

static size_t count_fields(const struct field *layout)
{
    size_t count = 0;
    while (layout[count].kind != ABSENT)
        count++;
    return count;
}

void wire_encode(struct buf *out, const struct wire_message *message)
{
    const struct field *layout = LAYOUTS[message->type];
    msgpack_packer packer = pack_into(out);
    msgpack_pack_array(&packer,
                       2 + count_fields(layout) + (message->report.size || message->run_id.size));
    msgpack_pack_uint64(&packer, WIRE_VERSION);
    msgpack_pack_uint64(&packer, message->type);
    for (const struct field *field = layout; field->kind != ABSENT; field++) {
        const void *value = (const char *)message + field->offset;
        if (field->kind == NUMBER)
            msgpack_pack_uint64(&packer, *(const uint64_t *)value);
        else if (field->kind == TEXT)
            pack_span(&packer, text_cut(*(const struct span *)value, field->max));
        else
            pack_bytes(&packer, *(const struct span *)value);
    }
    if (message->report.size)
        pack_bytes(&packer, message->report);
    else if (message->run_id.size)
        pack_span(&packer, message->run_id);
}

static bool is_number(const msgpack_object *object, uint64_t max)
{
    return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 <= max;
}

static bool read_field(void *value, const struct field *field, const msgpack_object *object)
{
    if (field->kind == NUMBER && is_number(object, field->max)) {
        *(uint64_t *)value = object->via.u64;
        return true;
    }
    if (field->kind == TEXT && object->type == MSGPACK_OBJECT_STR) {
        struct span text = *(struct span *)value =
            (struct span){object->via.str.ptr, object->via.str.size};
        return text.size <= field->max && text_is_utf8(text);
    }
    if (field->kind == SEQS && object->type == MSGPACK_OBJECT_BIN) {
        *(struct span *)value = (struct span){object->via.bin.ptr, object->via.bin.size};
        return object->via.bin.size % sizeof(uint64_t) == 0;
    }
    return false;
}

/* A report is optional, so anything else in its place is a field that we do not know. */
static struct span read_report(const msgpack_object *object)
{
    if (object->type != MSGPACK_OBJECT_BIN ||
        object->via.bin.size > WIRE_MAX_REPORTED * sizeof(struct wire_endpoint))
        return (struct span){0};
    return (struct span){object->via.bin.ptr, object->via.bin.size};
}

static enum wire_verdict read_message(struct wire_message *message, const msgpack_object *object)
{
    if (object->type != MSGPACK_OBJECT_ARRAY || object->via.array.size < 2)
        return WIRE_MALFORMED;
    const msgpack_object *items = object->via.array.ptr;
    if (is_number(&items[0], UINT8_MAX) && items[0].via.u64 != WIRE_VERSION)
        return WIRE_OTHER_VERSION;
    if (!is_number(&items[0], WIRE_VERSION) || !is_number(&items[1], WIRE_TYPES - 1))
        return WIRE_MALFORMED;

    *message = (struct wire_message){.type = (enum wire_type)items[1].via.u64};
    const struct field *layout = LAYOUTS[message->type];
    size_t count = count_fields(layout);
    if (object->via.array.size < 2 + count)
        return WIRE_MALFORMED;
    for (size_t i = 0; i < count; i++)
        if (!read_field((char *)message + layout[i].offset, &layout[i], &items[2 + i]))
            return WIRE_MALFORMED;
    if (message->type == WIRE_STATUS && object->via.array.size > 2 + count)
        message->report = read_report(&items[2 + count]);
    if (message->type == WIRE_WELCOME && object->via.array.size > 2 + count &&
        !read_field(&message->run_id, &(struct field)TEXT_FIELD(run_id), &items[2 + count]))
        return WIRE_MALFORMED;
    return WIRE_OK;
}

enum wire_verdict wire_decode(struct wire_message *message, struct span frame)
{
    msgpack_unpacked unpacked;
    enum wire_verdict verdict =
        pack_parse(frame, &unpacked) ? read_message(message, &unpacked.data) : WIRE_MALFORMED;
    msgpack_unpacked_destroy(&unpacked);
    return verdict;
}

void wire_add_seq(struct buf *seqs, uint64_t seq)
{
    uint64_t little = htole64(seq);
    buf_add(seqs, &little, sizeof little);
}

uint64_t wire_seq_at(struct span seqs, size_t index)
{
    uint64_t little;
    memcpy(&little, seqs.data + index * sizeof little, sizeof little);
    return le64toh(little);
}

void wire_add_endpoint(struct buf *report, const struct wire_endpoint *endpoint)
{
    wire_add_seq(report, endpoint->down);
    wire_add_seq(report, endpoint->load);
    wire_add_seq(report, endpoint->answers);
    wire_add_seq(report, endpoint->latency_ms);
}

bool wire_endpoint_at(struct span report, size_t index, struct wire_endpoint *endpoint)
{
    size_t at = index * ENDPOINT_NUMBERS;
    if (at + ENDPOINT_NUMBERS > wire_seq_count(report))
        return false;
    *endpoint = (struct wire_endpoint){wire_seq_at(report, at), wire_seq_at(report, at + 1),
                                       wire_seq_at(report, at + 2), wire_seq_at(report, at + 3)};
    return true;
}
