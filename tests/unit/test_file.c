#include "tests/unit/test.h"

#include <sys/stat.h>

#include "base/file.h"
#include "tests/unit/scratch.h"

static void assert_file_holds(const char *path, const char *expected)
{
    struct buf text = {0};
    struct error err = {0};
    assert_true(file_read(path, 100, &text, &err));
    assert_span(buf_span(&text), expected);
    buf_free(&text);
}

TEST(a_write_replaces_the_file_and_sets_its_mode)
{
    struct error err = {0};
    scratch_write("note", "a longer first draft");
    assert_true(file_write("note", span_of("second"), 0640, &err));
    assert_file_holds("note", "second");
    struct stat facts;
    assert_int_equal(stat("note", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0640);
}

TEST(a_failed_write_names_the_path)
{
    struct error err = {0};
    assert_false(file_write("absent/note", span_of("text"), 0600, &err));
    assert_int_equal(err.kind, ERROR_FAILED);
    assert_contains(err.text, "cannot write absent/note: No such file");
}

TEST(only_a_leading_byte_order_mark_is_dropped)
{
    scratch_write("marked", "\xEF\xBB\xBFx\xEF\xBB\xBF");
    assert_file_holds("marked", "x\xEF\xBB\xBF");
    scratch_write("empty", "");
    assert_file_holds("empty", "");
}

TEST(the_size_limit_is_exact)
{
    struct buf text = {0};
    struct error err = {0};
    scratch_write("five", "12345");
    assert_true(file_read("five", 5, &text, &err));
    assert_false(file_read("five", 4, &text, &err));
    assert_contains(err.text, "five is larger than the limit of 4 bytes");
    buf_free(&text);
}

TEST(a_missing_file_or_a_folder_cannot_be_read)
{
    struct buf text = {0};
    struct error err = {0};
    assert_false(file_read("absent", 100, &text, &err));
    assert_int_equal(err.kind, ERROR_INVALID);
    assert_contains(err.text, "cannot read absent: No such file");
    assert_false(file_read(".", 100, &text, &err));
    assert_contains(err.text, "Is a directory");
    buf_free(&text);
}

TEST(folders_are_made_with_their_parents)
{
    struct error err = {0};
    assert_true(file_make_folders("a/b//c/", &err));
    assert_true(file_make_folders("a/b/c", &err));
    scratch_write("a/b/c/note", "deep");
    assert_file_holds("a/b/c/note", "deep");
}

TEST(a_file_in_the_place_of_a_folder_is_an_error)
{
    struct error err = {0};
    scratch_write("plain", "");
    assert_false(file_make_folders("plain/below", &err));
    assert_false(file_make_folders("plain", &err));
    assert_contains(err.text, "cannot create the folder plain");
}

static void assert_path(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

TEST(relative_paths_start_from_the_given_folder)
{
    assert_path(file_folder_of("configs/run.toml"), "configs");
    assert_path(file_folder_of("run.toml"), ".");
    assert_path(file_resolve("configs", "data"), "configs/data");
    assert_path(file_resolve(".", "data"), "data");
    assert_path(file_resolve("configs", "/data"), "/data");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_replaces_the_file_and_sets_its_mode),
        cmocka_unit_test(a_failed_write_names_the_path),
        cmocka_unit_test(only_a_leading_byte_order_mark_is_dropped),
        cmocka_unit_test(the_size_limit_is_exact),
        cmocka_unit_test(a_missing_file_or_a_folder_cannot_be_read),
        cmocka_unit_test(folders_are_made_with_their_parents),
        cmocka_unit_test(a_file_in_the_place_of_a_folder_is_an_error),
        cmocka_unit_test(relative_paths_start_from_the_given_folder),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
