/* What --http serves in every process: /metrics, /healthz and /readyz. It is read-only.
 *
 * On loopback it refuses requests that name another host, so that a web page cannot read it by
 * pointing a domain of its own at this machine. */
#pragma once

#include "base/net/httpd.h"

struct exporter_source {
    void (*write_metrics)(void *arg, struct buf *out);
    const char *(*unreadiness)(void *arg); /* Why the process is not ready, or NULL. */
    /* Gets every other path, and returns whether it will answer. May be NULL. */
    bool (*serve)(void *arg, struct httpd_request *request);
    void *arg;
};

struct exporter;

/* Until it has a source, the process is healthy but not ready. */
struct exporter *exporter_open(const char *address, struct error *err);
void exporter_free(struct exporter *e);

/* Copies `source`, which is NULL to have none again. */
void exporter_set_source(struct exporter *e, const struct exporter_source *source);

const char *exporter_url(const struct exporter *e);
bool exporter_is_local(const struct exporter *e);
