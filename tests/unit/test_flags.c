#include "tests/unit/test.h"

#include <fcntl.h>

#include "cli/common/flags.h"
#include "tests/unit/scratch.h"

static struct parsed {
    const char *file, *model, *save;
    struct flag_list urls;
    int64_t count;
    double rate;
    bool check;
    int status;
    char printed[1024]; /* Both standard output and standard error. */
} got;

static const struct usage USAGE = {
    .command = "try",
    .summary = "Tries things.",
    .example = "rollq try a.toml",
    .operands = (const struct operand[]){{"FILE", .text = &got.file, .help = "What to try"}, {0}},
    .flags =
        (const struct flag[]){
            {'m', "model", "NAME", "The model", .text = &got.model},
            {'s', "save", "PATH", "Save", .text = &got.save, .value_optional = true},
            {'b', "base-url", "URL", "An endpoint", .list = &got.urls},
            {'n', "count", "N", "How many", .integer = &got.count, .min = -1, .max = 100},
            {0, "rate", "X", "How fast", .number = &got.rate, .max = 1},
            {0},
        },
    .more_flags = (const struct flag[]){{0, "check", NULL, "Only check", .on = &got.check}, {0}},
};

static bool parse_words(char **argv, size_t argc)
{
    got = (struct parsed){.count = 7, .status = -1};
    fflush(stdout);
    int file = open("printed", O_RDWR | O_CREAT | O_TRUNC, 0600);
    int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO);
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    bool ok = flags_parse(&USAGE, (int)argc, argv, &got.status);
    fflush(stdout);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    assert_true(pread(file, got.printed, sizeof got.printed - 1, 0) >= 0);
    close(file);
    close(out);
    close(err);
    return ok;
}

#define WORDS(...) ((char *[]){"try", __VA_ARGS__})
#define parse(...) parse_words(WORDS(__VA_ARGS__), COUNT_OF(WORDS(__VA_ARGS__)))

static void assert_refused(bool ok, const char *complaint)
{
    assert_false(ok);
    assert_int_equal(got.status, 2);
    assert_contains(got.printed, complaint);
    assert_contains(got.printed, "rollq try --help");
}

TEST(values_may_be_separate_or_attached)
{
    assert_true(parse("-b", "1", "-b2", "a.toml", "--base-url", "3", "--base-url=4=5"));
    assert_string_equal(got.file, "a.toml");
    assert_int_equal(got.urls.count, 4);
    assert_string_equal(got.urls.items[1], "2");
    assert_string_equal(got.urls.items[3], "4=5");
    assert_null(got.urls.items[4]);
}

TEST(flags_not_given_keep_their_values)
{
    assert_true(parse("-", "--check", "--rate", "0.25"));
    assert_string_equal(got.file, "-");
    assert_true(got.check);
    assert_true(got.rate == 0.25);
    assert_int_equal(got.count, 7);
    assert_null(got.model);
    assert_string_equal(got.printed, "");
}

TEST(a_negative_number_is_a_value)
{
    assert_true(parse("a", "-n", "-1"));
    assert_true(got.count == -1);
}

TEST(an_optional_value_does_not_swallow_a_flag)
{
    assert_true(parse("a", "--save", "--check"));
    assert_string_equal(got.save, "");
    assert_true(got.check);
    assert_true(parse("a", "--save", "out"));
    assert_string_equal(got.save, "out");
}

TEST(a_bad_number_is_told_the_range)
{
    assert_refused(parse("a", "-n", "101"), "--count takes a whole number from -1 to 100");
    assert_refused(parse("a", "-n", "1.5"), "not \"1.5\"");
    assert_refused(parse("a", "--rate", "0,5"), "--rate takes a number from 0 to 1");
    assert_refused(parse("a", "--rate", "nan"), "not \"nan\"");
    assert_refused(parse("a", "--rate="), "not \"\"");
}

TEST(each_mistake_is_named)
{
    assert_refused(parse("a", "--modle", "x"), "did you mean --model?");
    assert_refused(parse("a", "-z"), "unknown option -z");
    assert_refused(parse("a", "--model"), "--model needs a value: NAME");
    assert_refused(parse("a", "--check=no"), "--check takes no value");
    assert_refused(parse("--check"), "FILE is missing");
}

TEST(a_misplaced_secret_is_not_echoed)
{
    assert_refused(parse("a", "redis://:hunter2@host"), "unexpected argument \"redis\"");
    assert_null(strstr(got.printed, "hunter2"));
    assert_refused(parse("a", "--password=hunter2"), "unknown option --password");
    assert_null(strstr(got.printed, "hunter2"));
}

TEST(repeats_have_a_limit)
{
    char *argv[FLAGS_MAX_REPEATS + 3] = {"try", "a"};
    for (size_t i = 2; i < COUNT_OF(argv); i++)
        argv[i] = "-bx";
    assert_true(parse_words(argv, COUNT_OF(argv) - 1));
    assert_refused(parse_words(argv, COUNT_OF(argv)), "at most 256 times");
}

TEST(help_lists_everything_and_succeeds)
{
    assert_false(parse("--help"));
    assert_int_equal(got.status, 0);
    assert_contains(got.printed, "Usage: rollq try FILE [options]");
    assert_contains(got.printed, "-s, --save [PATH]");
    assert_contains(got.printed, "--check");
    assert_contains(got.printed, "rollq try a.toml");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_may_be_separate_or_attached),
        cmocka_unit_test(flags_not_given_keep_their_values),
        cmocka_unit_test(a_negative_number_is_a_value),
        cmocka_unit_test(an_optional_value_does_not_swallow_a_flag),
        cmocka_unit_test(a_bad_number_is_told_the_range),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(a_misplaced_secret_is_not_echoed),
        cmocka_unit_test(repeats_have_a_limit),
        cmocka_unit_test(help_lists_everything_and_succeeds),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
