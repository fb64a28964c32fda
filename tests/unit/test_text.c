#include "tests/unit/test.h"

#include "base/json.h"
#include "base/text.h"

TEST(trimming_strips_what_python_strips)
{
    assert_span(text_trim(span_of("\x1c\t\u00a0 a b\u3000\n")), "a b");
    assert_span(text_trim(span_of("\u200ba\ufeff")), "\u200ba\ufeff");
    assert_span(text_trim(span_of(" \r\n")), "");
}

TEST(a_cut_never_splits_a_character)
{
    assert_span(text_cut(span_of("a\u00e9\u20ac"), 5), "a\u00e9");
    assert_span(text_cut(span_of("a\u00e9\u20ac"), 6), "a\u00e9\u20ac");
    assert_span(text_cut(span_of("\u20ac"), 2), "");
}

TEST(outside_text_cannot_forge_log_lines_or_escapes)
{
    char line[16];
    text_copy_printable(line, sizeof line, span_of("a\n\033[2J\xff\u00e9"));
    assert_string_equal(line, "a  [2J?\u00e9");
}

TEST(integers_are_whole_and_in_range)
{
    int64_t value = 0;
    assert_true(text_to_int(span_of("-42"), &value));
    assert_int_equal(value, -42);
    const char *refused[] = {"", "-", "4 ", "4.0", "0x4", "9223372036854775808"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(text_to_int(span_of(refused[i]), &value));
}

TEST(the_last_match_is_found)
{
    assert_int_equal(text_find_last(span_of("<a> <a> <"), "<a>"), 4);
    assert_int_equal(text_find_last(span_of("<a"), "<a>"), TEXT_NOT_FOUND);
}

TEST(only_a_close_name_is_suggested)
{
    const char *names[] = {"max_steps", "batch_size", "model", "ai2-arc"};
    assert_string_equal(text_nearest("max_step", names, 4), "max_steps");
    assert_string_equal(text_nearest("modle", names, 4), "model");
    assert_string_equal(text_nearest("arc", names, 4), "ai2-arc");
    assert_null(text_nearest("budget_group", names, 4));
}

TEST(json_is_written_back_exactly)
{
    const char *text = "{\"b\":[1,0.1,2.0,1e+30,null,true],\"a\":\"\\u0000\\n\\\"\\\\\u00e9\"}";
    struct error err = {0};
    json_t *value = json_parse(span_of(text), &err);
    struct buf out = {0};
    json_write(&out, value);
    assert_string_equal(out.data, text);
    buf_free(&out);
    json_decref(value);
}

TEST(deep_json_is_refused)
{
    char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    struct error err = {0};
    assert_null(json_parse((struct span){text, sizeof text}, &err));
    assert_contains(err.text, "nested");
    json_t *deepest = json_parse((struct span){text + 1, sizeof text - 2}, &err);
    assert_non_null(deepest);
    json_decref(deepest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trimming_strips_what_python_strips),
        cmocka_unit_test(a_cut_never_splits_a_character),
        cmocka_unit_test(outside_text_cannot_forge_log_lines_or_escapes),
        cmocka_unit_test(integers_are_whole_and_in_range),
        cmocka_unit_test(the_last_match_is_found),
        cmocka_unit_test(only_a_close_name_is_suggested),
        cmocka_unit_test(json_is_written_back_exactly),
        cmocka_unit_test(deep_json_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
