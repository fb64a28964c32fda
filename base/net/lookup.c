#include "base/net/lookup.h"

#include <errno.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/net/loop.h"

struct lookup {
    uv_getaddrinfo_t request;
    lookup_done_fn on_done; /* NULL once it is cancelled. */
    void *arg;
};

static bool is_among(const char *address, char *const *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(address, addresses[i]) == 0)
            return true;
    return false;
}

static void on_resolved(uv_getaddrinfo_t *request, int status, struct addrinfo *found)
{
    struct lookup *lookup = (struct lookup *)request;
    int family = AF_INET6;
    for (const struct addrinfo *a = found; a; a = a->ai_next)
        family = a->ai_family == AF_INET ? AF_INET : family;
    char **addresses = NULL;
    size_t count = 0, capacity = 0;
    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        char text[INET6_ADDRSTRLEN];
        if (a->ai_family != family || uv_ip_name(a->ai_addr, text, sizeof text) != 0 ||
            is_among(text, addresses, count))
            continue;
        addresses = mem_grow((void *)addresses, count, &capacity, sizeof *addresses);
        addresses[count++] = mem_strdup(text);
    }
    if (lookup->on_done)
        lookup->on_done(lookup->arg, (const char *const *)addresses, count,
                        count ? NULL : uv_strerror(status ? status : UV_EAI_NODATA));
    while (count)
        free(addresses[--count]);
    free((void *)addresses);
    uv_freeaddrinfo(found);
    free(lookup);
}

struct lookup *lookup_start(const char *host, lookup_done_fn on_done, void *arg)
{
    struct lookup *lookup = mem_new(1, sizeof *lookup);
    *lookup = (struct lookup){.on_done = on_done, .arg = arg};
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    if (uv_getaddrinfo(uv_default_loop(), &lookup->request, on_resolved, host, NULL, &hints) == 0)
        return lookup;
    free(lookup);
    return NULL;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    lookup->on_done = NULL;
    uv_cancel((uv_req_t *)&lookup->request);
}

bool lookup_has_ipv6(void)
{
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno != EAFNOSUPPORT;
    close(fd);
    return true;
}
