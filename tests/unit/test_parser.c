/* The parsers against outputs recorded from verifiers. */
#include <math.h>

#include "envs/data/reader.h"
#include "envs/saved/rollout.h"
#include "envs/scoring/parser.h"
#include "tests/unit/test.h"

static void read_cases(const char *name, row_fn on_row, void *arg)
{
    const char *folder = getenv("ROLLQ_TEST_DATA");
    if (!folder)
        skip();
    char *path = mem_printf("%s/cases/%s", folder, name);
    struct error err = {0};
    if (!data_read_file(path, on_row, arg, &err))
        fail_msg("%s", err.text);
    free(path);
}

static struct parser parser_of_case(struct row *row)
{
    static const char *const KINDS[] = {"Parser", "MaybeThinkParser", "ThinkParser", "XMLParser",
                                        NULL};
    int kind = row_choice(row, "parser", KINDS);
    struct span extractor = json_span(row_find(row, "args.extract_fn"));
    if (strcmp(KINDS[kind], "XMLParser") != 0)
        return (struct parser){
            .think = (enum parser_think)kind,
            .extract = extractor.size ? EXTRACT_BOXED : EXTRACT_TEXT,
            .strict = span_is(extractor, "boxed_strict"),
        };

    struct parser parser = {.extract = EXTRACT_XML,
                            .answer_field = row_text(row, "args.answer_field").data};
    json_t *fields = row_list(row, "args.fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        parser.fields[i][0] = json_string_value(field);
        for (size_t j = 0; j < json_array_size(field); j++)
            parser.fields[i][j] = json_string_value(json_array_get(field, j));
    }
    return parser;
}

static bool check_case(void *count, struct row *row)
{
    if (!json_is_array(row_find(row, "completion")))
        return true;
    struct parser parser = parser_of_case(row);
    struct transcript completion = {0};
    saved_completion(row, &completion);
    struct replies replies = replies_of(&completion);

    struct span answer;
    bool found = parser_answer(&parser, &replies, &answer, &(struct error){0});
    if (!found && parser.strict) {
        answer = span_of(""); /* How verifiers' strict extractor says that there is none. */
        found = true;
    }
    json_t *expected = row_find(row, "answer");
    if (found != (expected != NULL) || (found && !span_equal(answer, json_span(expected))))
        row_refuse(row, "answer", "is not reproduced");
    if (parser_format(&parser, &replies) != json_number_value(row_any(row, "format_reward")))
        row_refuse(row, "format_reward", "is not reproduced");

    replies_free(&replies);
    transcript_free(&completion);
    ++*(size_t *)count;
    return row_ok(row);
}

TEST(every_chat_case_gives_what_verifiers_gives)
{
    size_t count = 0;
    read_cases("parsers.jsonl", check_case, &count);
    assert_int_equal(count, 243);
}

static bool check_wordle_format(void *count, struct row *row)
{
    struct parser parser = {.extract = EXTRACT_XML, .fields = {{"think"}, {"guess"}}};
    struct transcript completion = {0};
    saved_completion(row, &completion);
    struct replies replies = replies_of(&completion);
    double recorded = json_number_value(row_any(row, "format_reward_func")); /* To ten places. */
    if (fabs(parser_format(&parser, &replies) - recorded) > 1e-10)
        row_refuse(row, "format_reward_func", "is not reproduced");
    replies_free(&replies);
    transcript_free(&completion);
    ++*(size_t *)count;
    return row_ok(row);
}

TEST(recorded_games_of_several_turns_get_their_format_reward)
{
    size_t count = 0;
    read_cases("recorded/wordle--gpt-4.1-mini--9a56fe55.jsonl", check_wordle_format, &count);
    read_cases("recorded/wordle--gpt-5-mini--b5161fc3.jsonl", check_wordle_format, &count);
    assert_int_equal(count, 30);
}

TEST(strict_normalising_keeps_numbers_and_hedges_whole)
{
    const struct parser parser = {.extract = EXTRACT_BOXED, .strict = true};
    const char *const kept[] = {"3.5", "1:2", "A or D", "(A or D)", "\\text{A} or \\text{D}", "("};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_span(parser_normalise(&parser, span_of(kept[i])), kept[i]);
    const char *const reduced[] = {" D ", "(D)", "D.", "D) ice", "\\textbf{ D: ice }"};
    for (size_t i = 0; i < COUNT_OF(reduced); i++)
        assert_span(parser_normalise(&parser, span_of(reduced[i])), "D");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_chat_case_gives_what_verifiers_gives),
        cmocka_unit_test(recorded_games_of_several_turns_get_their_format_reward),
        cmocka_unit_test(strict_normalising_keeps_numbers_and_hedges_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
