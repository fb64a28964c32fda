#include "cli/eval/sampling.h"

#include "proto/sampling.h"
#include "worker/model/request.h"

/* A new table with `extra_body` merged in, the token limit under `limit_key`, and no nulls. */
static json_t *flatten(json_t *given, const char *limit_key)
{
    json_t *merged = json_object(), *flat = json_object(), *value;
    json_object_update(merged, given);
    json_object_update(merged, json_object_get(given, "extra_body"));
    json_object_del(merged, "extra_body");

    json_t *limit = json_object_get(merged, "max_completion_tokens");
    if (limit && !json_is_null(limit))
        json_object_set(merged, "max_tokens", limit);
    json_object_del(merged, "max_completion_tokens");

    const char *key;
    json_object_foreach (merged, key, value)
        if (!json_is_null(value))
            json_object_set(flat, strcmp(key, "max_tokens") == 0 ? limit_key : key, value);
    json_decref(merged);
    return flat;
}

static json_t *parse_table(const char *text, struct error *err)
{
    json_t *table = json_parse(span_of(text), err);
    const json_t *extra = json_object_get(table, "extra_body");
    if (table && !json_is_object(table))
        error_set(err, ERROR_INVALID, "this is %s", json_kind_name(table));
    else if (extra && !json_is_object(extra) && !json_is_null(extra))
        error_set(err, ERROR_INVALID, "`extra_body` is %s", json_kind_name(extra));
    else if (table)
        return table;
    error_add_context(err, "-S takes a JSON object, such as '{\"extra_body\": {\"top_k\": 20}}'");
    json_decref(table);
    return NULL;
}

json_t *sampling_from_flags(const struct sampling_flags *flags, const char *base_url,
                            struct error *err)
{
    json_t *given = parse_table(flags->json, err), *value;
    if (!given)
        return NULL;
    if (flags->max_tokens >= 0 && !json_object_get(given, "max_tokens"))
        json_object_set_new(given, "max_tokens", json_integer(flags->max_tokens));
    if (flags->temperature >= 0 && !json_object_get(given, "temperature"))
        json_object_set_new(given, "temperature", json_real(flags->temperature));
    json_t *flat = flatten(given, request_token_limit_key(base_url));
    json_decref(given);

    const char *key;
    json_object_foreach (flat, key, value) {
        if (sampling_key_is_reserved(key)) {
            error_set(err, ERROR_INVALID, "-S sets `%s`, which rollq sets itself; remove it", key);
            json_decref(flat);
            return NULL;
        }
    }
    return flat;
}

bool sampling_same(json_t *a, json_t *b)
{
    json_t *flat_a = flatten(a, "max_tokens"), *flat_b = flatten(b, "max_tokens");
    bool same = json_equal(flat_a, flat_b);
    json_decref(flat_a);
    json_decref(flat_b);
    return same;
}
