/* Logs and the progress line, both on standard error. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum log_level { LOG_INFO, LOG_WARNING, LOG_ERROR };

/* `name` begins every line and must outlive the logging. */
void log_set_name(const char *name);

/* Drops lines below `level`. */
void log_set_level(enum log_level level);

/* One JSON object a line, with `time`, `level`, `name` and `message`. */
void log_set_json(bool json);

/* One line. Control characters are blanked, so outside text cannot forge lines or escapes. */
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)

/* Logs `err` and returns its exit status. */
int log_failure(const struct error *err);

/* On a terminal, redraws one line in place. Elsewhere, logs a plain line every few seconds, if it
 * has changed. Call it as often as you like. */
void log_progress(const char *format, ...) PRINTF_LIKE(1);

/* Erases the progress line, before results are printed. */
void log_progress_end(void);
