#include "tests/unit/test.h"

#include <fcntl.h>

#include "base/log.h"
#include "tests/unit/scratch.h"

TEST(a_progress_line_that_has_not_changed_is_not_logged_again)
{
    int file = open("logged", O_RDWR | O_CREAT | O_TRUNC, 0600), usual = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    const int STEPS[] = {1, 1, 2, 2, 1};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        log_progress("step %d", STEPS[i]);
        log_progress_end(); /* The next is then due at once. */
    }
    dup2(usual, STDERR_FILENO);
    char logged[256] = "";
    assert_true(pread(file, logged, sizeof logged - 1, 0) >= 0);
    close(file);
    close(usual);
    assert_string_equal(logged, "rollq: step 1\nrollq: step 2\nrollq: step 1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_progress_line_that_has_not_changed_is_not_logged_again),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
