/* Whatever opens must export as valid JSON, and so must its preview, within its limit. */
#include "proto/record_reader.h"
#include "tests/fuzz/fixture.h"

enum { PREVIEW_BYTES = 160 };

/* jansson reads no key that holds a NUL. */
static bool is_json(struct span text)
{
    json_error_t why;
    json_t *value = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &why);
    json_decref(value);
    return value || json_error_code(&why) == json_error_null_byte_in_key;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct record *record = record_open((struct span){(const char *)data, size}, false, &err);
    if (!record)
        return 0;
    char *line;
    size_t length;
    FILE *file = mem_check(open_memstream(&line, &length));
    json_t *first = json_pack("{ss}", "id", "1-0");
    record_print(record, first, true, file);
    fclose(file);
    REQUIRE(is_json((struct span){line, length}));
    struct buf preview = {0};
    if (record_preview(record, PREVIEW_BYTES, &preview))
        REQUIRE(preview.size <= PREVIEW_BYTES && is_json(buf_span(&preview)));
    buf_free(&preview);
    free(line);
    json_decref(first);
    record_free(record);
    return 0;
}
