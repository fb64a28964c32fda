#include "tests/unit/test.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/net/loop.h"
#include "base/net/socket_set.h"

static void count_event(void *events, curl_socket_t fd, int flags)
{
    (void)fd;
    assert_int_equal(flags, CURL_CSELECT_IN);
    ++*(int *)events;
}

static void open_with_news(int pair[2])
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    assert_int_equal(write(pair[1], "!", 1), 1);
}

/* As a resolver's socket is: libcurl closes it without a callback. */
TEST(a_descriptor_that_is_reused_unseen_is_watched_again)
{
    struct socket_set *set = socket_set_new(count_event);
    int events = 0, first_fd = -1;
    for (int use = 1; use <= 2; use++) {
        int pair[2];
        open_with_news(pair);
        assert_true(first_fd < 0 || first_fd == pair[0]);
        first_fd = pair[0];
        socket_set_watch(set, pair[0], CURL_POLL_IN, &events);
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        assert_int_equal(events, use);
        socket_set_watch(set, pair[0], CURL_POLL_REMOVE, &events);
        close(pair[0]);
        close(pair[1]);
    }
    socket_set_free(set);
    loop_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_that_is_reused_unseen_is_watched_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
