#include "tests/unit/test.h"

#include "broker/balance/load.h"

static void assert_load(const char *text, struct load expected)
{
    struct load load;
    assert_true(load_parse(&load, span_of(text)));
    assert_memory_equal(&load, &expected, sizeof load);
}

TEST(engines_behind_one_url_add_up_and_the_fullest_cache_counts)
{
    assert_load("# HELP vllm:num_requests_running 99\n"
                "vllm:num_requests_running{engine=\"0\",model_name=\"a} 7\"} 8.0\n"
                "vllm:num_requests_running{engine=\"1\",model_name=\"a} 7\"} 2.0 1700000000000\r\n"
                "vllm:num_requests_waiting{engine=\"0\"} 4.0\n"
                "vllm:num_requests_waiting_by_reason{reason=\"capacity\"} 4.0\n"
                "vllm:kv_cache_usage_perc{engine=\"0\"} 0.5\n"
                "vllm:kv_cache_usage_perc{engine=\"1\"} 0.25\n"
                "vllm:num_preemptions_total 1.0\n"
                "vllm:num_preemptions_created 1.7e+09\n"
                "vllm:generation_tokens_total 1.5e+06",
                (struct load){10, 4, 0.5, 1, 1500000});
}

TEST(each_server_has_its_own_names)
{
    assert_load("sglang:num_running_reqs 3\nsglang_num_queue_reqs 2\nsglang:token_usage 0.75\n",
                (struct load){.running = 3, .waiting = 2, .kv_usage = 0.75});
    assert_load("llamacpp:requests_processing 4\nllamacpp:requests_deferred 0\n",
                (struct load){.running = 4});
    assert_load("vllm:num_requests_running 1\nvllm:num_requests_waiting 0\n"
                "vllm:gpu_cache_usage_perc 7\n",
                (struct load){.running = 1, .kv_usage = 1});
}

TEST(anything_without_both_counts_is_no_load)
{
    const char *const texts[] = {"", "<html>", "process_open_fds 9", "vllm:num_requests_running 1"};
    const char *const values[] = {"NaN", "+Inf", "-1", "", "x", "1e300", "{"};
    struct load load;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(load_parse(&load, span_of(texts[i])));
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char *text =
            mem_printf("vllm:num_requests_running 1\nvllm:num_requests_waiting %s\n5", values[i]);
        assert_false(load_parse(&load, span_of(text)));
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(engines_behind_one_url_add_up_and_the_fullest_cache_counts),
        cmocka_unit_test(each_server_has_its_own_names),
        cmocka_unit_test(anything_without_both_counts_is_no_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
