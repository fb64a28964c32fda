/* A group's set-up and teardown that make it work in an empty folder, and then remove that. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/test.h"

static char scratch_folder[] = P_tmpdir "/rollq-test-XXXXXX";

static inline int scratch_enter(void **state)
{
    (void)state;
    return mkdtemp(scratch_folder) ? chdir(scratch_folder) : -1;
}

static inline int scratch_remove(const char *path, const struct stat *facts, int kind,
                                 struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static inline int scratch_leave(void **state)
{
    (void)state;
    return nftw(scratch_folder, scratch_remove, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void scratch_write(const char *path, const char *text)
{
    struct error err = {0};
    assert_true(file_write(path, span_of(text), 0600, &err));
}
