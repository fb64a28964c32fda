#include "base/net/redis_cluster.h"

#include "base/log.h"
#include "base/net/loop.h"

enum { REST_MS = 500, WARNING_MS = 60000 };

struct peer {
    struct list node;
    struct redis_link link;
    char *address;
    struct redis_cluster *cluster;
    uint64_t next_warning_ms;
};

static void free_peer(struct peer *peer)
{
    redis_link_free(&peer->link);
    free(peer->address);
    free(peer);
}

static bool is_primary(const struct redis_slots *slots, const char *address)
{
    for (size_t i = 0; i < slots->primary_count; i++)
        if (strcmp(slots->nodes[i], address) == 0)
            return true;
    return false;
}

static void on_map(void *arg, const redisReply *reply)
{
    struct redis_cluster *c = arg;
    c->is_renewing = false;
    if (!resp_count(reply))
        return;
    redis_slots_read(&c->slots, reply, c->home->address);
    list_foreach (node, &c->peers) {
        struct peer *peer = CONTAINER_OF(node, struct peer, node);
        if (is_primary(&c->slots, peer->address))
            continue;
        list_remove(node);
        peer->next_warning_ms = UINT64_MAX;
        if (peer->link.is_open)
            redis_link_close(&peer->link, "it is no longer a primary");
        free_peer(peer);
    }
}

void redis_cluster_renew(struct redis_cluster *c)
{
    if (c->is_renewing)
        return;
    c->is_renewing = true;
    c->renewed_ms = clock_ms();
    redis_link_send(c->home, RESP("CLUSTER", "SLOTS"), on_map, c, 0);
}

static void on_peer_closed(void *arg, const char *why)
{
    (void)why;
    struct peer *peer = arg;
    if (!peer->cluster->home->is_ready)
        return;
    redis_cluster_renew(peer->cluster);
    if (!peer->link.is_unsettled && clock_ms() >= peer->next_warning_ms) {
        peer->next_warning_ms = clock_ms() + WARNING_MS;
        log_warning("%s", peer->link.problem.text);
    }
}

struct redis_link *redis_cluster_link(struct redis_cluster *c, const char *key)
{
    const char *owner = redis_slots_owner(&c->slots, key);
    const char *address = owner ? owner : c->home->address;
    list_foreach (node, &c->peers)
        if (strcmp(CONTAINER_OF(node, struct peer, node)->address, address) == 0)
            return &CONTAINER_OF(node, struct peer, node)->link;
    struct peer *peer = mem_new(1, sizeof *peer);
    peer->address = mem_strdup(address);
    redis_link_init(&peer->link, c->home->url, on_peer_closed, peer);
    peer->cluster = c;
    list_append(&c->peers, &peer->node);
    return &peer->link;
}

static void on_greeted(void *link, const redisReply *pong)
{
    if (pong)
        redis_link_set_ready(link);
}

void redis_cluster_open(struct redis_cluster *c, struct redis_link *link)
{
    if (link->is_open)
        return;
    redis_link_open(link, CONTAINER_OF(link, struct peer, link)->address);
    link->confirmation = c->confirmation;
    redis_link_log_in(link);
    redis_link_send(link, RESP("PING"), on_greeted, link, 0);
}

uint64_t redis_cluster_backlog(struct redis_cluster *c, struct redis_link *link)
{
    bool is_doubtful = !link->is_ready || link->silent_s;
    if (!link->is_open && (link->is_unsettled || clock_ms() - link->closed_ms > REST_MS))
        redis_cluster_open(c, link);
    /* A primary that has frozen closes nothing, and may have been replaced. */
    if (is_doubtful && c->home->is_ready && clock_ms() - c->renewed_ms > REST_MS)
        redis_cluster_renew(c);
    return link->is_ready ? redis_link_backlog(link) : UINT64_MAX;
}

struct redis_cluster *redis_cluster_new(struct redis_link *home)
{
    struct redis_cluster *c = mem_new(1, sizeof *c);
    c->home = home;
    list_init(&c->peers);
    return c;
}

void redis_cluster_free(struct redis_cluster *c)
{
    if (!c)
        return;
    list_foreach (node, &c->peers)
        free_peer(CONTAINER_OF(node, struct peer, node));
    redis_slots_clear(&c->slots);
    free(c);
}
