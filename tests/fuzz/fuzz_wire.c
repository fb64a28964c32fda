/* Whatever decodes must encode to something that decodes to the same. */
#include "proto/wire.h"
#include "tests/fuzz/fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct wire_message first, second;
    if (wire_decode(&first, (struct span){(const char *)data, size}) != WIRE_OK)
        return 0;
    struct buf once = {0}, twice = {0};
    wire_encode(&once, &first);
    REQUIRE(wire_decode(&second, buf_span(&once)) == WIRE_OK);
    wire_encode(&twice, &second);
    REQUIRE(span_equal(buf_span(&once), buf_span(&twice)));
    buf_free(&once);
    buf_free(&twice);
    return 0;
}
