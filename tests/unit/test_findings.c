#include "tests/unit/test.h"

#include "proto/findings.h"

static bool has(const struct symptoms *s, const char *name)
{
    json_t *list = findings_of(s);
    bool found = false;
    for (size_t i = 0; i < json_array_size(list); i++)
        found |= strcmp(json_text_at(json_array_get(list, i), "finding"), name) == 0;
    json_decref(list);
    return found;
}

TEST(a_share_counts_once_there_are_enough_to_be_sure)
{
    struct figures f = {.of[FIGURE_TRUNCATED] = {3, 10}};
    assert_false(has(&(struct symptoms){.recent = &f}, "truncated"));
    f.of[FIGURE_TRUNCATED] = (struct mean){30, 100};
    assert_true(has(&(struct symptoms){.recent = &f}, "truncated"));
    f.of[FIGURE_TRUNCATED] = (struct mean){1900, 10000};
    assert_false(has(&(struct symptoms){.recent = &f}, "truncated"));
}

TEST(staleness_counts_near_the_bound_unless_it_was_asked_for)
{
    struct figures f = {.of[FIGURE_STALENESS] = {130, 20}};
    assert_true(has(&(struct symptoms){&f, NULL, 1, 8, true}, "stale"));
    assert_false(has(&(struct symptoms){&f, NULL, 1, 9, true}, "stale"));
    assert_false(has(&(struct symptoms){&f, NULL, 7, 8, true}, "stale"));
}

TEST(figures_come_through_both_forms_and_through_any_cut)
{
    struct figures f = {0}, back = {0};
    figures_note(&f, FIGURE_LOGPROB, -0.1);
    figures_note(&f, FIGURE_TURNS, 3);
    figures_add_metric(&f, span_of("a/b"), (struct mean){5, 2});
    figures_add_metric(&f, span_of("huge"), (struct mean){1e308, 1});
    struct buf packed = {0}, text = {0};
    figures_pack(&f, &packed);
    for (size_t size = 0; size <= packed.size; size++)
        figures_add_packed(&back, (struct span){packed.data, size});
    json_t *stored = figures_to_json(&back);
    figures_add_json(&back, stored);
    json_t *means = figures_means(&back);
    json_write(&text, means);
    assert_span(buf_span(&text), "{\"turns\":3.0,\"logprob\":-0.1,\"metrics/a/b\":2.5}");
    assert_true(back.of[FIGURE_TURNS].count == 2);
    json_decref(stored);
    json_decref(means);
    buf_free(&packed);
    buf_free(&text);
    figures_free(&f);
    figures_free(&back);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_share_counts_once_there_are_enough_to_be_sure),
        cmocka_unit_test(staleness_counts_near_the_bound_unless_it_was_asked_for),
        cmocka_unit_test(figures_come_through_both_forms_and_through_any_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
