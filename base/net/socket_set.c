#include "base/net/socket_set.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/log.h"
#include "base/net/loop.h"

/* With more, results pile up between the turns that Redis gets. */
enum { EVENTS_PER_TURN = 32 };

struct socket_state {
    void *owner;        /* NULL while libcurl is not waiting on it. */
    uint32_t events;    /* What the kernel has been asked for. */
    bool is_connection; /* Others, such as a resolver's, are closed without our knowing. */
};

struct socket_set {
    uv_poll_t watcher; /* First, for loop_close_and_free. */
    int epoll;
    struct buf states; /* By descriptor. */
    void (*on_ready)(void *owner, curl_socket_t fd, int flags);
};

/* Valid until the next call. */
static struct socket_state *state_of(struct socket_set *set, curl_socket_t fd)
{
    size_t needed = ((size_t)fd + 1) * sizeof(struct socket_state);
    if (needed > set->states.size) {
        size_t added = needed - set->states.size;
        memset(buf_extend(&set->states, added), 0, added);
    }
    return (struct socket_state *)set->states.data + fd;
}

static void ask_kernel(struct socket_set *set, curl_socket_t fd, uint32_t events)
{
    struct socket_state *state = state_of(set, fd);
    if (events == state->events)
        return;
    int operation = state->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    /* Should the kernel refuse, the transfer ends at its timeout. */
    epoll_ctl(set->epoll, events ? operation : EPOLL_CTL_DEL, fd,
              &(struct epoll_event){.events = events, .data.fd = fd});
    state->events = events;
}

void socket_set_watch(struct socket_set *set, curl_socket_t fd, int what, void *owner)
{
    struct socket_state *state = state_of(set, fd);
    state->owner = what == CURL_POLL_REMOVE ? NULL : owner;
    if (state->owner)
        ask_kernel(set, fd,
                   (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0));
    else if (!state->is_connection)
        ask_kernel(set, fd, 0);
}

static int on_open(void *set, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    state_of(set, fd)->is_connection = true;
    return CURL_SOCKOPT_OK;
}

static int on_close(void *set, curl_socket_t fd)
{
    ask_kernel(set, fd, 0);
    *state_of(set, fd) = (struct socket_state){0};
    return close(fd);
}

void socket_set_adopt(struct socket_set *set, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_open);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, set);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, set);
}

static void on_events(uv_poll_t *watcher, int status, int events)
{
    (void)status, (void)events;
    struct socket_set *set = (struct socket_set *)watcher;
    struct epoll_event ready[EVENTS_PER_TURN];
    int count = epoll_wait(set->epoll, ready, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        /* On an error let libcurl try the socket, so that it learns the real cause. */
        int flags = (ready[i].events & (EPOLLIN | EPOLLERR | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                    (ready[i].events & (EPOLLOUT | EPOLLERR | EPOLLHUP) ? CURL_CSELECT_OUT : 0);
        curl_socket_t fd = ready[i].data.fd;
        void *owner = state_of(set, fd)->owner;
        if (owner)
            set->on_ready(owner, fd, flags);
        else
            ask_kernel(set, fd, 0);
    }
}

struct socket_set *socket_set_new(void (*on_ready)(void *owner, curl_socket_t fd, int flags))
{
    struct socket_set *set = mem_new(1, sizeof *set);
    set->on_ready = on_ready;
    set->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (uv_poll_init(uv_default_loop(), &set->watcher, set->epoll) != 0) {
        log_error("there is no file descriptor left for HTTP; raise `ulimit -n`");
        exit(ERROR_FAILED);
    }
    uv_poll_start(&set->watcher, UV_READABLE, on_events);
    return set;
}

void socket_set_free(struct socket_set *set)
{
    int epoll = set->epoll;
    buf_free(&set->states);
    loop_close_and_free(set);
    close(epoll);
}
