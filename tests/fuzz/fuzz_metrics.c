/* Any text at /metrics must give figures in range, and two servers behind one URL must add up. */
#include <math.h>

#include "broker/balance/load.h"
#include "tests/fuzz/fixture.h"

static void check_count(double once, double twice)
{
    REQUIRE(once >= 0 && isfinite(once) && fabs(twice - 2 * once) <= once * 1e-9);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct buf doubled = {0};
    buf_add_span(&doubled, text);
    buf_add_text(&doubled, "\n");
    buf_add_span(&doubled, text);
    struct load once, twice;
    REQUIRE(load_parse(&once, text) == load_parse(&twice, buf_span(&doubled)));
    REQUIRE(once.kv_usage >= 0 && once.kv_usage <= 1 && twice.kv_usage == once.kv_usage);
    check_count(once.running, twice.running);
    check_count(once.waiting, twice.waiting);
    check_count(once.preemptions, twice.preemptions);
    check_count(once.tokens, twice.tokens);
    buf_free(&doubled);
    return 0;
}
