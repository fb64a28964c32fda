#include "cli/eval/metadata.h"

#include <stdio.h>

#include "base/document.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/eval/output.h"
#include "proto/sampling.h"

#define METADATA_FILE "metadata.json"

static json_t *mean_or_null(const struct moments *m)
{
    return m->count ? json_real(m->mean) : json_null();
}

static void add_pass_rates(json_t *metadata, const struct tally *t)
{
    json_t *any = json_object(), *all = json_object();
    struct pass_rates rates;
    for (size_t k = 1; tally_pass_rates(t, k, &rates); k *= 2) {
        char key[24];
        snprintf(key, sizeof key, "%zu", k);
        json_object_set_new(any, key, json_real(rates.any));
        json_object_set_new(all, key, json_real(rates.all));
    }
    json_object_set_new(metadata, "pass_at_k", any);
    json_object_set_new(metadata, "pass_all_k", all);
    json_object_set_new(metadata, "pass_metric", json_string(tally_pass_metric(t)));
    json_object_set_new(metadata, "pass_threshold", json_real(PASS_THRESHOLD));
}

static void add_figures(json_t *metadata, const struct tally *t, double seconds)
{
    json_t *means = json_object();
    const struct scores *s = &t->scores;
    for (size_t i = 0; i < s->metric_count; i++)
        json_object_set_new(means, s->metrics[i].name, json_real(s->metrics[i].values.all.mean));
    double error_share = t->failed ? (double)t->failed / (double)tally_finished(t) : 0;
    json_object_set_new(metadata, "time", json_real(seconds));
    json_object_set_new(metadata, "avg_reward", mean_or_null(&s->reward.all));
    json_object_set_new(metadata, "avg_metrics", means);
    json_object_set_new(metadata, "avg_error", json_real(error_share));
    json_object_set_new(metadata, "usage",
                        json_pack("{sf sf}", "input_tokens", t->input_tokens.all.mean,
                                  "output_tokens", t->output_tokens.all.mean));
    add_pass_rates(metadata, t);
}

static json_t *describe_plan(const struct plan *plan)
{
    json_t *version = json_pack("{ss sn sn ss?}", "vf_version", "rollq " ROLLQ_VERSION, "vf_commit",
                                "env_version", "env_commit", env_code_version(plan->env));
    json_t *described = mem_check(json_pack(
        "{ss sO ss ss sI sI sO so s[] so}", "env_id", env_name(plan->env), "env_args",
        plan->env_args, "model", plan->model, "base_url", plan->base_url, "num_examples",
        (json_int_t)plan_examples(plan), "rollouts_per_example",
        (json_int_t)plan->rollouts_per_example, "sampling_args", plan->sampling, "version_info",
        version, "state_columns", "tools", output_tools(env_tools(plan->env))));
    if (plan->shuffle_seed >= 0)
        json_object_update_new(described, json_pack("{sb sI}", "shuffle", true, "shuffle_seed",
                                                    (json_int_t)plan->shuffle_seed));
    if (plan->env_print)
        json_object_set_new(described, "env_fingerprint", json_string(plan->env_print));
    return described;
}

json_t *metadata_describe(const struct tally *t, double seconds)
{
    json_t *metadata = describe_plan(t->plan);
    add_figures(metadata, t, seconds);
    return metadata;
}

bool metadata_write(const char *folder, const struct tally *t, double seconds, struct error *err)
{
    json_t *metadata = metadata_describe(t, seconds);
    struct buf text = {0};
    json_write(&text, metadata);
    buf_add_text(&text, "\n");
    char *path = file_resolve(folder, METADATA_FILE);
    bool ok = file_write(path, buf_span(&text), 0644, err);
    free(path);
    buf_free(&text);
    json_decref(metadata);
    return ok;
}

static bool is_address_or_unset(const json_t *value)
{
    return !value || text_count(json_span(value), "://");
}

/* Where a service is reached is no part of what is measured. But one that rollq hosts may score
 * otherwise than one at an address, so only the user swaps those. */
static bool same_env_args(const struct plan *plan, json_t *a, json_t *b)
{
    json_t *copies[] = {json_copy(a), json_copy(b)};
    const char *key = env_url_arg(plan->env);
    for (size_t i = 0; i < COUNT_OF(copies) && key; i++)
        if (plan->names_service || is_address_or_unset(json_object_get(copies[i], key)))
            json_object_del(copies[i], key);
    bool same = json_equal(copies[0], copies[1]);
    json_decref(copies[0]);
    json_decref(copies[1]);
    return same;
}

/* The key of the first setting that stands in the way, or NULL. The server may change. */
static const char *find_difference(const struct plan *plan, const json_t *saved,
                                   const json_t *wanted)
{
    static const char *const FIXED[] = {"env_id", "model", "rollouts_per_example"};
    for (size_t i = 0; i < COUNT_OF(FIXED); i++)
        if (!json_equal(json_object_get(saved, FIXED[i]), json_object_get(wanted, FIXED[i])))
            return FIXED[i];
    const json_t *seed = json_is_true(json_object_get(saved, "shuffle"))
                             ? json_object_get(saved, "shuffle_seed")
                             : NULL;
    if (!json_same(seed, json_object_get(wanted, "shuffle_seed")))
        return "shuffle_seed";
    if (!same_env_args(plan, json_object_get(saved, "env_args"),
                       json_object_get(wanted, "env_args")))
        return "env_args";
    /* vf-eval saves them with nulls and `extra_body`. */
    json_t *sampling = sampling_overlay(NULL, json_object_get(saved, "sampling_args"));
    bool differs = sampling_difference(sampling, json_object_get(wanted, "sampling_args"));
    json_decref(sampling);
    if (differs)
        return "sampling_args";
    bool shrinks = json_integer_at(saved, "num_examples") > json_integer_at(wanted, "num_examples");
    return shrinks ? "num_examples" : NULL;
}

static bool has_other_code(const json_t *saved, const struct env *env)
{
    const json_t *versions = json_object_get(saved, "version_info");
    const char *code = json_text_at(versions, "env_commit");
    return text_starts_with(json_span(json_object_get(versions, "vf_version")), "rollq") && code &&
           env_code_version(env) && strcmp(code, env_code_version(env)) != 0;
}

static bool compare(const json_t *saved, const struct plan *plan, struct error *err)
{
    if (has_other_code(saved, plan->env))
        return error_invalid(err,
                             "the environment's code has changed; restore it, or leave out -R");
    json_t *wanted = describe_plan(plan);
    const char *key = find_difference(plan, saved, wanted);
    if (key) {
        const json_t *before = json_object_get(saved, key);
        struct buf values = {0};
        json_write(&values, before ? before : json_null());
        buf_add_text(&values, " and is now ");
        json_write(&values,
                   json_object_get(wanted, key) ? json_object_get(wanted, key) : json_null());
        error_set(err, ERROR_INVALID, "`%s` was %s; repeat the earlier settings, or leave out -R",
                  key, buf_text(&values));
        buf_free(&values);
    }
    json_decref(wanted);
    const char *print = json_text_at(saved, "env_fingerprint");
    if (!key && print && plan->env_print && strcmp(print, plan->env_print) != 0)
        return error_invalid(err,
                             "the environment's rewards, parser or tools have changed; restore "
                             "them or leave out -R. `rollq score` scores saved results again");
    return !key;
}

bool metadata_check(const char *folder, const struct plan *plan, double *seconds, struct error *err)
{
    char *path = file_resolve(folder, METADATA_FILE);
    struct buf text = {0};
    bool ok = file_read(path, DOCUMENT_MAX_BYTES, &text, err);
    json_t *saved = ok ? json_parse(buf_span(&text), err) : NULL;
    if (ok && !(saved && compare(saved, plan, err)))
        ok = error_prefix(err, "cannot resume from %s", path);
    *seconds = json_number_at(saved, "time");
    json_decref(saved);
    buf_free(&text);
    free(path);
    return ok;
}
