#include "sim/load_report.h"

#include "base/text.h"

void load_report_write(struct buf *out, const struct sim_settings *settings, const struct batch *b)
{
    const struct batch_totals *t = &b->totals;
    double hit_rate = t->queried_tokens ? (double)t->cached_tokens / (double)t->queried_tokens : 0;
    const struct {
        const char *vllm, *sglang;
        double value;
    } figures[] = {
        {"num_requests_running", "num_running_reqs", (double)b->running_count},
        {"num_requests_waiting", "num_queue_reqs", (double)b->waiting_count},
        {"kv_cache_usage_perc", "token_usage", batch_kv_usage(b)},
        {"num_preemptions_total", "num_retracted_requests_total", (double)t->preemptions},
        {"generation_tokens_total", "generation_tokens_total", (double)t->sampled_tokens},
        {"prefix_cache_queries_total", NULL, (double)t->queried_tokens},
        {"prefix_cache_hits_total", NULL, (double)t->cached_tokens},
        {NULL, "cache_hit_rate", hit_rate},
    };
    bool is_vllm = settings->dialect == SIM_VLLM;
    const char *prefix = is_vllm ? "vllm" : "sglang";
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        const char *name = is_vllm ? figures[i].vllm : figures[i].sglang;
        if (!name)
            continue;
        buf_printf(out, "# TYPE %s:%s %s\n%s:%s{%smodel_name=", prefix, name,
                   text_ends_with(span_of(name), "_total") ? "counter" : "gauge", prefix, name,
                   is_vllm ? "engine=\"0\"," : "");
        json_write_string(out, span_of(settings->model));
        buf_printf(out, "} %.15g\n", figures[i].value);
    }
}
