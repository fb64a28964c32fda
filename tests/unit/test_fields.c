#include "tests/unit/test.h"

#include "base/fields.h"
#include "tests/unit/scratch.h"

struct settings {
    char name[16];
    int64_t steps, tokens;
    double rate;
    bool strict;
    int mode;
};

static bool read_settings(struct fields f, struct settings *s)
{
    static const char *const MODES[] = {"raw", "processed", NULL};
    snprintf(s->name, sizeof s->name, "%s", fields_required_string(&f, "name"));
    s->steps = fields_int(&f, "steps", 10, 1, 100);
    s->rate = fields_number(&f, "rate", 0.5, 0, 1);
    s->strict = fields_bool(&f, "strict", true);
    s->mode = fields_choice(&f, "mode", MODES, 0);
    struct fields sampling = fields_table(&f, "sampling");
    s->tokens = fields_int(&sampling, "tokens", 64, 1, 1000);
    fields_close(&sampling);
    for (size_t i = 0; i < json_array_size(fields_list(&f, "env")); i++) {
        struct fields env = fields_item(&f, "env", i);
        fields_required_string(&env, "id");
        fields_close(&env);
    }
    return fields_close(&f);
}

static bool read_toml(const char *toml, struct settings *s, struct error *err)
{
    struct document doc;
    scratch_write("run.toml", toml);
    assert_true(document_load(&doc, "run.toml", err));
    bool ok = read_settings(fields_of_document(&doc, err), s);
    document_free(&doc);
    return ok;
}

static bool read_json(const char *json, struct settings *s, struct error *err)
{
    json_t *table = json_parse(span_of(json), err);
    assert_non_null(table);
    bool ok = read_settings(fields_of_json(table, "args", err), s);
    json_decref(table);
    return ok;
}

static void assert_refused(const char *toml, const char *complaint)
{
    struct error err = {0};
    assert_false(read_toml(toml, &(struct settings){0}, &err));
    assert_int_equal(err.kind, ERROR_INVALID);
    assert_contains(err.text, complaint);
}

TEST(given_values_are_read)
{
    struct settings s;
    assert_true(read_toml("name = 'a'\nsteps = 100\nrate = 1\nstrict = false\nmode = 'Processed'\n"
                          "[sampling]\ntokens = 7\n",
                          &s, &(struct error){0}));
    assert_string_equal(s.name, "a");
    assert_int_equal(s.steps, 100);
    assert_true(s.rate == 1);
    assert_false(s.strict);
    assert_int_equal(s.mode, 1);
    assert_int_equal(s.tokens, 7);
}

TEST(absent_and_null_values_take_their_defaults)
{
    struct settings s;
    assert_true(read_json("{\"name\": \"a\", \"steps\": null}", &s, &(struct error){0}));
    assert_int_equal(s.steps, 10);
    assert_true(s.rate == 0.5);
    assert_true(s.strict);
    assert_int_equal(s.tokens, 64);
}

TEST(a_wrong_type_is_named_with_its_line)
{
    assert_refused("name = 'a'\nsteps = '5'",
                   "run.toml:2: `steps` must be a whole number, not a s");
    assert_refused("name = 'a'\nsteps = 5.5", "`steps` must be a whole number");
    assert_refused("name = 'a'\nstrict = 1", "`strict` must be true or false");
    assert_refused("name = 'a'\nsampling = 1", "`sampling` must be a table");
    assert_refused("name = \"a\\u0000b\"", "`name` must not hold a NUL");
}

TEST(a_value_out_of_range_is_told_the_range)
{
    assert_refused("name = 'a'\nsteps = 0", "`steps` must be from 1 to 100, not 0");
    assert_refused("name = 'a'\nrate = 1.5", "`rate` must be from 0 to 1, not 1.5");
    assert_refused("name = 'a'\nmode = 'x'", "`mode` must be one of raw, processed, not \"x\"");
}

TEST(a_number_that_is_not_finite_is_refused)
{
    static const char *const FILES[] = {"name = 'a'\nrate = nan", "name = 'a'\nrate = inf"};
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        struct document doc;
        struct error err = {0};
        scratch_write("run.toml", FILES[i]);
        assert_false(document_load(&doc, "run.toml", &err) &&
                     read_settings(fields_of_document(&doc, &err), &(struct settings){0}));
        assert_contains(err.text, "run.toml:2: ");
        document_free(&doc);
    }
}

TEST(an_unknown_key_gets_the_nearest_or_the_whole_list)
{
    assert_refused("name = 'a'\n[sampling]\ntokns = 1",
                   "run.toml:3: `sampling.tokns` is not a known key; did you mean `tokens`?");
    assert_refused("name = 'a'\nzzzzzz = 1", "use one of: name, steps, rate");
    assert_refused("name = 'a'\nyyyyyy = 1\nzzzzzz = 1", "(also unknown: `zzzzzz`)");
}

TEST(a_misspelt_required_key_is_reported_as_misspelt)
{
    assert_refused("nme = 'a'", "did you mean `name`?");
    assert_refused("", "run.toml: `name` is missing");
}

TEST(lists_of_tables_name_the_element)
{
    assert_refused("name = 'a'\n[[env]]\nid = 'x'\n[[env]]", "run.toml:4: `env[1].id` is missing");
    assert_refused("name = 'a'\n[env]\nid = 'x'", "write [[env]]");
    assert_refused("name = 'a'\nenv = ['x']", "`env[0]` must be a table");
}

TEST(the_first_problem_stands_and_later_values_stay_usable)
{
    struct settings s;
    struct error err = {0};
    assert_false(read_json("{\"name\": 1, \"steps\": 999}", &s, &err));
    assert_string_equal(err.text, "`args.name` must be a string, not an integer");
    assert_string_equal(s.name, "");
    assert_int_equal(s.steps, 10);
}

TEST(arguments_must_be_a_table)
{
    struct error err = {0};
    assert_false(read_json("[]", &(struct settings){0}, &err));
    assert_string_equal(err.text, "`args` must be a table, not a list");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(given_values_are_read),
        cmocka_unit_test(absent_and_null_values_take_their_defaults),
        cmocka_unit_test(a_wrong_type_is_named_with_its_line),
        cmocka_unit_test(a_value_out_of_range_is_told_the_range),
        cmocka_unit_test(a_number_that_is_not_finite_is_refused),
        cmocka_unit_test(an_unknown_key_gets_the_nearest_or_the_whole_list),
        cmocka_unit_test(a_misspelt_required_key_is_reported_as_misspelt),
        cmocka_unit_test(lists_of_tables_name_the_element),
        cmocka_unit_test(the_first_problem_stands_and_later_values_stay_usable),
        cmocka_unit_test(arguments_must_be_a_table),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
