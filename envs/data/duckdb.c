#include "envs/data/duckdb.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"
#include "base/text.h"
#include "envs/data/json_rows.h"

enum { MAX_COMPLAINT_BYTES = 1 << 14, MAX_QUOTED_LINE_BYTES = 200 };

/* One thread keeps the rows in order without buffering them. */
static const char SETTINGS[] = "SET autoinstall_known_extensions = false; SET threads = 1; "
                               "SET temp_directory = ''; SET enable_progress_bar = false;";

struct child {
    pid_t pid;
    int complaints; /* A file in memory that takes its standard error. */
};

/* Returns an errno value. */
static int spawn(pid_t *pid, const posix_spawn_file_actions_t *actions, char *sql)
{
    char *program = program_find("duckdb", ROLLQ_BUILD_DUCKDB);
    char *argv[] = {"duckdb", "-batch", "-bail", "-init", "/dev/null", "-c", sql, NULL};
    int failure = program ? posix_spawn(pid, program, actions, NULL, argv, environ) : ENOENT;
    free(program);
    return failure;
}

static bool start(struct child *child, FILE *input, const char *name, const char *query, int output,
                  struct error *err)
{
    child->complaints = memfd_create("duckdb", MFD_CLOEXEC);
    if (child->complaints < 0)
        return error_fail(err, "cannot start duckdb for %s: %s", name, strerror(errno));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, child->complaints, STDERR_FILENO);
    /* The `duckdb` that pip installs is a wrapper, which closes every other descriptor. */
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    char *sql = mem_printf("%s COPY (%s) TO '/dev/stdout' (FORMAT json, USE_TMP_FILE false)",
                           SETTINGS, query);
    int failure = spawn(&child->pid, &actions, sql);
    free(sql);
    posix_spawn_file_actions_destroy(&actions);
    if (!failure)
        return true;
    close(child->complaints);
    return error_fail(err,
                      "reading %s needs the program `duckdb`, which cannot be started: %s; run "
                      "`pip install 'duckdb-cli<2'`, or convert the file to JSON Lines",
                      name, strerror(failure));
}

/* Keeps the cause, and drops the advice on SQL options that follows it. */
static void summarise(struct buf *out, const char *complaint)
{
    static const char INPUT_PATH[] = "/dev/fd/0";
    while (*complaint) {
        struct span line = {complaint, strcspn(complaint, "\n")};
        complaint += line.size + (complaint[line.size] ? 1 : 0);
        if (text_starts_with(line, "Possible") || text_starts_with(line, "LINE "))
            break;
        line = text_trim(line);
        if (!line.size || text_starts_with(line, "Original Line:"))
            continue;
        line = text_cut(line, MAX_QUOTED_LINE_BYTES);
        buf_add_text(out, out->size ? "; " : "");
        size_t path_at = text_find(line, INPUT_PATH, 0);
        if (path_at != TEXT_NOT_FOUND) {
            buf_printf(out, "%.*sinput", (int)path_at, line.data);
            line = span_slice(line, path_at + strlen(INPUT_PATH), line.size);
        }
        buf_add_span(out, line);
    }
}

/* Waits for the child. Its failure replaces what `err` held, which was then only a symptom,
 * unless `stopped` says that we ended it. */
static bool finish(struct child *child, const char *name, bool stopped, struct error *err)
{
    int status = -1;
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    char complaint[MAX_COMPLAINT_BYTES] = {0};
    bool complained = pread(child->complaints, complaint, sizeof complaint - 1, 0) > 0;
    close(child->complaints);
    if (status == 0 || stopped)
        return !stopped;
    if (!complained)
        return error_fail(err, "duckdb died while reading %s; check that memory suffices", name);
    struct buf cause = {0};
    summarise(&cause, complaint);
    error_set(err, ERROR_INVALID, "cannot read %s: %s", name, buf_text(&cause));
    buf_free(&cause);
    return false;
}

bool duckdb_copy(FILE *input, const char *name, const char *query, FILE *output, struct error *err)
{
    struct child child;
    return start(&child, input, name, query, fileno(output), err) &&
           finish(&child, name, false, err);
}

bool duckdb_read(FILE *input, const char *query, struct row_sink *sink)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_fail(sink->err, "cannot start duckdb for %s: %s", sink->file, strerror(errno));
    FILE *result = mem_check(fdopen(ends[0], "r"));
    struct child child;
    bool ok = start(&child, input, sink->file, query, ends[1], sink->err);
    close(ends[1]);
    if (ok) {
        ok = json_rows_read(result, JSON_FROM_TABLE, sink);
        bool stopped = !ok && !feof(result);
        if (stopped)
            kill(child.pid, SIGKILL);
        ok = finish(&child, sink->file, stopped, sink->err) && ok;
    }
    fclose(result);
    return ok;
}
