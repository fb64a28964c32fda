#include "worker/engine/naming.h"

#include "base/log.h"

enum { MAX_MISSES = 2 };

enum naming_state {
    NAMES_UNTRIED,
    NAMES_PLAIN, /* It is no SGLang. */
    NAMES_WITH_BASE,
    NAMES_TRUSTED, /* It answers like SGLang, but takes only the bare name. */
};

struct replica_naming {
    enum naming_state state;
    char *full_name;
    bool has_refused_full_name;
    unsigned misses; /* Times in a row that it knew no model of the full name. */
};

static struct replica_naming *replica_of(const struct naming *n, const struct upstream *u)
{
    return &n->each[u - n->pool->upstreams];
}

void naming_init(struct naming *n, const struct pool *pool)
{
    *n = (struct naming){
        .model = "", .pool = pool, .each = mem_new(pool->capacity + 1, sizeof *n->each)};
}

void naming_free(struct naming *n)
{
    for (size_t i = 0; i < n->pool->count; i++)
        free(n->each[i].full_name);
    free(n->each);
}

void naming_forget(struct naming *n, const struct upstream *u)
{
    free(replica_of(n, u)->full_name);
    *replica_of(n, u) = (struct replica_naming){0};
}

static void withdraw_trust(struct replica_naming *replica)
{
    if (replica->state == NAMES_TRUSTED)
        replica->state = NAMES_WITH_BASE;
    if (replica->misses == MAX_MISSES)
        replica->misses--;
}

void naming_note_outage(struct naming *n, const struct upstream *u)
{
    struct replica_naming *replica = replica_of(n, u);
    withdraw_trust(replica);
    if (replica->state == NAMES_PLAIN)
        replica->state = NAMES_UNTRIED;
    replica->misses = 0;
}

void naming_note_renaming(struct naming *n)
{
    pool_foreach (u, n->pool)
        withdraw_trust(replica_of(n, u));
}

static bool may_be_adapter(const struct naming *n)
{
    return n->base_model && strcmp(n->model, n->base_model) != 0 && !strchr(n->model, ':');
}

void naming_fit_closing(struct naming *n, const struct upstream *u, struct request_closing *closing)
{
    struct replica_naming *replica = replica_of(n, u);
    closing->model = n->model;
    if (replica->state != NAMES_WITH_BASE || !may_be_adapter(n))
        return;
    free(replica->full_name);
    closing->names_base_too = true;
    closing->model = replica->full_name =
        mem_printf("%.*s:%s", (int)strcspn(n->base_model, ":"), n->base_model, n->model);
}

bool naming_is_bare(const struct naming *n, const struct upstream *u)
{
    return replica_of(n, u)->state != NAMES_WITH_BASE && may_be_adapter(n);
}

/* A peer that has yet to be asked may still show that the name is an adapter's. */
static bool needs_adapters(const struct naming *n, const struct upstream *u)
{
    pool_foreach (peer, n->pool)
        if (peer != u && upstream_is_well(peer) && replica_of(n, peer)->state != NAMES_PLAIN &&
            !replica_of(n, peer)->has_refused_full_name)
            return true;
    return n->has_shown_adapters;
}

static bool is_trusted(const struct naming *n, const struct upstream *u)
{
    return replica_of(n, u)->state == NAMES_TRUSTED && !needs_adapters(n, u);
}

bool naming_is_bare_proven(const struct naming *n, const struct upstream *u)
{
    return replica_of(n, u)->state == NAMES_PLAIN || is_trusted(n, u);
}

bool naming_accept_bare(struct naming *n, const struct upstream *u, bool is_sglangs)
{
    struct replica_naming *replica = replica_of(n, u);
    if (!is_sglangs) {
        replica->state = NAMES_PLAIN;
        replica->misses = 0;
        return true;
    }
    if (!is_trusted(n, u)) {
        replica->state = NAMES_WITH_BASE;
        return false;
    }
    if (!n->has_warned)
        log_warning("%s serves no adapter \"%s\", so its replies to that name may be the base "
                    "model's; if it is a LoRA adapter, start SGLang with --enable-lora",
                    u->url, n->model);
    n->has_warned = true;
    return true;
}

void naming_note_adapter(struct naming *n, const struct upstream *u)
{
    n->has_shown_adapters = true;
    replica_of(n, u)->misses = 0;
}

/* One miss may be a balancer's, while SGLang restarts. So the bare name is trusted only after a
 * second, which follows an answer to it. */
enum fault naming_judge_refusal(struct naming *n, const struct upstream *u, enum fault fault,
                                const char *message)
{
    struct replica_naming *replica = replica_of(n, u);
    bool speaks_of_adapters = strstr(message, "LoRA adapter");
    bool is_miss =
        !speaks_of_adapters && (fault == FAULT_NOT_FOUND ||
                                (fault == FAULT_REJECTED && strstr(message, replica->full_name)));
    if (speaks_of_adapters && fault == FAULT_NOT_FOUND)
        naming_note_adapter(n, u);
    if (!is_miss && fault != FAULT_NO_ADAPTERS)
        return fault;
    replica->has_refused_full_name = true;
    if (replica->state != NAMES_WITH_BASE)
        return FAULT_OUTDATED;
    if (!needs_adapters(n, u) && (fault == FAULT_NO_ADAPTERS || replica->misses)) {
        replica->state = NAMES_TRUSTED;
    } else if (fault != FAULT_NO_ADAPTERS && replica->misses < MAX_MISSES) {
        replica->state = NAMES_UNTRIED;
        replica->misses++;
    } else {
        return FAULT_NOT_FOUND;
    }
    return FAULT_OUTDATED;
}
