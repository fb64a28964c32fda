#include "tests/unit/test.h"

#include "base/json.h"
#include "base/rng.h"

/* Returns whether `text` is JSON. */
static bool assert_parsers_agree(struct span text)
{
    json_t *plain = json_parse(text, &(struct error){0}), *quick = json_parse_quickly(text);
    struct buf expected = {0}, actual = {0};
    if (plain)
        json_write(&expected, plain);
    if (quick)
        json_write(&actual, quick);
    if (!span_equal(buf_span(&expected), buf_span(&actual)))
        fail_msg("%.*s is \"%s\", not \"%s\"", SPAN_ARGS(text), buf_text(&expected),
                 buf_text(&actual));
    bool valid = plain != NULL;
    json_decref(plain);
    json_decref(quick);
    buf_free(&expected);
    buf_free(&actual);
    return valid;
}

TEST(the_parsers_agree_on_awkward_values)
{
    static const char *const VALID[] = {
        "{\"b\":1,\"a\":2,\"b\":3}",
        "[9223372036854775807,-9223372036854775808,-0,-0.0,1e2,0.1,1e-400]",
        "[\"\\u0000\",\"\\ud83d\\ude00\",\"\\/\",\"\"]",
    };
    static const char *const INVALID[] = {
        "[9223372036854775808]",
        "[1e400]",
        "[\"\\ud83d\"]",
        "[\"\\ude00\"]",
        "[\"\xff\"]",
        "{\"\\u0000\":1}",
        "[\"a\tb\"]",
        "[1,]",
        "[01]",
        "{} {}",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(VALID); i++)
        assert_true(assert_parsers_agree(span_of(VALID[i])));
    for (size_t i = 0; i < COUNT_OF(INVALID); i++)
        assert_false(assert_parsers_agree(span_of(INVALID[i])));
}

TEST(the_parsers_allow_the_same_depth)
{
    for (size_t depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
        char text[2 * (JSON_MAX_DEPTH + 1)];
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        assert_int_equal(assert_parsers_agree((struct span){text, 2 * depth}),
                         depth == JSON_MAX_DEPTH);
    }
}

TEST(the_parsers_agree_on_damaged_rows)
{
    static const char ROW[] =
        "{\"q\": \"é\\u00e9\\n\", \"n\": [-120, 3.5e10, true, null], \"o\": {}}";
    static const char BYTES[] = "\"\\{}[],:0189-+.eEudn \n\x80";
    struct rng rng = {1};
    size_t valid = 0, trials = 20000;
    for (size_t trial = 0; trial < trials; trial++) {
        char text[sizeof ROW];
        memcpy(text, ROW, sizeof ROW);
        for (uint64_t changes = 1 + rng_below(&rng, 2); changes; changes--)
            text[rng_below(&rng, sizeof ROW - 1)] = BYTES[rng_below(&rng, sizeof BYTES - 1)];
        valid += assert_parsers_agree(span_of(text));
    }
    assert_true(valid > trials / 20 && valid < trials / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parsers_agree_on_awkward_values),
        cmocka_unit_test(the_parsers_allow_the_same_depth),
        cmocka_unit_test(the_parsers_agree_on_damaged_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
