#include "proto/sampling.h"

static const char LIMIT[] = "max_tokens", NEWER_LIMIT[] = "max_completion_tokens";

static const char *find_reserved(const json_t *layer)
{
    static const char *const OWN[] = {"model",    "messages",         "tools",
                                      "stream",   "cache_salt",       "n",
                                      "logprobs", "return_token_ids", "return_prompt_token_ids"};
    for (size_t i = 0; i < COUNT_OF(OWN); i++)
        if (json_object_get(layer, OWN[i]) && !json_is_null(json_object_get(layer, OWN[i])))
            return OWN[i];
    return NULL;
}

json_t *sampling_overlay(const json_t *inherited, const json_t *given)
{
    json_t *sampling = inherited ? json_deep_copy(inherited) : json_object();
    json_t *layer = json_deep_copy(given), *value;
    json_object_update(layer, json_object_get(given, "extra_body"));
    json_object_del(layer, "extra_body");
    if (json_object_get(layer, LIMIT))
        json_object_del(sampling, NEWER_LIMIT);
    json_object_update_recursive(sampling, layer);
    const char *key;
    json_object_foreach (layer, key, value)
        if (json_is_null(value))
            json_object_del(sampling, key);
    /* Given both spellings, servers obey the newer. */
    if (json_object_get(sampling, NEWER_LIMIT))
        json_object_del(sampling, LIMIT);
    json_decref(layer);
    return sampling;
}

json_t *sampling_read(struct fields f, const json_t *inherited, struct buf unused[USE_COUNT])
{
    json_t *extra = fields_object(&f, "extra_body"), *value;
    json_t *layer = extra ? json_copy(extra) : json_object();
    const char *key = find_reserved(extra);
    if (key)
        fields_refuse(&f, "extra_body", "sets `%s`, which rollq sets itself; remove it", key);
    json_object_foreach (extra, key, value)
        if (json_object_get(f.table, key))
            fields_refuse(&f, key, "is also set in `extra_body`; keep one");
    settings_read(&f, "sampling", layer, unused);
    if (fields_any(&f, LIMIT) && fields_any(&f, NEWER_LIMIT))
        fields_refuse(&f, NEWER_LIMIT, "cannot be combined with `%s`; keep one", LIMIT);
    json_t *sampling = sampling_overlay(inherited, layer);
    json_decref(layer);

    /* Either way to set the reasoning replaces the other where that is inherited. */
    json_t *thinking = fields_any(&f, "enable_thinking"),
           *effort = fields_any(&f, "reasoning_effort");
    if (thinking && effort) {
        fields_refuse(&f, "enable_thinking",
                      "cannot be combined with `reasoning_effort`; keep one");
    } else if (effort) {
        json_object_del(json_object_get(sampling, "chat_template_kwargs"), "enable_thinking");
    } else if (thinking) {
        json_object_del(sampling, "reasoning_effort");
        json_t *wrapped = json_pack("{s{sO}}", "chat_template_kwargs", "enable_thinking", thinking);
        json_object_update_recursive(sampling, wrapped);
        json_decref(wrapped);
    }
    fields_close(&f);
    return sampling;
}

json_t *sampling_parse(const char *text, const json_t *inherited, struct error *err)
{
    json_t *given = json_parse(span_of(text), err), *sampling = NULL;
    const json_t *extra = json_object_get(given, "extra_body");
    if (given && !json_is_object(given))
        error_set(err, ERROR_INVALID, "this is %s", json_kind_name(given));
    else if (extra && !json_is_object(extra) && !json_is_null(extra))
        error_set(err, ERROR_INVALID, "`extra_body` is %s", json_kind_name(extra));
    else if (given)
        sampling = sampling_overlay(inherited, given);
    json_decref(given);
    const char *reserved = find_reserved(sampling);
    if (!reserved)
        return sampling;
    error_set(err, ERROR_INVALID, "this sets `%s`, which rollq sets itself; remove it", reserved);
    json_decref(sampling);
    return NULL;
}

void sampling_add_neutral(json_t *sampling, const json_t *only)
{
    for (const struct setting *row = SETTINGS; row->key; row++) {
        const char *name = setting_name(row);
        if (row->neutral && !json_object_get(sampling, name) &&
            (!only || json_object_get(only, name)))
            json_object_set_new(sampling, name, json_loads(row->neutral, JSON_DECODE_ANY, NULL));
    }
}

bool sampling_reshapes(const json_t *sampling)
{
    for (const struct setting *row = SETTINGS; row->key; row++) {
        const json_t *value = row->neutral ? json_object_get(sampling, setting_name(row)) : NULL;
        bool is_off = strcmp(setting_name(row), "top_k") == 0 && json_number_value(value) == 0;
        if (value && !is_off && json_number_value(value) != strtod(row->neutral, NULL))
            return true;
    }
    return false;
}

static json_t *limit_of(const json_t *sampling, const char *preferred)
{
    json_t *limit = json_object_get(sampling, preferred);
    return limit ? limit : json_object_get(sampling, preferred == LIMIT ? NEWER_LIMIT : LIMIT);
}

json_t *sampling_remove(json_t *sampling, const char *name)
{
    const char *limit = strcmp(name, LIMIT) == 0         ? LIMIT
                        : strcmp(name, NEWER_LIMIT) == 0 ? NEWER_LIMIT
                                                         : NULL;
    json_t *value =
        json_incref(limit ? limit_of(sampling, limit) : json_object_get(sampling, name));
    json_object_del(sampling, limit ? LIMIT : name);
    json_object_del(sampling, limit ? NEWER_LIMIT : name);
    return value;
}

const char *sampling_difference(json_t *stored, json_t *wanted)
{
    /* An earlier release could store both spellings, and then the one in use must agree. */
    const char *key = json_object_get(wanted, NEWER_LIMIT) ? NEWER_LIMIT : LIMIT;
    if (!json_same(limit_of(stored, key), limit_of(wanted, key)))
        return key;
    json_t *sides[] = {stored, wanted}, *value;
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        json_object_foreach (sides[i], key, value)
            if (strcmp(key, LIMIT) != 0 && strcmp(key, NEWER_LIMIT) != 0 &&
                !json_same(value, json_object_get(sides[!i], key)))
                return key;
    return NULL;
}
