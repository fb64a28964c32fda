#include "base/log.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#include "base/json.h"
#include "base/text.h"

enum { MAX_LINE_BYTES = 2048, REDRAW_MS = 100, PLAIN_PROGRESS_MS = 5000 };

static const char ERASE_LINE[] = "\r\033[K";
static const char *const LEVEL_NAMES[] = {"info", "warning", "error"};

static struct {
    const char *name;
    enum log_level level;
    bool json;
    bool progress_drawn;
    uint64_t next_progress_ms;
    char last_progress[MAX_LINE_BYTES];
} logger = {.name = "rollq"};

void log_set_name(const char *name)
{
    logger.name = name;
}

void log_set_level(enum log_level level)
{
    logger.level = level;
}

void log_set_json(bool json)
{
    logger.json = json;
}

static bool can_redraw(void)
{
    return !logger.json && isatty(STDERR_FILENO);
}

static void print_json(enum log_level level, const char *message)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));

    struct buf quoted = {0};
    json_write_string(&quoted, span_of(message));
    fprintf(stderr, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"name\":\"%s\",\"message\":%s}\n",
            stamp, now.tv_nsec / 1000000, LEVEL_NAMES[level], logger.name, quoted.data);
    buf_free(&quoted);
}

static void print_line(enum log_level level, const char *message)
{
    if (level < logger.level)
        return;
    if (logger.json) {
        print_json(level, message);
        return;
    }
    /* Another process on this terminal may have drawn a progress line, so always erase. */
    bool labelled = level != LOG_INFO;
    fprintf(stderr, "%s%s: %s%s%s\n", can_redraw() ? ERASE_LINE : "", logger.name,
            labelled ? LEVEL_NAMES[level] : "", labelled ? ": " : "", message);
    logger.progress_drawn = false;
}

void log_write(enum log_level level, const char *format, ...)
{
    char raw[2 * MAX_LINE_BYTES], line[MAX_LINE_BYTES];
    FORMAT_INTO(raw, format);
    text_copy_printable(line, sizeof line, span_of(raw));
    print_line(level, line);
}

int log_failure(const struct error *err)
{
    log_error("%s", err->text);
    return (int)err->kind;
}

static size_t terminal_columns(void)
{
    struct winsize window;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
}

void log_progress(const char *format, ...)
{
    uint64_t now_ms = uv_hrtime() / 1000000;
    if (now_ms < logger.next_progress_ms)
        return;
    char raw[2 * MAX_LINE_BYTES], line[MAX_LINE_BYTES];
    FORMAT_INTO(raw, format);
    text_copy_printable(line, sizeof line, span_of(raw));

    bool redraw = can_redraw();
    logger.next_progress_ms = now_ms + (redraw ? REDRAW_MS : PLAIN_PROGRESS_MS);
    if (!redraw) {
        if (strcmp(line, logger.last_progress) != 0)
            print_line(LOG_INFO, line);
        snprintf(logger.last_progress, sizeof logger.last_progress, "%s", line);
        return;
    }
    struct span shown = text_cut(span_of(line), terminal_columns() - 1);
    fprintf(stderr, "%s%.*s", ERASE_LINE, SPAN_ARGS(shown));
    logger.progress_drawn = true;
}

void log_progress_end(void)
{
    if (logger.progress_drawn)
        fputs(ERASE_LINE, stderr);
    logger.progress_drawn = false;
    logger.next_progress_ms = 0;
}
