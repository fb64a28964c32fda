#include "base/file.h"
#include "base/text.h"
#include "proto/sampling.h"
#include "proto/settings.h"
#include "tests/unit/test.h"

/* The next name in backticks, without a table's brackets. It is cut out of `*text`. */
static char *next_name(char **text)
{
    strsep(text, "`");
    char *name = strsep(text, "`");
    if (name) {
        name += strspn(name, "[");
        name[strcspn(name, "]")] = '\0';
    }
    return name;
}

static void list_keys(json_t *listed, char *cell, const char *table, const char *fallback, int use,
                      const char *meaning)
{
    bool may_change = strchr(cell, '*');
    for (const char *name; (name = next_name(&cell));) {
        char *key = mem_printf("%s%s%s", table ? table : "", table ? "." : "", name);
        if (json_object_get(listed, key))
            fail_msg("the manual lists %s twice", key);
        json_object_set_new(listed, key,
                            json_pack("[s b i s]", fallback, may_change, use, meaning));
        free(key);
    }
}

/* By key: the text of its default, whether it may change, its use, and its meaning. */
static json_t *read_manual(void)
{
    struct buf page = {0};
    assert_true(file_read(MANUAL, 1 << 20, &page, &(struct error){0}));
    json_t *listed = json_object();
    const char *table = NULL;
    for (char *rest = page.data, *line; (line = strsep(&rest, "\n"));) {
        if (text_starts_with(span_of(line), "## "))
            table = text_count(span_of(line), "`") == 2 ? next_name(&line) : NULL;
        if (!line || !text_starts_with(span_of(line), "| "))
            continue;
        line += strlen("| ");
        char *first = strsep(&line, "|"), *second = strsep(&line, "|");
        char *fallback = span_dup(text_trim(span_of(second)));
        if (*first == '`')
            list_keys(listed, first, table, fallback, USE_APPLIED, line);
        else if (strstr(first, "For the trainer"))
            list_keys(listed, second, NULL, "", USE_FOR_TRAINER, "");
        else if (strstr(first, "Not applied"))
            list_keys(listed, second, next_name(&first), "", USE_UNAPPLIED, "");
        free(fallback);
    }
    buf_free(&page);
    return listed;
}

/* A default that the table does not hold is described in words. */
static bool states_default(const struct setting *row, const char *text)
{
    const char *fallback = row->neutral ? row->neutral : row->fallback;
    json_t *stated = *text == '`' ? json_stringn(text + 1, strlen(text) - 2)
                                  : json_loads(text, JSON_DECODE_ANY, NULL);
    json_t *actual = NULL;
    if (fallback && fallback != SETTING_COMPUTED)
        actual = row->type == SETTING_TEXT ? json_string(fallback)
                                           : json_loads(fallback, JSON_DECODE_ANY, NULL);
    bool agrees = json_same(stated, actual) || (!actual && json_is_string(stated));
    json_decref(stated);
    json_decref(actual);
    return agrees;
}

TEST(the_manual_lists_exactly_the_keys_and_their_defaults)
{
    json_t *listed = read_manual();
    for (const struct setting *row = SETTINGS; row->key; row++) {
        bool is_heading =
            (row->type >= SETTING_LIST && row->type <= SETTING_SECTION && !strchr(row->key, '.')) ||
            strcmp(row->key, "env.timeout") == 0;
        if (row->use == USE_DERIVED || is_heading)
            continue;
        const char *fallback = "", *meaning = "";
        int may_change = 0, use = 0;
        if (json_unpack(json_object_get(listed, row->key), "[s b i s]", &fallback, &may_change,
                        &use, &meaning))
            fail_msg("the manual lacks %s", row->key);
        if (!states_default(row, fallback))
            fail_msg("the manual gives %s the wrong default, \"%s\"", row->key, fallback);
        if (may_change != (row->resume == RESUME_MAY_CHANGE) || use != (int)row->use)
            fail_msg("the manual is wrong on whether %s may change or has an effect", row->key);
        for (size_t i = 0; row->choices && row->choices[i] && use == USE_APPLIED; i++) {
            char *choice = mem_printf("`%s`", row->choices[i]);
            if (!strstr(meaning, choice) && strcmp(fallback, choice) != 0)
                fail_msg("the manual lacks the choice %s of %s", choice, row->key);
            free(choice);
        }
        json_object_del(listed, row->key);
    }
    if (json_object_size(listed))
        fail_msg("%s is only in the manual", json_object_iter_key(json_object_iter(listed)));
    json_decref(listed);
}

static json_t *parse(const char *text)
{
    json_t *json = json_loads(text, 0, NULL);
    assert_non_null(json);
    return json;
}

/* Only what has no default. */
static json_t *bare_run(void)
{
    return parse("{\"name\": \"r\", \"model\": \"m\", \"groups_per_step\": 4, \"trainer\": true,"
                 " \"tuning\": {\"base_url\": [], \"max_filtered_in_a_row\": 200},"
                 " \"sources\": [{\"kind\": \"train\", \"name\": \"e\", \"max_turns\": 1,"
                 "  \"sampling\": {}, \"rollouts_per_example\": 2, \"examples\": 9,"
                 "  \"env_key\": \"k\", \"env_fingerprint\": \"f\","
                 "  \"examples_fingerprint\": \"x\"}]}");
}

TEST(a_run_stored_without_a_setting_has_its_default)
{
    json_t *json = bare_run();
    struct settings *s = settings_new(json, &(struct error){0});
    assert_non_null(s);
    assert_int_equal(s->max_steps, 100);
    assert_int_equal(s->lease_ms, 8000);
    assert_int_equal(s->max_inflight_rollouts, INT64_MAX);
    assert_string_equal(s->inference.api_key_var, "OPENAI_API_KEY");
    assert_true(s->tokens);
    settings_free(s);
    json_decref(json);
}

TEST(stored_settings_that_are_unknown_missing_or_out_of_bounds_are_refused)
{
    static const char *const CASES[][2] = {
        {"{\"novel\": 1}", "`novel` is not a known key"},
        {"{\"model\": null}", "`model` is missing"},
        {"{\"groups_per_step\": 0}", "`groups_per_step` must be from 1"},
        {"{\"tuning\": {\"lease_seconds\": 0}}", "`tuning.lease_seconds` must be from 0.2"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_t *json = bare_run(), *change = parse(CASES[i][0]);
        json_object_update_recursive(json, change);
        struct error err = {0};
        assert_null(settings_new(json, &err));
        assert_contains(err.text, CASES[i][1]);
        json_decref(change);
        json_decref(json);
    }
}

TEST(either_spelling_of_the_token_limit_asks_for_the_same)
{
    static const struct {
        const char *stored, *wanted;
        bool same;
    } CASES[] = {
        {"{\"max_tokens\": 5, \"top_p\": 1}", "{\"max_completion_tokens\": 5, \"top_p\": 1.0}",
         true},
        {"{\"max_tokens\": 5, \"max_completion_tokens\": 9}", "{\"max_tokens\": 5}", true},
        {"{\"max_tokens\": 5}", "{\"max_completion_tokens\": 6}", false},
        {"{\"max_tokens\": 5}", "{}", false},
        {"{\"stop\": \"a\"}", "{}", false},
        {"{}", "{\"stop\": \"a\"}", false},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_t *stored = parse(CASES[i].stored), *wanted = parse(CASES[i].wanted);
        assert_int_equal(!sampling_difference(stored, wanted), CASES[i].same);
        json_decref(stored);
        json_decref(wanted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_lists_exactly_the_keys_and_their_defaults),
        cmocka_unit_test(a_run_stored_without_a_setting_has_its_default),
        cmocka_unit_test(stored_settings_that_are_unknown_missing_or_out_of_bounds_are_refused),
        cmocka_unit_test(either_spelling_of_the_token_limit_asks_for_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
