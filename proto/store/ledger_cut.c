#include "proto/store/ledger_cut.h"

#include "proto/store/accounts.h"
#include "proto/store/calls.h"

enum { PAGE = 512, USUAL_CUT = 1 << 16 };

struct ledger_cut {
    struct redis *redis;
    const struct settings *settings;
    struct run_header run;
    int64_t last;
    struct accounts accounts;

    /* A first reading finds the entries with which a cut may end. */
    struct ledger_reader scout;
    bool has_scouted;
    struct end {
        int64_t count, step;
    } *ends;
    size_t end_count, end_capacity;
    size_t next_end; /* Of the cut that is being made. */
    const char *failure;

    void (*on_done)(void *arg, const char *failure);
    void *arg;
};

/* False, having ended the work, unless Redis did as asked and is still there. */
static bool can_go_on(struct ledger_cut *c, bool ok)
{
    if (ok && redis_ready(c->redis))
        return true;
    c->on_done(c->arg, c->failure);
    return false;
}

static void plan_next_cut(struct ledger_cut *c);

static void on_cut(void *arg, const redisReply *reply)
{
    struct ledger_cut *c = arg;
    c->run.ledger_cut = c->accounts.reader.at.count;
    c->failure = store_refusal(reply);
    if (can_go_on(c, resp_int(reply, 0) && ++c->next_end < c->end_count))
        plan_next_cut(c);
}

static void send_cut(struct ledger_cut *c)
{
    struct resp_command command = store_upkeep(c->redis, c->settings, "cut_ledger");
    resp_add_int(&command, c->run.generation);
    resp_add_int(&command, c->run.ledger_cut);
    resp_add_int(&command, c->accounts.reader.at.count);
    resp_add_text(&command, c->accounts.reader.at.id);
    resp_add_int(&command, c->ends[c->next_end].step);
    accounts_store(&c->accounts, &command);
    redis_send_take(c->redis, &command, on_cut, c);
}

static void on_accounted(void *accounts, int64_t count)
{
    struct ledger_cut *c = CONTAINER_OF(accounts, struct ledger_cut, accounts);
    if (!can_go_on(c, count > 0))
        return;
    int64_t left = c->ends[c->next_end].count - c->accounts.reader.at.count;
    if (left > 0)
        store_fetch_ledger(c->redis, c->settings->name, &c->accounts.reader,
                           left < PAGE ? left : PAGE, on_accounted);
    else
        send_cut(c);
}

/* A long way is cut in parts, which bounds the broker's memory and Redis's pause. */
static void plan_next_cut(struct ledger_cut *c)
{
    while (c->next_end + 1 < c->end_count &&
           c->ends[c->next_end + 1].count <= c->run.ledger_cut + USUAL_CUT)
        c->next_end++;
    on_accounted(&c->accounts, 1);
}

static void scout_entry(void *arg, const struct ledger_entry *e)
{
    struct ledger_cut *c = arg;
    int64_t count = c->scout.at.count + 1;
    while (e->marker && c->end_count && c->ends[c->end_count - 1].step > e->kept[SOURCE_TRAIN])
        c->end_count--;
    bool ends_step = !e->marker && e->index == c->settings->groups_per_step - 1;
    if (ends_step && count <= c->last && e->step <= c->run.trimmed) {
        c->ends = mem_grow(c->ends, c->end_count, &c->end_capacity, sizeof *c->ends);
        c->ends[c->end_count++] = (struct end){count, e->step};
    }
    /* No rewind follows an entry of the present generation. */
    c->has_scouted |= e->generation == c->run.generation &&
                      (count >= c->last || (ends_step && e->step >= c->run.trimmed));
}

static void on_scouted(void *arg, int64_t count)
{
    struct ledger_cut *c = arg;
    if (!can_go_on(c, count > 0 && (!c->has_scouted || c->end_count)))
        return;
    if (c->has_scouted)
        plan_next_cut(c);
    else
        store_fetch_ledger(c->redis, c->settings->name, &c->scout, PAGE, on_scouted);
}

static void on_accounts(void *arg, const redisReply *hash)
{
    struct ledger_cut *c = arg;
    accounts_open(&c->accounts, c->settings, c->run.next_seq, hash);
    c->scout =
        (struct ledger_reader){.on_entry = scout_entry, .arg = c, .at = c->accounts.reader.at};
    if (hash && c->scout.at.count < c->run.ledger_cut)
        c->failure = "the accounts of the ledger's oldest entries are lost";
    on_scouted(c, hash && !resp_is_error(hash) && c->scout.at.count == c->run.ledger_cut);
}

struct ledger_cut *ledger_cut_start(struct redis *redis, const struct settings *s,
                                    const struct run_header *run, int64_t last,
                                    void (*on_done)(void *arg, const char *failure), void *arg)
{
    struct ledger_cut *c = mem_new(1, sizeof *c);
    *c = (struct ledger_cut){
        .redis = redis, .settings = s, .run = *run, .last = last, .on_done = on_done, .arg = arg};
    redis_send_copy(redis, store_get_hash(s->name, "accounts"), on_accounts, c, 0);
    return c;
}

void ledger_cut_free(struct ledger_cut *cut)
{
    if (!cut)
        return;
    accounts_close(&cut->accounts);
    free(cut->ends);
    free(cut);
}
