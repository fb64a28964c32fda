#include "tests/unit/test.h"

#include "base/document.h"
#include "tests/unit/scratch.h"

static void assert_reads_as(const char *toml, const char *json)
{
    struct document doc;
    struct error err = {0};
    scratch_write("run.toml", toml);
    if (!document_load(&doc, "run.toml", &err))
        fail_msg("%s", err.text);
    struct buf text = {0};
    json_write(&text, doc.root);
    assert_string_equal(buf_text(&text), json);
    buf_free(&text);
    document_free(&doc);
}

static void assert_refused(const char *toml, const char *complaint)
{
    struct document doc;
    struct error err = {0};
    scratch_write("run.toml", toml);
    assert_false(document_load(&doc, "run.toml", &err));
    assert_int_equal(err.kind, ERROR_INVALID);
    assert_contains(err.text, complaint);
    assert_null(doc.path);
}

TEST(every_kind_of_value_becomes_json)
{
    assert_reads_as("a = 1_000\nb = 0.5\nc = true\nd = 'é'\ne = [1, {f = 2}]\ng = 2024-01-31\n",
                    "{\"a\":1000,\"b\":0.5,\"c\":true,\"d\":\"é\",\"e\":[1,{\"f\":2}],"
                    "\"g\":\"2024-01-31\"}");
    assert_reads_as("", "{}");
}

TEST(a_file_saved_on_windows_reads_the_same)
{
    assert_reads_as("\xEF\xBB\xBF[t]\r\nkey = 'x'\r\n\r\n", "{\"t\":{\"key\":\"x\"}}");
}

TEST(each_value_knows_its_line)
{
    struct document doc;
    struct error err = {0};
    scratch_write("run.toml", "# A run\nname = 'a'\n[[env]]\n[[env]]\nargs = {data = 'x'}\n");
    assert_true(document_load(&doc, "run.toml", &err));
    assert_int_equal(json_integer_value(json_object_get(doc.lines, "name")), 2);
    assert_int_equal(json_integer_value(json_object_get(doc.lines, "env[1]")), 4);
    assert_int_equal(json_integer_value(json_object_get(doc.lines, "env[1].args.data")), 5);
    document_free(&doc);
}

TEST(a_mistake_is_reported_with_its_line)
{
    assert_refused("a = 1\nb = \n", "run.toml:2: ");
    assert_refused("a = 1\n\na = 2\n", "run.toml:3: ");
    assert_refused("a = 'caf\xE9'\n", "UTF-8");
}

TEST(deep_nesting_is_refused)
{
    char toml[4096] = "a = ";
    memset(toml + 4, '[', 2000);
    memset(toml + 2004, ']', 2000);
    assert_refused(toml, "run.toml:1: ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_becomes_json),
        cmocka_unit_test(a_file_saved_on_windows_reads_the_same),
        cmocka_unit_test(each_value_knows_its_line),
        cmocka_unit_test(a_mistake_is_reported_with_its_line),
        cmocka_unit_test(deep_nesting_is_refused),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
