#include "envs/env.h"
#include "envs/scoring/rubric.h"
#include "tests/unit/test.h"

static enum env_status ask(void *url, __attribute__((unused)) const struct attempt *attempt,
                           __attribute__((unused)) size_t count, struct env_exchange *exchange,
                           __attribute__((unused)) struct error *err)
{
    exchange->request.url = url;
    return ENV_CALL;
}

static enum env_status read_number(__attribute__((unused)) void *url,
                                   __attribute__((unused)) const struct attempt *attempts,
                                   size_t count, struct env_exchange *exchange, double *values,
                                   __attribute__((unused)) struct error *err)
{
    for (size_t i = 0; i < count; i++)
        values[i] = strtod(exchange->reply->body.data, NULL);
    return ENV_DONE;
}

struct trial {
    struct rubric rubric;
    json_t *example;
    struct transcript completion;
    struct env_exchange exchange;
    struct score score;
    struct error err;
};

static struct trial trial_new(void)
{
    struct trial t = {.example = json_pack("{ss}", "answer", "B")};
    t.rubric.parser.extract = EXTRACT_BOXED;
    rubric_add(&t.rubric, reward_of("right", 2, reward_exact));
    rubric_add(&t.rubric,
               (struct reward){"one", 4, .ask = ask, .read = read_number, .arg = "first"});
    rubric_add(&t.rubric,
               (struct reward){"two", 8, .ask = ask, .read = read_number, .arg = "second"});
    buf_add_text(&transcript_add(&t.completion, CHAT_ASSISTANT)->content, "\\boxed{\\text{B}}");
    return t;
}

static enum env_status advance(struct trial *t, const char *body)
{
    struct http_reply reply = {.status = 200, .body = span_of(body ? body : "")};
    t->exchange.reply = body ? &reply : NULL;
    struct stopped_rollout rollout = {.completion = &t->completion, .score = &t->score};
    enum env_status status =
        rubric_score(&t->rubric, t->example, &rollout, 1, 0, &t->exchange, &t->err);
    t->exchange.reply = NULL;
    return status;
}

static void trial_free(struct trial *t)
{
    json_decref(t->example);
    transcript_free(&t->completion);
    buf_free(&t->score.parsed);
}

TEST(each_remote_reward_gets_its_own_reply_and_counts_once)
{
    struct trial t = trial_new();
    t.rubric.parser.strict = true;
    assert_int_equal(advance(&t, NULL), ENV_CALL);
    assert_string_equal(t.exchange.request.url, "first");
    assert_int_equal(advance(&t, "0.25"), ENV_CALL);
    assert_string_equal(t.exchange.request.url, "second");
    assert_int_equal(advance(&t, "0.5"), ENV_DONE);
    assert_int_equal(t.score.metric_count, 3);
    assert_true(t.score.reward == 7 && t.score.correctness == 1);
    assert_span(buf_span(&t.score.parsed), "\\text{B}");
    trial_free(&t);
}

TEST(a_score_that_is_not_a_number_is_a_failure)
{
    struct trial t = trial_new();
    advance(&t, NULL);
    assert_int_equal(advance(&t, "nan"), ENV_FAILED);
    assert_contains(t.err.text, "`one` is not a finite number");
    trial_free(&t);
}

static struct buf freeze_arc(const char *arguments)
{
    struct error err = {0};
    json_t *table = json_parse(span_of(arguments), &err);
    struct fields args = fields_of_json(table, "args", &err);
    struct env *env = env_open("ai2-arc", &args, ".");
    json_decref(table);
    assert_non_null(env);
    struct buf frozen = {0};
    env_freeze(env, &frozen);
    env_free(env);
    return frozen;
}

TEST(a_frozen_environment_keeps_its_arguments_but_no_path)
{
    struct buf one = freeze_arc("{\"data\": \"here\", \"strict\": true, \"split\": \"test\"}");
    struct buf other = freeze_arc("{\"split\": \"test\", \"strict\": true, \"data\": \"there\"}");
    assert_string_equal(one.data, other.data);

    struct trial t = trial_new();
    struct env *env = env_thaw(buf_span(&one), NULL, &t.err);
    assert_non_null(env);
    struct stopped_rollout rollout = {.completion = &t.completion, .score = &t.score};
    assert_int_equal(env_score(env, t.example, &rollout, 1, 0, &t.exchange, &t.err), ENV_DONE);
    assert_true(t.score.reward == 1);

    assert_null(env_thaw(span_slice(buf_span(&one), 0, 10), NULL, &t.err));
    assert_contains(t.err.text, "cannot restore");
    env_free(env);
    trial_free(&t);
    buf_free(&one);
    buf_free(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_remote_reward_gets_its_own_reply_and_counts_once),
        cmocka_unit_test(a_score_that_is_not_a_number_is_a_failure),
        cmocka_unit_test(a_frozen_environment_keeps_its_arguments_but_no_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
