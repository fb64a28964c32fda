/* The balancer against the simulator's batch, on a fake clock. */
#include "tests/unit/test.h"

#include <math.h>
#include <stdio.h>

#include "base/rng.h"
#include "broker/balance/balancer.h"
#include "sim/batch.h"

enum { GROUP = 8, PROMPT_TOKENS = 100, STEP_MS = 10, WARM_UP_MS = 20000, MAX_TOKENS = 8000 };

struct server {
    size_t slots, kv_tokens; /* 0 for plenty. */
    double median_tokens, sigma;
    unsigned tool_calls, tool_ms;
    bool hides_metrics;
    size_t most_requests; /* Further ones get a status of 429. */
    double slowing;       /* Each request adds this share to a step's time, as on a GPU. */
    double inflation;     /* Of the counts in its metrics. */
    size_t foreign;       /* Another client's requests. */
    bool is_paused;
};

struct rollout {
    struct sequence sequence;
    struct prompt_block prompt;
    struct list link; /* In `w.away` or `w.sent`. */
    struct berth berth;
    unsigned turn;
    uint64_t at_ms; /* When it was sent, or is to be. */
};

/* Percentages, after the warm-up. */
struct use {
    double busy, queue, kv, preempted, throttled;
};

static struct {
    struct server server;
    struct balancer balancer;
    struct batch batch;
    struct list away, sent;
    struct rng rng;
    uint64_t now_ms;
    double steps_due, requests, throttled;
} w;

static struct replica *replica(void)
{
    return balancer_find(&w.balancer, 1);
}

static void send_later(struct rollout *r, uint64_t after_ms)
{
    r->at_ms = w.now_ms + after_ms;
    list_remove(&r->link);
    list_append(&w.away, &r->link);
}

static void submit(struct rollout *r)
{
    w.requests++;
    if (w.server.most_requests &&
        w.batch.running_count + w.batch.waiting_count >= w.server.most_requests) {
        w.throttled++;
        balancer_take_replies(&w.balancer, &(struct wire_replies){.replica = 1, .throttled = 1});
        send_later(r, 1000);
        return;
    }
    double normal = sqrt(-2 * log(1 - rng_unit(&w.rng))) * cos(2 * M_PI * rng_unit(&w.rng));
    double length = fmin(ceil(w.server.median_tokens * exp(w.server.sigma * normal)), MAX_TOKENS);
    r->sequence =
        (struct sequence){.prompt = {&r->prompt, 1, PROMPT_TOKENS}, .length = (size_t)length};
    r->at_ms = w.now_ms;
    list_remove(&r->link);
    list_append(&w.sent, &r->link);
    batch_add(&w.batch, &r->sequence);
}

static void on_end(struct sequence *s)
{
    struct rollout *r = CONTAINER_OF(s, struct rollout, sequence);
    if (!r->berth.replica) {
        send_later(r, 0);
        return;
    }
    balancer_take_replies(&w.balancer,
                          &(struct wire_replies){1, 1, 0, w.now_ms - r->at_ms, s->length});
    if (r->turn++ < w.server.tool_calls) {
        send_later(r, rng_below(&w.rng, 2ULL * w.server.tool_ms));
        return;
    }
    balancer_move(&w.balancer, &r->berth, (struct berth){1, 0});
    list_remove(&r->link);
    free(r);
}

static void start_rollouts(size_t count, size_t number)
{
    uint64_t prompt = rng_next(&w.rng);
    for (size_t i = 0; i < count; i++) {
        struct rollout *r = mem_new(1, sizeof *r);
        r->prompt = (struct prompt_block){prompt, PROMPT_TOKENS};
        list_init(&r->link);
        balancer_move(&w.balancer, &r->berth, (struct berth){number, 1});
        submit(r);
    }
}

static bool is_any(__attribute__((unused)) const void *arg, __attribute__((unused)) size_t number)
{
    return true;
}

static void read_load(void)
{
    double inflation = fmax(w.server.inflation, 1);
    if (w.server.hides_metrics)
        balancer_miss_load(replica(), true);
    else
        balancer_take_load(replica(), &(struct load){inflation * (double)w.batch.running_count,
                                                     inflation * (double)w.batch.waiting_count,
                                                     batch_kv_usage(&w.batch),
                                                     (double)w.batch.totals.preemptions,
                                                     (double)w.batch.totals.sampled_tokens});
    balancer_share_credit(&w.balancer, 128);
}

static void step(void)
{
    if (w.now_ms % 1000 == 0)
        read_load();
    while (balancer_pick(&w.balancer, is_any, NULL))
        start_rollouts(GROUP, 1);
    list_foreach (node, &w.away)
        if (CONTAINER_OF(node, struct rollout, link)->at_ms <= w.now_ms)
            submit(CONTAINER_OF(node, struct rollout, link));
    w.steps_due += !w.server.is_paused / (1 + w.server.slowing * (double)w.batch.running_count);
    if (w.steps_due >= 1) {
        w.steps_due--;
        batch_step(&w.batch);
    }
    w.now_ms += STEP_MS;
}

static struct use pass(uint64_t ms)
{
    struct use sum = {0};
    double steps = 0, requests = w.requests, throttled = w.throttled;
    uint64_t preemptions = w.batch.totals.preemptions;
    for (uint64_t end_ms = w.now_ms + ms; w.now_ms < end_ms;) {
        step();
        steps++;
        sum.busy += (double)w.batch.running_count / (double)w.batch.slots;
        sum.queue += (double)w.batch.waiting_count / (double)w.batch.slots;
        sum.kv += batch_kv_usage(&w.batch);
    }
    requests = fmax(1, w.requests - requests);
    struct use use = {100 * sum.busy / steps, 100 * sum.queue / steps, 100 * sum.kv / steps,
                      100 * (double)(w.batch.totals.preemptions - preemptions) / requests,
                      100 * (w.throttled - throttled) / requests};
    return use;
}

static void open_balancer(const char *urls)
{
    json_t *list = json_loads(urls, 0, NULL);
    memset(&w, 0, sizeof w);
    balancer_init(&w.balancer, list);
    json_decref(list);
    batch_init(&w.batch);
    list_init(&w.away);
    list_init(&w.sent);
}

static void finish(void)
{
    list_foreach (node, &w.away)
        free(CONTAINER_OF(node, struct rollout, link));
    list_foreach (node, &w.sent)
        free(CONTAINER_OF(node, struct rollout, link));
    batch_free(&w.batch);
    balancer_free(&w.balancer);
}

static void start(struct server server)
{
    open_balancer("[\"http://a/v1\"]");
    w.server = server;
    w.server.median_tokens = server.median_tokens ? server.median_tokens : 300;
    w.batch.slots = server.slots ? server.slots : 1024;
    w.batch.kv_tokens = server.kv_tokens ? server.kv_tokens : 4000000;
    w.batch.on_end = on_end;
    start_rollouts(server.foreign, 0);
}

static struct use measure(struct server server, uint64_t ms)
{
    start(server);
    pass(WARM_UP_MS);
    struct use use = pass(ms);
    finish();
    return use;
}

TEST(slots_are_full_and_the_queue_is_short)
{
    const struct server servers[] = {
        {.slots = 64, .sigma = 0.7},
        {.slots = 1000, .sigma = 0.7},
        {.slots = 320, .sigma = 1, .median_tokens = 2000},
        {.slots = 128, .sigma = 0.7, .inflation = 8},
        {.slots = 128, .sigma = 0.7, .tool_calls = 2, .tool_ms = 10000},
    };
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        struct use use = measure(servers[i], 60000);
        assert_between(use.busy, 97, 100);
        assert_between(use.queue, 1, 25);
    }
}

TEST(a_cache_is_well_used_and_seldom_overflows)
{
    const struct server servers[] = {
        {.kv_tokens = 20000, .sigma = 0.7},
        {.kv_tokens = 200000, .sigma = 0.7},
        {.kv_tokens = 80000, .sigma = 1, .median_tokens = 500},
    };
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        struct use use = measure(servers[i], 120000);
        assert_between(use.kv, 65, 85);
        assert_true(use.preempted <= 3);
    }
}

TEST(long_replies_do_not_flood_a_cache_that_is_empty_at_first)
{
    start((struct server){.kv_tokens = 400000, .sigma = 0.5, .median_tokens = 4000});
    assert_true(pass(200000).preempted <= 3);
    assert_between(pass(200000).kv, 65, 85);
    finish();
}

TEST(replies_of_one_length_are_spread_out_after_they_overflow_a_cache)
{
    start((struct server){.kv_tokens = 100000, .median_tokens = 1000});
    pass(200000);
    struct use use = pass(200000);
    assert_between(use.kv, 50, 85);
    assert_true(use.preempted <= 5);
    finish();
}

TEST(a_pause_does_not_raise_the_limit)
{
    start((struct server){.slots = 1000, .sigma = 0.7});
    pass(2500);
    w.server.is_paused = true;
    pass(1000);
    double limit = balancer_limit(replica());
    pass(30000);
    assert_true(balancer_limit(replica()) <= limit);
    finish();
}

TEST(a_burst_that_waits_once_does_not_cut_the_limit)
{
    start((struct server){.sigma = 0.7});
    start_rollouts(FIRST_LIMIT, 1);
    read_load();
    assert_true(w.batch.waiting_count == FIRST_LIMIT && balancer_limit(replica()) == FIRST_LIMIT);
    finish();
}

TEST(a_cache_that_a_pause_has_emptied_gets_no_more)
{
    start((struct server){.kv_tokens = 40000, .sigma = 0.7});
    pass(60000);
    struct load paused = replica()->by_load.last;
    double limit = balancer_limit(replica());
    paused.running = paused.waiting = paused.kv_usage = 0;
    balancer_take_load(replica(), &paused);
    assert_true(balancer_limit(replica()) <= limit);
    finish();
}

/* vLLM preempts all that run when it clears its cache for new weights. */
TEST(new_weights_are_not_taken_for_a_full_cache)
{
    start((struct server){.kv_tokens = 120000, .sigma = 0.7});
    pass(60000);
    struct use before = pass(30000), after = {0};
    for (int steps = 0; steps < 30; steps++) {
        w.batch.totals.preemptions += w.batch.running_count;
        after.kv += pass(3000).kv / 30;
    }
    assert_between(after.kv, before.kv - 3, 100);
    finish();
}

TEST(another_client_that_fills_the_server_leaves_a_share)
{
    start((struct server){.slots = 64, .sigma = 0.7, .foreign = 200});
    pass(60000);
    assert_between(balancer_limit(replica()), FIRST_LIMIT, 64);
    finish();
}

TEST(without_metrics_the_time_for_a_token_sets_the_limit)
{
    const size_t slots[] = {32, 128, 320, 1000};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        start((struct server){.slots = slots[i], .sigma = 0.7, .hides_metrics = true});
        pass(60000);
        struct use use = pass(60000);
        assert_between(use.busy, 97, 100);
        assert_between(use.queue, 0, 150);
        finish();
    }
}

TEST(without_metrics_a_batch_that_slows_as_it_grows_is_not_cut)
{
    start((struct server){.sigma = 0.7, .slowing = 0.02, .hides_metrics = true});
    pass(300000);
    assert_between(balancer_limit(replica()), 128, 1024);
    finish();
}

TEST(a_server_that_throttles_gets_what_it_takes)
{
    for (int hides = 0; hides < 2; hides++) {
        struct use use = measure(
            (struct server){.slots = 50, .most_requests = 50, .sigma = 0.7, .hides_metrics = hides},
            120000);
        assert_between(use.busy, 80, 100);
        assert_between(use.throttled, 0, 20);
    }
}

TEST(metrics_that_stop_leave_the_limit_where_it_was)
{
    start((struct server){.slots = 32, .sigma = 0.7});
    pass(WARM_UP_MS);
    w.server.hides_metrics = true;
    struct use use = pass(120000);
    assert_int_equal(replica()->basis, BASIS_REPLIES);
    assert_between(use.busy, 97, 100);
    assert_between(use.queue, 0, 150);
    finish();
}

static void assert_list(const char *expected)
{
    struct buf list = {0};
    balancer_write_list(&w.balancer, &list);
    assert_span(buf_span(&list), expected);
    buf_free(&list);
}

TEST(a_replica_that_only_silent_workers_reach_gets_their_credit)
{
    open_balancer("[\"a\"]");
    for (int is_scored = 0; is_scored < 2; is_scored++) {
        if (is_scored)
            balancer_note_scored(&w.balancer, 1);
        balancer_miss_load(replica(), false);
        balancer_share_credit(&w.balancer, 500);
        assert_int_equal(balancer_limit(replica()), is_scored ? 500 : FIRST_LIMIT);
    }
    finish();
}

TEST(a_replica_keeps_its_number_which_is_free_again_once_its_groups_have_ended)
{
    open_balancer("[\"a\",\"b\"]");
    balancer_set_addresses(&w.balancer, "a", (const char *[]){"1", "2"}, 2);
    assert_list("[[\"a\",\"1\"],[\"b\",null],[\"a\",\"2\"]]");
    struct berth berth = {0};
    balancer_move(&w.balancer, &berth, (struct berth){1, GROUP});
    balancer_set_addresses(&w.balancer, "a", (const char *[]){"3", "2"}, 2);
    assert_list("[null,[\"b\",null],[\"a\",\"2\"],[\"a\",\"3\"]]");
    for (int i = 0; i < 6; i++)
        assert_int_not_equal(balancer_pick(&w.balancer, is_any, NULL), 1);
    balancer_move(&w.balancer, &berth, (struct berth){0});
    balancer_set_addresses(&w.balancer, "b", (const char *[]){"4"}, 1);
    assert_list("[[\"b\",\"4\"],null,[\"a\",\"2\"],[\"a\",\"3\"]]");
    finish();
}

TEST(addresses_beyond_the_most_are_counted)
{
    static char texts[WIRE_MAX_REPLICAS + 3][8];
    const char *addresses[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        snprintf(texts[i], sizeof texts[i], "%zu", i);
        addresses[i] = texts[i];
    }
    open_balancer("[\"a\"]");
    assert_int_equal(balancer_set_addresses(&w.balancer, "a", addresses, COUNT_OF(texts)), 3);
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_are_full_and_the_queue_is_short),
        cmocka_unit_test(a_cache_is_well_used_and_seldom_overflows),
        cmocka_unit_test(long_replies_do_not_flood_a_cache_that_is_empty_at_first),
        cmocka_unit_test(replies_of_one_length_are_spread_out_after_they_overflow_a_cache),
        cmocka_unit_test(a_pause_does_not_raise_the_limit),
        cmocka_unit_test(a_burst_that_waits_once_does_not_cut_the_limit),
        cmocka_unit_test(a_cache_that_a_pause_has_emptied_gets_no_more),
        cmocka_unit_test(new_weights_are_not_taken_for_a_full_cache),
        cmocka_unit_test(another_client_that_fills_the_server_leaves_a_share),
        cmocka_unit_test(without_metrics_the_time_for_a_token_sets_the_limit),
        cmocka_unit_test(without_metrics_a_batch_that_slows_as_it_grows_is_not_cut),
        cmocka_unit_test(a_server_that_throttles_gets_what_it_takes),
        cmocka_unit_test(metrics_that_stop_leave_the_limit_where_it_was),
        cmocka_unit_test(a_replica_that_only_silent_workers_reach_gets_their_credit),
        cmocka_unit_test(a_replica_keeps_its_number_which_is_free_again_once_its_groups_have_ended),
        cmocka_unit_test(addresses_beyond_the_most_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
