#include "broker/balance/balancer.h"

#include <math.h>

#include "base/net/url.h"

/* A busy server may be slow with its metrics, and its last limit is then the best guess. */
enum { TOLERATED_MISSES = 10 };

#define balancer_foreach(r, b)                                                                     \
    for (struct replica * (r) = (b)->replicas; (r) < (b)->replicas + (b)->count; (r)++)            \
        if ((r)->url)

static size_t number_of(const struct balancer *b, const struct replica *r)
{
    return (size_t)(r - b->replicas) + 1;
}

/* A number is used again only when no group has a berth there. */
static bool add(struct balancer *b, const char *url, const char *address)
{
    struct replica *r = b->replicas;
    while (r < b->replicas + b->count && (r->url || r->traffic.placed))
        r++;
    if (r == b->replicas + WIRE_MAX_REPLICAS)
        return false;
    *r = (struct replica){.url = mem_strdup(url),
                          .address = address ? mem_strdup(address) : NULL,
                          .serial = ++b->changes,
                          .by_load = load_limit_start(),
                          .by_time.rollouts = FIRST_LIMIT,
                          .by_refusals.rollouts = INFINITY};
    b->count += r == b->replicas + b->count;
    b->present++;
    return true;
}

static void drop(struct balancer *b, struct replica *r)
{
    free(r->url);
    free(r->address);
    r->url = r->address = NULL;
    b->present--;
    b->changes++;
}

void balancer_init(struct balancer *b, const json_t *base_urls)
{
    *b = (struct balancer){.replicas = mem_new(WIRE_MAX_REPLICAS, sizeof *b->replicas)};
    for (size_t i = 0; i < json_array_size(base_urls); i++)
        add(b, json_string_value(json_array_get(base_urls, i)), NULL);
}

void balancer_free(struct balancer *b)
{
    balancer_foreach (r, b)
        drop(b, r);
    free(b->replicas);
}

void balancer_write_list(const struct balancer *b, struct buf *out)
{
    json_t *list = json_array();
    for (const struct replica *r = b->replicas; r < b->replicas + b->count; r++)
        json_array_append_new(list, r->url ? json_pack("[ss?]", r->url, r->address) : json_null());
    json_write(out, list);
    json_decref(list);
}

char *balancer_name(const struct replica *r)
{
    char *name = r->address ? url_with_host(r->url, r->address) : mem_strdup(r->url);
    /* A query may hold a key. */
    name[strcspn(name, "?")] = 0;
    return name;
}

struct replica *balancer_find(const struct balancer *b, uint64_t number)
{
    return number && number <= b->count && b->replicas[number - 1].url ? &b->replicas[number - 1]
                                                                       : NULL;
}

size_t balancer_set_addresses(struct balancer *b, const char *url, const char *const *addresses,
                              size_t count)
{
    bool *is_known = mem_new(count, sizeof *is_known);
    balancer_foreach (r, b) {
        if (strcmp(r->url, url) != 0)
            continue;
        size_t at = 0;
        while (at < count && !(r->address && strcmp(r->address, addresses[at]) == 0))
            at++;
        if (at < count)
            is_known[at] = true;
        else
            drop(b, r);
    }
    size_t left_out = 0;
    for (size_t i = 0; i < count; i++)
        left_out += !is_known[i] && !add(b, url, addresses[i]);
    free(is_known);
    return left_out;
}

void balancer_share_credit(struct balancer *b, int64_t rollouts)
{
    double part = ceil((double)rollouts / (double)b->present);
    balancer_foreach (r, b)
        if (r->basis == BASIS_REPLIES && !r->has_had_load && !r->by_time.has_backed_off)
            r->by_time.rollouts = fmax(r->by_time.rollouts, part);
}

static void end_second(struct replica *r)
{
    if (r->basis == BASIS_REPLIES)
        time_limit_tick(&r->by_time, r->traffic);
    refusal_limit_tick(&r->by_refusals, r->traffic);
    r->traffic.peak = r->traffic.placed;
    r->traffic.ended = 0;
}

void balancer_take_load(struct replica *r, const struct load *load)
{
    /* Figures that stand still while the replica answers are not its own, or not current. */
    const struct load *last = &r->by_load.last;
    bool is_same = load->running == last->running && load->waiting == last->waiting &&
                   load->kv_usage == last->kv_usage && load->tokens == last->tokens;
    r->frozen_readings = is_same ? r->frozen_readings + r->has_answered : 0;
    r->has_answered = false;
    if (r->frozen_readings > TOLERATED_MISSES) {
        r->basis = BASIS_REPLIES;
        r->has_had_load = r->by_load.has_queued;
        r->by_load.starts = INFINITY;
        end_second(r);
        return;
    }
    r->basis = BASIS_LOAD;
    r->has_had_load = true;
    r->missed_readings = 0;
    load_limit_take(&r->by_load, load, r->traffic);
    r->by_time = (struct time_limit){.rollouts = r->by_load.rollouts};
    end_second(r);
}

/* The workers may reach a replica that this process cannot. */
void balancer_miss_load(struct replica *r, bool was_reached)
{
    r->missed_readings++;
    if ((was_reached || r->has_answered) &&
        (r->basis == BASIS_NONE || r->missed_readings > TOLERATED_MISSES))
        r->basis = BASIS_REPLIES;
    r->has_answered = false;
    r->by_load.starts = INFINITY;
    end_second(r);
}

void balancer_take_replies(struct balancer *b, const struct wire_replies *replies)
{
    struct replica *r = balancer_find(b, replies->replica);
    if (!r)
        return;
    r->has_answered |= replies->answers > 0;
    time_limit_add(&r->by_time, replies);
    refusal_limit_add(&r->by_refusals, replies);
}

void balancer_note_scored(struct balancer *b, size_t number)
{
    struct replica *r = balancer_find(b, number);
    if (r && r->basis == BASIS_NONE)
        r->has_answered = true;
}

double balancer_limit(const struct replica *r)
{
    return fmin(r->basis == BASIS_LOAD ? r->by_load.rollouts : r->by_time.rollouts,
                r->by_refusals.rollouts);
}

bool balancer_has_room(const struct replica *r)
{
    return r->traffic.placed < balancer_limit(r) && r->by_load.starts > 0;
}

size_t balancer_pick(struct balancer *b, bool (*can_use)(const void *arg, size_t number),
                     const void *arg)
{
    size_t best = 0;
    double least = 1;
    for (size_t i = 0; i < b->count; i++) {
        const struct replica *r = &b->replicas[(b->next + i) % b->count];
        double share = r->url ? r->traffic.placed / balancer_limit(r) : 1;
        if (share < least && balancer_has_room(r) && can_use(arg, number_of(b, r))) {
            best = number_of(b, r);
            least = share;
        }
    }
    b->next += best != 0;
    return best;
}

void balancer_move(struct balancer *b, struct berth *berth, struct berth to)
{
    if (to.replica != berth->replica && !balancer_find(b, to.replica))
        to.replica = 0;
    int64_t staying = to.replica != berth->replica    ? 0
                      : to.rollouts < berth->rollouts ? to.rollouts
                                                      : berth->rollouts;
    if (berth->replica) {
        struct traffic *t = &b->replicas[berth->replica - 1].traffic;
        t->placed -= (double)(berth->rollouts - staying);
        t->ended += to.replica == berth->replica ? (double)(berth->rollouts - staying) : 0;
    }
    if (to.replica) {
        struct replica *r = &b->replicas[to.replica - 1];
        r->traffic.placed += (double)(to.rollouts - staying);
        r->by_load.starts -= (double)(to.rollouts - staying);
        r->traffic.group = berth->rollouts ? r->traffic.group : (double)to.rollouts;
        r->traffic.peak = fmax(r->traffic.peak, r->traffic.placed);
        r->most_placed = fmax(r->most_placed, r->traffic.placed);
    }
    *berth = to.rollouts ? to : (struct berth){0};
}

bool balancer_sees_load(const struct balancer *b)
{
    balancer_foreach (r, b)
        if (r->basis == BASIS_LOAD)
            return true;
    return false;
}

int64_t balancer_room(const struct balancer *b, bool (*can_use)(const void *arg, size_t number),
                      const void *arg)
{
    double room = 0;
    balancer_foreach (r, b) {
        /* Such a limit rises only once it is reached, which may take more workers. */
        bool is_untried =
            r->basis != BASIS_LOAD && !r->by_time.has_backed_off && isinf(r->by_refusals.rollouts);
        double limit = balancer_limit(r) * (is_untried ? 2 : 1);
        room += can_use(arg, number_of(b, r)) ? fmax(0, limit - r->traffic.placed) : 0;
    }
    return (int64_t)ceil(room);
}

double balancer_fullness(const struct balancer *b)
{
    double used = 0, known = 0;
    balancer_foreach (r, b) {
        double takes = fmin(balancer_limit(r), r->most_placed);
        known += takes;
        used += fmin(r->traffic.placed, takes);
    }
    return known ? used / known : 0;
}
