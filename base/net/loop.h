/* Conveniences on libuv. Each process runs one loop, uv_default_loop().
 *
 * The handles here live on the heap and free themselves once libuv has closed them, so their
 * owner may be freed right after the _free call, even from inside a callback. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

typedef void (*loop_fn)(void *arg);

/* Monotonic. */
uint64_t clock_ms(void);

struct timer;

struct timer *timer_new(loop_fn on_fire, void *arg);

/* Replaces any earlier start. A `repeat_ms` of 0 fires once. */
void timer_start(struct timer *t, uint64_t after_ms, uint64_t repeat_ms);
void timer_stop(struct timer *t);
void timer_free(struct timer *t);

/* Calls back on SIGINT and SIGTERM. Does not keep the loop alive. */
struct stop_signals;

struct stop_signals *stop_signals_new(void (*on_signal)(void *arg, int signal), void *arg);
void stop_signals_free(struct stop_signals *s);

/* Closes a handle that is the first member of a heap block, and then frees the block. */
void loop_close_and_free(void *handle);

/* Runs the loop until `*done`. Not for use inside a callback. */
void loop_run_until(const bool *done);

/* Waits for an event, so something must be due. */
void loop_run_once(void);

/* Lets closing handles finish. Every handle must have been closed. */
void loop_finish(void);

/* Raises the limit on open files as far as allowed, and returns it. */
uint64_t loop_raise_file_limit(void);

/* Whether not even one more descriptor can be had. */
bool loop_is_out_of_files(void);
