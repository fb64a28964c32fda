#include "cli/supervise/private_redis.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/net/child.h"
#include "base/net/loop.h"
#include "base/net/redis.h"
#include "base/program.h"
#include "base/text.h"

/* Both cover the loading or saving of a large run. */
enum { START_LIMIT_MS = 600000, STOP_LIMIT_MS = 60000, MAX_URL_BYTES = 256 };

/* Returns whether the lock is ours. The server inherits it, so it lasts as long as that does. */
static bool take_lock(struct private_redis *r)
{
    char *path = mem_printf("%s/redis.lock", r->folder);
    r->lock = open(path, O_RDWR | O_CREAT, 0600);
    free(path);
    return r->lock >= 0 && flock(r->lock, LOCK_EX | LOCK_NB) == 0;
}

static bool pick_port(struct private_redis *r, unsigned wanted, struct error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)wanted),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
    bool ok = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
              bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0;
    if (!ok)
        error_set(err, ERROR_FAILED, "Redis cannot have port %u: %s; choose another --redis-port",
                  wanted, strerror(errno));
    if (fd >= 0)
        close(fd);
    r->port = ntohs(address.sin_port);
    return ok;
}

static bool launch(struct private_redis *r, struct error *err)
{
    char *program = program_find("valkey-server", ROLLQ_BUILD_REDIS);
    program = program ? program : program_find("redis-server", "");
    if (!program)
        return error_fail(err,
                          "neither valkey-server nor redis-server is on PATH; install one "
                          "(`apt install redis-server`), or name a running Redis with --redis");
    char *port = mem_printf("%u", r->port);
    const char *argv[] = {program,  "--bind",       "127.0.0.1", "--port",
                          port,     "--dir",        r->folder,   "--save",
                          "",       "--appendonly", "yes",       "--appendfsync",
                          "always", "--logfile",    "redis.log", NULL};
    fcntl(r->lock, F_SETFD, 0);
    pid_t pid = child_start(program, argv, NULL, err);
    r->pid = pid > 0 ? pid : 0;
    fcntl(r->lock, F_SETFD, FD_CLOEXEC);
    free(port);
    free(program);
    return pid > 0;
}

static bool await_answer(struct private_redis *r, struct error *err)
{
    uint64_t deadline_ms = clock_ms() + START_LIMIT_MS;
    struct redis *client = redis_new(r->url, NULL, NULL, err);
    struct error why;
    int status;
    while (r->pid && !redis_wait_ready(client, &why) && clock_ms() < deadline_ms)
        if (child_ended(r->pid, &status))
            r->pid = 0;
    bool ready = redis_ready(client);
    redis_free(client);
    return ready || error_fail(err, "Redis did not start; see %s/redis.log", r->folder);
}

static char *url_path(const struct private_redis *r)
{
    return mem_printf("%s/redis.url", r->folder);
}

static bool start_locked(struct private_redis *r, unsigned port, struct error *err)
{
    if (!pick_port(r, port, err))
        return false;
    r->url = mem_printf("redis://127.0.0.1:%u", r->port);
    char *path = url_path(r), *line = mem_printf("%s\n", r->url);
    bool ok = launch(r, err) && await_answer(r, err) && file_write(path, span_of(line), 0644, err);
    free(line);
    free(path);
    return ok;
}

bool private_redis_start(struct private_redis *r, const char *run, unsigned port, struct error *err)
{
    r->folder = mem_printf("outputs/%s", run);
    if (!file_make_folders(r->folder, err))
        return false;
    if (take_lock(r))
        return start_locked(r, port, err);
    if (errno != EWOULDBLOCK)
        return error_fail(err, "cannot use %s: %s", r->folder, strerror(errno));
    return error_fail(err, "%s is in use by another rollq; stop that, or choose another --name",
                      r->folder);
}

bool private_redis_restart(struct private_redis *r, struct error *err)
{
    return launch(r, err);
}

static bool has_file(const char *run, const char *name)
{
    char *path = mem_printf("outputs/%s/%s", run, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

bool private_redis_exists(const char *run)
{
    return has_file(run, "redis.lock");
}

bool private_redis_was_stopped(const char *run)
{
    return !has_file(run, "redis.url");
}

bool private_redis_visit(struct private_redis *r, const char *run, struct error *err)
{
    r->folder = mem_printf("outputs/%s", run);
    if (take_lock(r))
        return start_locked(r, 0, err);
    char *path = url_path(r);
    struct buf text = {0};
    bool ok = file_read(path, MAX_URL_BYTES, &text, err) ||
              error_fail(err, "the Redis in %s is starting or stopping; try again", r->folder);
    r->url = span_dup(text_trim(buf_span(&text)));
    buf_free(&text);
    free(path);
    return ok;
}

void private_redis_close(struct private_redis *r)
{
    if (r->pid) {
        char *path = url_path(r);
        unlink(path);
        free(path);
        kill(r->pid, SIGTERM);
        child_wait(r->pid, STOP_LIMIT_MS);
    }
    if (r->lock > 0)
        close(r->lock);
    free(r->url);
    free(r->folder);
    *r = (struct private_redis){0};
}
