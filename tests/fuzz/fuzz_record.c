/* Whatever decodes must export as valid UTF-8. */
#include "base/text.h"
#include "proto/record.h"
#include "tests/fuzz/fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    json_t *record = record_decode((struct span){(const char *)data, size}, &err);
    if (!record)
        return 0;
    struct buf line = {0};
    json_write(&line, record);
    REQUIRE(text_is_utf8(buf_span(&line)));
    buf_free(&line);
    json_decref(record);
    return 0;
}
