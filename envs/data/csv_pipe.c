#include "envs/data/csv_pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

#include "envs/data/csv_cursor.h"

struct copy {
    FILE *in, *out;
    struct csv_cursor cursor;
    int failure; /* An errno value. */
};

static void copy_rows(void *arg)
{
    struct copy *c = arg;
    /* Signals are the main thread's, and a reader that stops early must not raise SIGPIPE. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    size_t indent = 0; /* Spaces held back until the row shows that it has more. */
    bool blank = true;
    for (int byte, last = 0; !ferror_unlocked(c->out) && (byte = getc_unlocked(c->in)) != EOF;
         last = byte) {
        if (csv_cursor_step(&c->cursor, (char)byte) == CSV_ROW_END) {
            if (byte != '\n' || last != '\r')
                putc_unlocked('\n', c->out);
            blank = true;
            indent = 0;
        } else if (blank && byte == ' ') {
            indent++;
        } else {
            for (blank = false; indent; indent--)
                putc_unlocked(' ', c->out);
            putc_unlocked(byte, c->out);
        }
    }
    c->failure = ferror(c->in) ? errno : 0;
    fclose(c->out);
}

bool csv_pipe_read(FILE *in, char separator, const char *query, struct row_sink *sink)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_fail(sink->err, "cannot read %s: %s", sink->file, strerror(errno));
    FILE *rows = mem_check(fdopen(ends[0], "r"));
    struct copy copy = {in, mem_check(fdopen(ends[1], "w")), {.separator = separator}, 0};
    uv_thread_t thread;
    int refusal = uv_thread_create(&thread, copy_rows, &copy);
    bool ok = !refusal && duckdb_read(rows, query, sink);
    fclose(rows);
    if (refusal)
        fclose(copy.out);
    else
        uv_thread_join(&thread);
    int failure = refusal ? -refusal : copy.failure;
    return failure ? error_fail(sink->err, "cannot read %s: %s", sink->file, strerror(failure))
                   : ok;
}
