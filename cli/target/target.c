#include "cli/target/target.h"

#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/net/url.h"
#include "base/text.h"
#include "cli/target/endpoint_file.h"
#include "proto/fault.h"
#include "worker/model/access.h"

#define DEFAULT_URL "http://localhost:8000/v1"
#define DEFAULT_KEY_VARIABLE "OPENAI_API_KEY"
#define DEFAULT_ENDPOINTS "configs/endpoints.toml"
#define DEFAULT_MODEL "gpt-4.1-mini"

enum {
    DEFAULT_TIMEOUT_SECONDS = 1800,
    MAX_TIMEOUT_SECONDS = 86400,
    LISTING_TIMEOUT_MS = 30000,
    MAX_REPLY_BYTES = 128 << 20,
};

void target_init(struct target *t)
{
    *t = (struct target){
        .flags =
            {
                {'m', "model", "NAME",
                 "A model, or an id in the endpoints file (default: the server's only model, "
                 "else " DEFAULT_MODEL ")",
                 .text = &t->model},
                {'b', "api-base-url", "URL",
                 "The inference server (default: $OPENAI_BASE_URL, else " DEFAULT_URL ")",
                 .text = &t->base_url},
                {'k', "api-key-var", "VAR",
                 "The environment variable that holds the API key (default: " DEFAULT_KEY_VARIABLE
                 ")",
                 .text = &t->inference.api_key_var},
                {0, "header", "'NAME: VALUE'", "A further HTTP header; repeatable (default: none)",
                 .list = &t->header_flags},
                {0, "endpoint", "ID",
                 "Take model, URL, key and headers from that entry of the endpoints file (default: "
                 "none)",
                 .text = &t->endpoint},
                {'e', "endpoints-path", "FILE",
                 "The endpoints file, in vf-eval's form (default: " DEFAULT_ENDPOINTS ")",
                 .text = &t->endpoints_path},
                {0, "ca-file", "FILE",
                 "The certificate authorities to trust (default: the system's)",
                 .text = &t->inference.ca_file},
                {0, "timeout", "SECONDS", "The limit for one request (default: 1800)",
                 .number = &t->timeout_seconds, .min = 0.01, .max = MAX_TIMEOUT_SECONDS},
            },
        .inference = {.base_urls = json_array(), .max_reply_bytes = MAX_REPLY_BYTES},
        .listed_models = json_array(),
        .timeout_seconds = DEFAULT_TIMEOUT_SECONDS,
        .file_headers = json_array(),
    };
}

void target_free(struct target *t)
{
    json_decref(t->inference.base_urls);
    json_decref(t->listed_models);
    json_decref(t->file_headers);
    document_free(&t->endpoints);
    free(t->extra_headers);
    access_free_headers(t->headers);
}

/* As in vf-eval, -m may name an endpoint too. */
static bool apply_endpoint_file(struct target *t, struct error *err)
{
    const char *id = t->endpoint ? t->endpoint : t->model;
    if (!t->endpoints_path && (!id || access(DEFAULT_ENDPOINTS, F_OK) != 0)) {
        if (t->endpoint && !t->model) {
            log_info("there is no " DEFAULT_ENDPOINTS ", so \"%s\" is taken as the model's name",
                     t->endpoint);
            t->model = t->endpoint;
        }
        return true;
    }
    struct endpoint_entry entry = {.base_urls = t->inference.base_urls, .headers = t->file_headers};
    if (!document_load(&t->endpoints, t->endpoints_path ? t->endpoints_path : DEFAULT_ENDPOINTS,
                       err) ||
        (id && !endpoint_file_find(&t->endpoints, id, t->endpoint != NULL, &entry, err)))
        return false;
    if (!entry.model)
        return true;
    if (!t->endpoint || !t->model)
        t->model = entry.model;
    if (!t->inference.api_key_var && *entry.key_variable)
        t->inference.api_key_var = entry.key_variable;
    return true;
}

static bool choose_url(struct target *t, struct error *err)
{
    if (!t->base_url && json_array_size(t->inference.base_urls))
        return true;
    const char *inherited = getenv("OPENAI_BASE_URL");
    const char *fallback = inherited && *inherited ? inherited : DEFAULT_URL;
    const char *url = t->base_url ? t->base_url : fallback;
    if (!url_check(url, err))
        return error_prefix(err, t->base_url ? "-b" : "$OPENAI_BASE_URL");
    json_array_clear(t->inference.base_urls);
    return json_array_append_new(t->inference.base_urls, json_string(url)) == 0 ||
           error_invalid(err, "the base URL is not valid UTF-8");
}

static bool is_overridden(const struct target *t, const char *line)
{
    for (const char *const *given = t->header_flags.items; *given; given++)
        if (strncasecmp(*given, line, strcspn(line, ":") + 1) == 0)
            return true;
    return false;
}

static void gather_headers(struct target *t)
{
    size_t count = t->header_flags.count, from_file = json_array_size(t->file_headers);
    t->extra_headers = mem_new(count + from_file + 1, sizeof *t->extra_headers);
    memcpy(t->extra_headers, t->header_flags.items, count * sizeof *t->extra_headers);
    for (size_t i = 0; i < from_file; i++) {
        const char *line = json_string_value(json_array_get(t->file_headers, i));
        if (!is_overridden(t, line))
            t->extra_headers[count++] = line;
    }
}

bool target_resolve(struct target *t, struct error *err)
{
    struct inference *inference = &t->inference;
    if (!apply_endpoint_file(t, err) || !choose_url(t, err))
        return false;
    if (t->model && (!*t->model || !text_is_utf8(span_of(t->model))))
        return error_invalid(err, "the model's name is empty, or is not valid UTF-8");
    if (inference->ca_file && access(inference->ca_file, R_OK) != 0)
        return error_invalid(err, "cannot read %s, given as --ca-file", inference->ca_file);
    if (!inference->api_key_var)
        inference->api_key_var = DEFAULT_KEY_VARIABLE;
    inference->timeout_ms = (uint64_t)(1000 * t->timeout_seconds);
    gather_headers(t);
    t->headers = access_headers(inference->api_key_var, t->extra_headers, err);
    return t->headers != NULL;
}

struct contact {
    struct target *target;
    const char *base_url;
    bool reached;
    struct error why;
};

static void keep_model_names(struct target *t, struct span body)
{
    struct error ignored;
    json_t *listing = json_parse(body, &ignored);
    const json_t *models = json_object_get(listing, "data");
    for (size_t i = 0; i < json_array_size(models); i++) {
        json_t *id = json_object_get(json_array_get(models, i), "id");
        if (json_is_string(id))
            json_array_append(t->listed_models, id);
    }
    json_decref(listing);
}

static void on_listing(void *arg, const struct http_reply *reply)
{
    struct contact *c = arg;
    c->reached = reply->status != 0;
    if (c->reached) {
        keep_model_names(c->target, reply->body);
        return;
    }
    fault_of_http(reply, NULL, &c->why);
    error_add_context(&c->why, "cannot reach %s", c->base_url);
    if (reply->untrusted)
        access_add_remedy(&c->why, reply, c->target->inference.api_key_var);
    else
        error_set(&c->why, ERROR_FAILED, "%s; start the server, or name another with -b URL",
                  c->why.text);
}

static bool lists_model(const struct target *t, const char *model)
{
    for (size_t i = 0; i < json_array_size(t->listed_models); i++)
        if (span_is(json_span(json_array_get(t->listed_models, i)), model))
            return true;
    return false;
}

static const char *default_model(const struct target *t)
{
    if (json_array_size(t->listed_models) == 1)
        return json_string_value(json_array_get(t->listed_models, 0));
    return lists_model(t, "openai/" DEFAULT_MODEL) ? "openai/" DEFAULT_MODEL : DEFAULT_MODEL;
}

bool target_reach(struct target *t, struct error *err)
{
    const struct inference *inference = &t->inference;
    struct contact c = {.target = t};
    for (size_t i = 0; i < json_array_size(inference->base_urls) && !c.reached; i++) {
        c.base_url = json_string_value(json_array_get(inference->base_urls, i));
        char *url = url_join(c.base_url, "models");
        struct http_request request = {
            .url = url,
            .headers = (const char *const *)t->headers,
            .timeout_ms = inference->timeout_ms < LISTING_TIMEOUT_MS ? inference->timeout_ms
                                                                     : LISTING_TIMEOUT_MS,
            .max_reply_bytes = inference->max_reply_bytes,
        };
        http_send_and_wait(inference->ca_file, &request, on_listing, &c);
        free(url);
    }
    if (!c.reached)
        *err = c.why;
    else if (!t->model)
        t->model = default_model(t);
    return c.reached;
}

const char *target_url(const struct target *t)
{
    return json_string_value(json_array_get(t->inference.base_urls, 0));
}
