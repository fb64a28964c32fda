#include "base/pack.h"

static int append(void *out, const char *data, size_t size)
{
    buf_add(out, data, size);
    return 0;
}

msgpack_packer pack_into(struct buf *out)
{
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, append);
    return packer;
}

static int count(void *total, const char *data, size_t size)
{
    (void)data;
    *(size_t *)total += size;
    return 0;
}

msgpack_packer pack_counting(size_t *total)
{
    msgpack_packer packer;
    msgpack_packer_init(&packer, total, count);
    return packer;
}

void pack_span(msgpack_packer *p, struct span text)
{
    msgpack_pack_str_with_body(p, text.data, text.size);
}

void pack_text(msgpack_packer *p, const char *text)
{
    pack_span(p, span_of(text));
}

void pack_bytes(msgpack_packer *p, struct span bytes)
{
    msgpack_pack_bin_with_body(p, bytes.data, bytes.size);
}

void pack_json(msgpack_packer *p, const json_t *value)
{
    size_t index;
    const char *key;
    json_t *child;
    json_type type = value ? json_typeof(value) : JSON_NULL;
    switch (type) {
    case JSON_OBJECT:
        msgpack_pack_map(p, json_object_size(value));
        json_object_foreach ((json_t *)value, key, child) {
            pack_text(p, key);
            pack_json(p, child);
        }
        break;
    case JSON_ARRAY:
        msgpack_pack_array(p, json_array_size(value));
        json_array_foreach (value, index, child)
            pack_json(p, child);
        break;
    case JSON_STRING:
        pack_span(p, json_span(value));
        break;
    case JSON_INTEGER:
        msgpack_pack_int64(p, json_integer_value(value));
        break;
    case JSON_REAL:
        msgpack_pack_double(p, json_real_value(value));
        break;
    case JSON_TRUE:
        msgpack_pack_true(p);
        break;
    case JSON_FALSE:
        msgpack_pack_false(p);
        break;
    case JSON_NULL:
        msgpack_pack_nil(p);
        break;
    }
}

/* The shape of the types 0xC0 to 0xDF. We use no extension types. */
static const struct {
    uint8_t length_bytes; /* Of the big-endian length that follows the tag. */
    uint8_t fixed_bytes;
    uint8_t children; /* For each unit of length; 0 when the length counts bytes. */
    bool allowed;
} TAGS[32] = {
    [0x00] = {0, 0, 0, true}, [0x02] = {0, 0, 0, true}, [0x03] = {0, 0, 0, true},
    [0x04] = {1, 0, 0, true}, [0x05] = {2, 0, 0, true}, [0x06] = {4, 0, 0, true},
    [0x0A] = {0, 4, 0, true}, [0x0B] = {0, 8, 0, true}, [0x0C] = {0, 1, 0, true},
    [0x0D] = {0, 2, 0, true}, [0x0E] = {0, 4, 0, true}, [0x0F] = {0, 8, 0, true},
    [0x10] = {0, 1, 0, true}, [0x11] = {0, 2, 0, true}, [0x12] = {0, 4, 0, true},
    [0x13] = {0, 8, 0, true}, [0x19] = {1, 0, 0, true}, [0x1A] = {2, 0, 0, true},
    [0x1B] = {4, 0, 0, true}, [0x1C] = {2, 0, 1, true}, [0x1D] = {4, 0, 1, true},
    [0x1E] = {2, 0, 2, true}, [0x1F] = {4, 0, 2, true},
};

/* msgpack-c allocates whatever an array's header claims, so five bytes could ask for 100 GB.
 * This checks first that every promised element is there. */
static bool is_complete(struct span bytes)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    uint64_t at = 0;
    for (uint64_t owed = 1; owed > 0; owed--) {
        if (at + owed > bytes.size)
            return false;
        uint8_t tag = data[at++];
        if (tag < 0x80 || tag >= 0xE0)
            continue;
        if (tag < 0xA0) {
            owed += (uint64_t)(tag & 0x0F) * (tag < 0x90 ? 2 : 1);
        } else if (tag < 0xC0) {
            at += tag & 0x1F;
        } else {
            size_t shape = tag - 0xC0U;
            if (!TAGS[shape].allowed || at + TAGS[shape].length_bytes > bytes.size)
                return false;
            uint64_t length = 0;
            for (int i = 0; i < TAGS[shape].length_bytes; i++)
                length = length << 8 | data[at++];
            owed += length * TAGS[shape].children;
            at += TAGS[shape].children ? 0 : length + TAGS[shape].fixed_bytes;
        }
    }
    return at == bytes.size;
}

bool pack_parse(struct span bytes, msgpack_unpacked *out)
{
    msgpack_unpacked_init(out);
    return is_complete(bytes) &&
           msgpack_unpack_next(out, bytes.data, bytes.size, NULL) == MSGPACK_UNPACK_SUCCESS;
}
