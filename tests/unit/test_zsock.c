#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <zmq.h>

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

static atomic_bool was_missed;

/* Stands in for the system's, in ZeroMQ and libuv too, to give loopback more names. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = *hints;
    numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
    if (strcmp(name, "both.test") == 0)
        name = hints->ai_family == AF_INET6 ? "::1" : "127.0.0.1";
    if (strcmp(name, "late.test") == 0) {
        /* ZeroMQ names a family, and rollq does not. */
        if (hints->ai_family == AF_UNSPEC && !atomic_exchange(&was_missed, true))
            return EAI_NONAME;
        name = "::1";
    }
    if (strcmp(name, "four.test") == 0)
        name = "127.0.0.1";
    return real(strcmp(name, "six.test") == 0 ? "::1" : name, service, &numeric, found);
}

static void assert_reaches(const char *listener, const char *host)
{
    struct error err = {0};
    size_t received = 0;
    struct zsock *reader = zsock_bind(listener, NULL, count_in_order, &received, &err);
    assert_non_null(reader);
    char *address = mem_printf("tcp://%s%s", host, strrchr(zsock_address(reader), ':'));
    struct zsock *writer = zsock_connect(address, NULL, count_in_order, NULL, &err);
    assert_non_null(writer);
    uint64_t deadline_ms = clock_ms() + PATIENCE_MS;
    while (!send_numbered(writer, 0))
        take_a_turn(deadline_ms);
    while (!received)
        take_a_turn(deadline_ms);
    free(address);
    zsock_free(writer);
    zsock_free(reader);
}

TEST(a_name_is_reached_over_ipv4_if_it_has_that_and_otherwise_over_ipv6)
{
    assert_reaches("tcp://127.0.0.1:*", "both.test");
    assert_reaches("tcp://[::]:*", "four.test");
    struct zsock *six = zsock_bind("tcp://[::1]:*", NULL, count_in_order, NULL, &(struct error){0});
    bool has_ipv6_loopback = six;
    zsock_free(six);
    if (has_ipv6_loopback) {
        assert_reaches("tcp://[::1]:*", "six.test");
        assert_reaches("tcp://[::]:*", "six.test");
        assert_reaches("tcp://[::1]:*", "late.test");
        assert_true(was_missed);
    }
    loop_finish();
}

/* The linker sends base's calls here, so that one step of setting up can be made to fail. */
enum { NO_STEP = -1, BINDING_THE_GATE = -2 };
static int failing_step = NO_STEP;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(zmq_setsockopt) __real_zmq_setsockopt, __wrap_zmq_setsockopt;
__typeof__(zmq_bind) __real_zmq_bind, __wrap_zmq_bind;

int __wrap_zmq_setsockopt(void *socket, int option, const void *value, size_t size)
{
    errno = EINVAL;
    return option == failing_step ? -1 : __real_zmq_setsockopt(socket, option, value, size);
}

int __wrap_zmq_bind(void *socket, const char *address)
{
    errno = EINVAL;
    bool fails = failing_step == BINDING_THE_GATE && strstr(address, "zap");
    return fails ? -1 : __real_zmq_bind(socket, address);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void assert_each_step_is_needed(__typeof__(zsock_bind) *open_socket, const int *steps)
{
    static const struct curve_keys KEYS = {.peer_count = 1};
    struct error err = {0};
    for (; (failing_step = *steps) != NO_STEP; steps++) {
        assert_null(open_socket("ipc://secured", &KEYS, count_in_order, NULL, &err));
        assert_contains(err.text, "cannot secure ipc://secured");
    }
    struct zsock *s = open_socket("ipc://secured", &KEYS, count_in_order, NULL, &err);
    assert_non_null(s);
    zsock_free(s);
    loop_finish();
}

TEST(a_listener_that_cannot_be_secured_does_not_start)
{
    assert_each_step_is_needed(
        zsock_bind, (int[]){BINDING_THE_GATE, ZMQ_CURVE_SERVER, ZMQ_CURVE_SECRETKEY, NO_STEP});
}

TEST(a_connection_that_cannot_be_secured_is_not_made)
{
    assert_each_step_is_needed(zsock_connect, (int[]){ZMQ_CURVE_SERVERKEY, ZMQ_CURVE_PUBLICKEY,
                                                      ZMQ_CURVE_SECRETKEY, NO_STEP});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_queue_refuses_more_and_loses_nothing_that_it_took),
        cmocka_unit_test(a_name_is_reached_over_ipv4_if_it_has_that_and_otherwise_over_ipv6),
        cmocka_unit_test(a_listener_that_cannot_be_secured_does_not_start),
        cmocka_unit_test(a_connection_that_cannot_be_secured_is_not_made),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
