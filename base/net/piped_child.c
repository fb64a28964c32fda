#include "base/net/piped_child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/net/http.h"
#include "base/net/loop.h"

enum { READ_BYTES = 64 * 1024 };

struct writing {
    uv_write_t request;
    struct buf line;
};

static void on_written(uv_write_t *request, __attribute__((unused)) int status)
{
    buf_free(&((struct writing *)request)->line);
    free(request);
}

void piped_child_write_take(struct piped_child *c, struct buf line)
{
    struct writing *w = mem_new(1, sizeof *w);
    buf_add_text(&line, "\n");
    w->line = line;
    c->written_bytes += line.size;
    uv_buf_t bytes = {line.data, line.size};
    if (uv_write(&w->request, (uv_stream_t *)c->input, &bytes, 1, on_written) != 0)
        on_written(&w->request, 0);
}

uint64_t piped_child_read_bytes(const struct piped_child *c)
{
    int fd = -1, in_pipe = 0;
    uv_fileno((uv_handle_t *)c->input, &fd);
    ioctl(fd, FIONREAD, &in_pipe);
    return c->written_bytes - (uint64_t)in_pipe -
           uv_stream_get_write_queue_size((uv_stream_t *)c->input);
}

static void make_room(uv_handle_t *pipe, __attribute__((unused)) size_t suggested, uv_buf_t *out)
{
    struct piped_child *c = pipe->data;
    *out = (uv_buf_t){buf_reserve(&c->received, READ_BYTES + HTTP_BODY_PADDING), READ_BYTES};
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *fresh)
{
    struct piped_child *c = pipe->data;
    struct buf *all = &c->received;
    bool goes_on = size >= 0;
    if (size > 0) {
        char *start = all->data, *end = fresh->base + size;
        for (char *at = fresh->base; (at = memchr(at, '\n', (size_t)(end - at))); start = ++at)
            goes_on &= c->on_line(c->arg, (struct span){start, (size_t)(at - start)});
        all->size = (size_t)(end - start);
        if (start != all->data)
            memmove(all->data, start, all->size);
    }
    bool is_too_long = all->size > (size_t)PIPED_CHILD_MAX_LINE_MIB << 20;
    if (is_too_long || !goes_on)
        c->on_end(c->arg, is_too_long);
}

static uv_pipe_t *open_pipe(struct piped_child *c, int fd)
{
    uv_pipe_t *pipe = mem_new(1, sizeof *pipe);
    uv_pipe_init(uv_default_loop(), pipe, 0);
    uv_pipe_open(pipe, fd);
    pipe->data = c;
    return pipe;
}

bool piped_child_start(struct piped_child *c, const char *const *argv, const char *folder,
                       struct error *err)
{
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        return error_fail(err, "cannot start it: %s", strerror(errno));
    if (pipe2(output, O_CLOEXEC) != 0) {
        close(input[0]);
        close(input[1]);
        return error_fail(err, "cannot start it: %s", strerror(errno));
    }
    pid_t pid =
        child_start(argv[0], argv, &(struct child_setting){input[0], output[1], folder}, err);
    close(input[0]);
    close(output[1]);
    c->pid = pid > 0 ? pid : 0;
    c->input = open_pipe(c, input[1]);
    c->output = open_pipe(c, output[0]);
    uv_read_start((uv_stream_t *)c->output, make_room, on_read);
    return pid > 0;
}

void piped_child_check(const struct piped_child *c)
{
    if (c->pid && child_has_ended(c->pid))
        kill(-c->pid, SIGKILL);
}

/* Returns the process, which is then the caller's to end, or 0. */
static pid_t let_go(struct piped_child *c)
{
    if (c->input) {
        loop_close_and_free(c->input);
        loop_close_and_free(c->output);
    }
    buf_free(&c->received);
    c->input = c->output = NULL;
    pid_t pid = c->pid;
    c->pid = 0;
    return pid;
}

int piped_child_kill(struct piped_child *c)
{
    pid_t pid = let_go(c);
    if (!pid)
        return 0;
    kill(pid, SIGKILL);
    int status = child_wait(pid, 0);
    child_end_group(pid);
    return status;
}

void piped_child_dismiss(struct piped_child *c, uint64_t patience_ms)
{
    pid_t pid = let_go(c);
    if (pid)
        child_dismiss(&c->leaving, pid, patience_ms);
}
