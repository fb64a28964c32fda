#include "worker/model/dialects.h"

#include "base/json.h"
#include "base/net/url.h"
#include "base/text.h"
#include "proto/dialect_table.h"
#include "worker/model/ids.h"

enum { MAX_SEARCHED_BYTES = 64 * 1024 };

enum fault dialects_fault_of(const struct http_reply *reply, const char *const *headers,
                             struct error *why)
{
    struct http_reply meant = *reply;
    long hidden_status = reply->status == 200 ? fault_hidden_status(reply->body) : 0;
    meant.status = hidden_status ? hidden_status : reply->status;
    enum fault plain = fault_of_http(&meant, headers, why), known = FAULT_NONE;
    if (!plain || !reply->status)
        return plain;
    char *body = span_dup(text_cut(reply->body, MAX_SEARCHED_BYTES));
    for (size_t i = 0; DIALECTS[i] && !known; i++)
        known = fault_by_rules(DIALECTS[i]->rules, meant.status, body);
    free(body);
    return known ? known : plain;
}

void dialects_add_token_fields(struct buf *request)
{
    buf_add_text(request, "\"logprobs\":true,");
    for (size_t i = 0; DIALECTS[i]; i++)
        if (DIALECTS[i]->token_fields)
            buf_add_text(request, DIALECTS[i]->token_fields);
}

void dialects_add_label_fields(struct buf *request)
{
    for (size_t i = 0; DIALECTS[i]; i++)
        if (DIALECTS[i]->label_fields)
            buf_add_text(request, DIALECTS[i]->label_fields);
}

void dialects_add_prompt_ids(struct buf *request, struct span ids)
{
    for (size_t i = 0; DIALECTS[i]; i++) {
        if (!DIALECTS[i]->before_prompt_ids)
            continue;
        buf_add_text(request, DIALECTS[i]->before_prompt_ids);
        ids_write(request, ids);
        buf_add_text(request, DIALECTS[i]->after_prompt_ids);
    }
}

const char *dialects_limit_key(const char *base_url)
{
    for (size_t i = 0; DIALECTS[i]; i++)
        if (DIALECTS[i]->host && url_has_host(base_url, DIALECTS[i]->host))
            return DIALECTS[i]->limit_key;
    return NULL;
}

/* A gateway may list many models, and an adapter has no length of its own. */
uint64_t dialects_listed_context(struct span listing)
{
    json_t *root = json_parse(listing, &(struct error){0}), *model;
    json_int_t longest = 0;
    size_t index;
    json_array_foreach (json_object_get(root, "data"), index, model) {
        json_int_t length = json_integer_at(model, "max_model_len");
        longest = length > longest ? length : longest;
    }
    json_decref(root);
    return (uint64_t)longest;
}

static uint64_t count_between(struct span text, const char *before, const char *after)
{
    size_t from = text_find(text, before, 0);
    size_t to = from == TEXT_NOT_FOUND ? from : text_find(text, after, from + strlen(before));
    int64_t count;
    if (to == TEXT_NOT_FOUND || !text_to_int(span_slice(text, from + strlen(before), to), &count))
        return 0;
    return count > 0 ? (uint64_t)count : 0;
}

static uint64_t stated(struct span body, enum stated_length length)
{
    uint64_t count = 0;
    for (size_t i = 0; DIALECTS[i] && !count; i++)
        if (DIALECTS[i]->stated[length].before)
            count = count_between(body, DIALECTS[i]->stated[length].before,
                                  DIALECTS[i]->stated[length].after);
    return count;
}

struct crowding dialects_read_crowding(struct span body, uint64_t limit)
{
    body = text_cut(body, MAX_SEARCHED_BYTES);
    uint64_t context = stated(body, STATED_CONTEXT), total = stated(body, STATED_TOTAL);
    uint64_t input = total > limit ? total - limit : stated(body, STATED_INPUT);
    /* Some releases of SGLang refuse a request that would fill the context exactly. */
    return (struct crowding){context, input && input < context ? context - input - 1 : 0};
}
