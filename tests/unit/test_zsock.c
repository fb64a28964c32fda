#include "base/net/loop.h"
#include "base/net/zsock.h"
#include "tests/unit/scratch.h"

enum { BODY_BYTES = 64, PATIENCE_MS = 60000 };

static void count_in_order(void *arg, struct span route, struct span body)
{
    (void)route;
    size_t *received = arg;
    assert_int_equal(body.size, BODY_BYTES);
    assert_memory_equal(body.data, received, sizeof *received);
    ++*received;
}

static bool send_numbered(struct zsock *s, size_t number)
{
    char body[BODY_BYTES] = {0};
    memcpy(body, &number, sizeof number);
    return zsock_send(s, span_of(""), (struct span){body, sizeof body});
}

static void take_a_turn(uint64_t deadline_ms)
{
    assert_true(clock_ms() < deadline_ms);
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

TEST(a_full_queue_refuses_more_and_loses_nothing_that_it_took)
{
    struct error err = {0};
    size_t sent = 0, received = 0;
    struct zsock *reader = zsock_bind("ipc://queue", NULL, count_in_order, &received, &err);
    struct zsock *writer = zsock_connect("ipc://queue", NULL, count_in_order, NULL, &err);
    assert_true(reader && writer);
    uint64_t deadline_ms = clock_ms() + PATIENCE_MS;
    while (!send_numbered(writer, sent))
        take_a_turn(deadline_ms);

    /* Nothing is read while the loop stands still, but the kernel and the reader hold a little. */
    const size_t stated = 100000;
    for (sent = 1; sent < 2 * stated && send_numbered(writer, sent); sent++)
        continue;
    assert_true(sent >= stated && sent < 2 * stated);

    while (received < sent)
        take_a_turn(deadline_ms);
    while (!send_numbered(writer, sent))
        take_a_turn(deadline_ms);
    while (received <= sent)
        take_a_turn(deadline_ms);
    zsock_free(writer);
    zsock_free(reader);
    loop_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_queue_refuses_more_and_loses_nothing_that_it_took),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
