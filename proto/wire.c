#include "proto/wire.h"

#include <endian.h>

#include "base/pack.h"
#include "base/text.h"

enum { MAX_FIELDS = 9, MAX_LIST_BYTES = 1 << 20 };

struct field {
    enum { ABSENT, NUMBER, TEXT, SEQS } kind;
    size_t offset;
    uint64_t max;
    bool is_optional; /* These come last, and are left out while they are 0 or empty. */
};

#define FIELD(kind, name, max, is_optional)                                                        \
    {kind, offsetof(struct wire_message, name), max, is_optional}
#define NUMBER_FIELD(name, max) FIELD(NUMBER, name, max, false)
#define TEXT_FIELD(name) FIELD(TEXT, name, WIRE_MAX_TEXT_BYTES, false)

static const struct field LAYOUTS[WIRE_TYPES][MAX_FIELDS + 1] = {
    [WIRE_HELLO] = {TEXT_FIELD(name), NUMBER_FIELD(session, UINT64_MAX),
                    FIELD(SEQS, seqs, UINT64_MAX, false)},
    [WIRE_STATUS] = {NUMBER_FIELD(credit, UINT32_MAX), NUMBER_FIELD(trouble, TROUBLE_KINDS - 1),
                     TEXT_FIELD(text),
                     FIELD(SEQS, report, WIRE_MAX_REPLICAS * sizeof(struct wire_endpoint), true),
                     FIELD(TEXT, set_aside, WIRE_MAX_SET_ASIDE_BYTES, true),
                     FIELD(NUMBER, is_service, 1, true), FIELD(NUMBER, capacity, UINT32_MAX, true),
                     FIELD(SEQS, progress, WIRE_MAX_PROGRESS * sizeof(struct wire_progress), true),
                     FIELD(SEQS, replies, WIRE_MAX_REPLICAS * sizeof(struct wire_replies), true)},
    [WIRE_FATAL] = {TEXT_FIELD(text)},
    [WIRE_WELCOME] = {TEXT_FIELD(name), NUMBER_FIELD(session, UINT64_MAX), TEXT_FIELD(text),
                      NUMBER_FIELD(beat_ms, UINT32_MAX),
                      FIELD(TEXT, run_id, WIRE_MAX_TEXT_BYTES, true)},
    [WIRE_POLICY] = {NUMBER_FIELD(generation, INT64_MAX), NUMBER_FIELD(version, INT64_MAX),
                     TEXT_FIELD(text), FIELD(NUMBER, is_labelled, 1, true)},
    [WIRE_TASK] = {NUMBER_FIELD(seq, INT64_MAX), NUMBER_FIELD(source, UINT32_MAX),
                   NUMBER_FIELD(example, UINT32_MAX),
                   FIELD(NUMBER, replica, WIRE_MAX_REPLICAS, true)},
    [WIRE_CANCEL] = {NUMBER_FIELD(seq, INT64_MAX)},
    [WIRE_END] = {NUMBER_FIELD(failed, 1), TEXT_FIELD(text)},
    [WIRE_REPLICAS] = {FIELD(TEXT, list, MAX_LIST_BYTES, false)},
};

static size_t count_fields(const struct wire_message *message, const struct field *layout)
{
    size_t count = 0;
    for (const struct field *field = layout; field->kind != ABSENT; field++) {
        const void *value = (const char *)message + field->offset;
        if (!field->is_optional ||
            (field->kind == NUMBER ? *(const uint64_t *)value : ((const struct span *)value)->size))
            count = (size_t)(field - layout) + 1;
    }
    return count;
}

void wire_encode(struct buf *out, const struct wire_message *message)
{
    const struct field *layout = LAYOUTS[message->type];
    size_t count = count_fields(message, layout);
    msgpack_packer packer = pack_into(out);
    msgpack_pack_array(&packer, 2 + count);
    msgpack_pack_uint64(&packer, WIRE_VERSION);
    msgpack_pack_uint64(&packer, message->type);
    for (const struct field *field = layout; field < layout + count; field++) {
        const void *value = (const char *)message + field->offset;
        if (field->kind == NUMBER)
            msgpack_pack_uint64(&packer, *(const uint64_t *)value);
        else if (field->kind == TEXT)
            pack_span(&packer, text_cut(*(const struct span *)value, field->max));
        else
            pack_bytes(&packer, *(const struct span *)value);
    }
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
        return object->via.bin.size <= field->max && object->via.bin.size % sizeof(uint64_t) == 0;
    }
    return false;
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
    for (size_t i = 0; layout[i].kind != ABSENT; i++) {
        bool is_there = 2 + i < object->via.array.size;
        if (is_there ? !read_field((char *)message + layout[i].offset, &layout[i], &items[2 + i])
                     : !layout[i].is_optional)
            return WIRE_MALFORMED;
    }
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

void wire_add_numbers(struct buf *list, const void *record, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        wire_add_seq(list, ((const uint64_t *)record)[i]);
}

bool wire_numbers_at(struct span list, size_t index, void *record, size_t size)
{
    size_t count = size / sizeof(uint64_t);
    if ((index + 1) * count > wire_seq_count(list))
        return false;
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)record)[i] = wire_seq_at(list, index * count + i);
    return true;
}
