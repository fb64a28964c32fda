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

/* The caller frees it. */
static char *repeat_between(const char *before, const char *part, size_t count, const char *after)
{
    struct buf text = {0};
    buf_add_text(&text, before);
    while (count--)
        buf_add_text(&text, part);
    buf_add_text(&text, after);
    return text.data;
}

TEST(a_key_with_too_many_parts_or_bytes_is_refused)
{
    static const char *const FORMS[][3] = {
        {"\n", "a.", "a = 1"},
        {"\n[", "a.", "a]"},
        {"\n[[", "'='.", "a]]"},
        {"\nx = {", "\"#\" .", "a = 1}"},
        {"# '\n", "a.", "a = 1"},
        {"\nx = {y = '\\', ", "a.", "a = 1}"},
        {"\nx = {y = \"\"\"\\\"\"\"\"\", ", "a.", "a = 1}"},
        {"\nx = {y = '', z = '''''', ", "a.", "a = 1}"},
    };
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        char *toml = repeat_between(FORMS[i][0], FORMS[i][1], 200000, FORMS[i][2]);
        assert_refused(toml, "run.toml:2: ");
        assert_refused(toml, "limit of 48 parts");
        free(toml);
    }
    char *toml = repeat_between("", "a", 5000, " = 1");
    assert_refused(toml, "limit of 4096 bytes");
    free(toml);
}

TEST(dots_outside_keys_have_no_limit)
{
    static const char *const FORMS[][3] = {
        {"a = \"\\\"", ".", "\""}, {"a = '", ".", "'"},     {"a = '''it's\n", ".", "'''"},
        {"# ", ".", ""},           {"a = [", "0.5, ", "]"}, {"a = \"\"\"\"", ".", "\"\"\""},
    };
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        char *toml = repeat_between(FORMS[i][0], FORMS[i][1], 100, FORMS[i][2]);
        struct document doc;
        scratch_write("run.toml", toml);
        assert_true(document_load(&doc, "run.toml", &(struct error){0}));
        document_free(&doc);
        free(toml);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_becomes_json),
        cmocka_unit_test(a_file_saved_on_windows_reads_the_same),
        cmocka_unit_test(each_value_knows_its_line),
        cmocka_unit_test(a_mistake_is_reported_with_its_line),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(a_key_with_too_many_parts_or_bytes_is_refused),
        cmocka_unit_test(dots_outside_keys_have_no_limit),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
