/* The `judge` reward: a chat model is asked about the rollout. */
#include "base/stop_string.h"
#include "base/text.h"
#include "envs/custom/template.h"
#include "envs/custom/verdict.h"
#include "envs/reward_type.h"
#include "envs/services/service.h"

#define CHAT_PATH "/chat/completions"

enum { QUOTED_BYTES = 200 };

struct judge {
    struct fields place; /* For blaming a line later on. */
    struct service service;
    char *url;
    struct buf probe;
    const char *name, *model, *system;
    json_t *sampling;
    struct text_template prompt;
    struct verdict_reader reader;
};

static void write_body(const struct judge *j, struct span question, struct buf *out)
{
    json_t *body = mem_check(j->sampling ? json_copy(j->sampling) : json_object()),
           *messages = json_array();
    if (j->system)
        json_array_append_new(messages,
                              json_pack("{ss ss}", "role", "system", "content", j->system));
    json_array_append_new(messages,
                          json_pack("{ss so}", "role", "user", "content", json_of_span(question)));
    json_object_update_new(body, json_pack("{ss so}", "model", j->model, "messages", messages));
    json_write(out, body);
    json_decref(body);
}

static void add_content(struct buf *out, const json_t *message)
{
    const json_t *content = json_object_get(message, "content");
    buf_add_span(out, json_span(content));
    for (size_t i = 0; i < json_array_size(content); i++)
        buf_add_span(out, json_span(json_object_get(json_array_get(content, i), "text")));
}

static json_t *string_take(struct buf *text)
{
    json_t *string = json_of_span(text_trim(buf_span(text)));
    buf_free(text);
    return string;
}

static json_t *last_question(const json_t *prompt)
{
    struct buf text = {0};
    for (size_t i = json_array_size(prompt); i-- > 0 && !text.size;)
        if (span_is(json_span(json_object_get(json_array_get(prompt, i), "role")), "user"))
            add_content(&text, json_array_get(prompt, i));
    return string_take(&text);
}

/* Thinking is left out, so that the model is not trained to think for the judge. */
static struct span without_thought(struct span reply)
{
    return reply_ends_in_thought(reply) ? span_of("") : text_trim(reply_after_thought(reply));
}

static json_t *transcript_of(const struct attempt *attempt)
{
    const json_t *prompt = json_object_get(attempt->example, "prompt");
    struct buf text = {0};
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        buf_printf(&text,
                   "\n\n%s: ", json_span(json_object_get(json_array_get(prompt, i), "role")).data);
        add_content(&text, json_array_get(prompt, i));
    }
    for (size_t i = 0; i < attempt->completion->count; i++) {
        const struct message *m = &attempt->completion->messages[i];
        buf_printf(&text, "\n\n%s: ", chat_role_name(m->role));
        buf_add_span(&text, m->role == CHAT_ASSISTANT ? without_thought(buf_span(&m->content))
                                                      : buf_span(&m->content));
        for (const struct tool_call *call = m->calls; call < m->calls + m->call_count; call++)
            buf_printf(&text, "[calls %s %s]", buf_text(&call->name), buf_text(&call->arguments));
    }
    return string_take(&text);
}

/* The rollout's parts hide any field of the row with the same name. */
static void fill_prompt(const struct judge *j, const struct attempt *attempt, struct row row,
                        struct buf *out)
{
    json_t *info = json_object_get(attempt->example, "info");
    row.cells = false;
    row.value = mem_check(json_is_object(info) ? json_copy(info) : json_object());
    json_object_update_new(
        row.value,
        json_pack("{sO* so so so so so*}", "info", info, "prompt",
                  last_question(json_object_get(attempt->example, "prompt")), "completion",
                  json_of_span(without_thought(replies_last(attempt->replies))), "parsed",
                  json_of_span(attempt->answer), "answer", json_of_span(attempt->gold),
                  "transcript",
                  template_uses(&j->prompt, "transcript") ? transcript_of(attempt) : NULL));
    template_fill(&j->prompt, &row, out);
    json_decref(row.value);
}

static void check_example(const void *state, const json_t *example, struct row *row)
{
    const struct judge *j = state;
    struct attempt blank = {.example = example,
                            .completion = &(struct transcript){0},
                            .replies = &(struct replies){0},
                            .answer = span_of(""),
                            .gold = span_of("")};
    struct buf text = {0};
    fill_prompt(j, &blank, *row, &text);
    buf_free(&text);
    if (template_uses(&j->prompt, "answer") && !json_span(json_object_get(example, "answer")).size)
        row_refuse(row, NULL, "has no gold answer; give `answer` in [prompt]");
    if (!row_ok(row))
        fields_blame(&j->place, "prompt", "does not fit", row->err);
}

/* A saved rollout has been through no check_example, so the prompt may not fill. */
static bool write_question(const struct judge *j, const struct attempt *attempt, struct buf *out,
                           struct error *err)
{
    err->kind = ERROR_NONE;
    fill_prompt(j, attempt, (struct row){.file = "the rollout", .number = 1, .err = err}, out);
    return !err->kind;
}

static enum env_status ask(void *state, const struct attempt *attempt,
                           __attribute__((unused)) size_t count, struct env_exchange *exchange,
                           struct error *err)
{
    const struct judge *j = state;
    if (!attempt->has_answer && template_uses(&j->prompt, "parsed"))
        return ENV_DONE;
    struct buf question = {0};
    bool ok = write_question(j, attempt, &question, err);
    write_body(j, buf_span(&question), &exchange->body);
    buf_free(&question);
    env_exchange_ask(exchange, &j->service, buf_span(&exchange->body));
    return ok ? ENV_CALL : ENV_HOPELESS;
}

static void restore_stop(const struct judge *j, const json_t *choice, struct buf *text)
{
    const json_t *named = json_object_get(choice, "stop_reason");
    named = named ? named : json_object_get(choice, "matched_stop");
    struct span met = json_span(named);
    stop_string_restore(text, j->sampling, named ? &met : NULL);
}

/* Appends the text of a chat completion. */
static bool read_chat(const struct judge *j, const struct http_reply *reply, struct buf *text,
                      bool *is_cut, struct error *err)
{
    if (reply->status == 404)
        return service_refuse(&j->service, reply, "is not there; check `url` and `model`", err);
    if (!service_succeeded(&j->service, reply, err))
        return false;
    json_t *body = json_parse_rounding(reply->body, &(struct error){0});
    const json_t *choice = json_array_get(json_object_get(body, "choices"), 0);
    bool ok = json_is_object(json_object_get(choice, "message"));
    add_content(text, json_object_get(choice, "message"));
    service_blank_key(&j->service, text);
    struct span finish = json_span(json_object_get(choice, "finish_reason"));
    *is_cut = span_is(finish, "length") || span_is(finish, "abort") ||
              span_is(finish, "content_filter") || span_is(finish, "error");
    if (!*is_cut)
        restore_stop(j, choice, text);
    json_decref(body);
    return ok || service_refuse(&j->service, reply, "sent no chat completion", err);
}

static bool read_verdict(const struct judge *j, struct span text, bool is_cut, double *value,
                         struct error *err)
{
    if (is_cut)
        error_set(err, ERROR_FAILED,
                  "it was cut off; if by its token limit, raise that in `sampling`");
    else if (verdict_read(&j->reader, without_thought(text), value, err))
        return true;
    size_t from = text.size > QUOTED_BYTES ? text_cut(text, text.size - QUOTED_BYTES).size : 0;
    char end[2 * QUOTED_BYTES];
    text_copy_printable(end, sizeof end, span_slice(text, from, text.size));
    return error_prefix(err, "the judge at %s said \"%s%s\", which cannot be read", j->url,
                        from ? "..." : "", end);
}

static enum env_status read_reply(void *state, const struct attempt *attempt,
                                  __attribute__((unused)) size_t count,
                                  struct env_exchange *exchange, double *value, struct error *err)
{
    const struct judge *j = state;
    struct buf text = {0};
    bool is_cut = false;
    bool ok = read_chat(j, exchange->reply, &text, &is_cut, err) &&
              read_verdict(j, buf_span(&text), is_cut, value, err);
    if (ok)
        score_add_note(attempt->score, j->name, without_thought(buf_span(&text)));
    buf_free(&text);
    return ok ? ENV_DONE : ENV_REFUSED;
}

/* The caller frees it. */
static char *chat_url(const char *given)
{
    const char *query = given + strcspn(given, "?");
    struct span base = {given, (size_t)(query - given)};
    base.size -= text_ends_with(base, "/");
    return mem_printf("%.*s%s%s", SPAN_ARGS(base), text_ends_with(base, CHAT_PATH) ? "" : CHAT_PATH,
                      query);
}

static struct reward open_judge(void *state, struct fields *table, const struct reward_site *site)
{
    static const char *const OURS[] = {"model", "messages", "stream", "n"};
    struct judge *j = state;
    j->place = *table;
    j->name = site->name;
    j->service = service_open(table, "judge");
    j->service.url = j->url = chat_url(j->service.url);
    j->model = fields_required_string(table, "model");
    j->system = fields_string(table, "system", NULL);
    j->sampling = fields_object(table, "sampling");
    for (size_t i = 0; i < COUNT_OF(OURS); i++)
        if (json_object_get(j->sampling, OURS[i]))
            fields_refuse(table, "sampling", "cannot set `%s`; remove it", OURS[i]);
    fields_require(table, "prompt");
    j->prompt = template_read(table, "prompt");
    if (fields_any(table, "prompt") && !template_uses(&j->prompt, "completion") &&
        !template_uses(&j->prompt, "parsed") && !template_uses(&j->prompt, "transcript"))
        fields_refuse(table, "prompt",
                      "shows the judge nothing that the model wrote; add {{completion}}, "
                      "{{parsed}} or {{transcript}}");
    j->reader = verdict_reader_open(table);
    write_body(j, span_of("Reply with the word yes."), &j->probe);
    j->service.probe = j->probe.data;
    return (struct reward){.ask = ask, .read = read_reply, .arg = j};
}

static void close_judge(void *state)
{
    struct judge *j = state;
    service_free(&j->service);
    template_free(&j->prompt);
    verdict_reader_free(&j->reader);
    buf_free(&j->probe);
    free(j->url);
}

struct check {
    const struct judge *judge;
    struct error *err;
};

/* One that is only throttled is there. */
static void on_probe_reply(void *arg, const struct http_reply *reply)
{
    const struct check *check = arg;
    struct buf text = {0};
    if (reply->status != 429)
        read_chat(check->judge, reply, &text, &(bool){0}, check->err);
    buf_free(&text);
}

static bool check(void *state, struct error *err)
{
    const struct judge *j = state;
    if (!service_check_key(&j->service, err))
        return false;
    struct env_exchange exchange = {0};
    env_exchange_ask(&exchange, &j->service, buf_span(&j->probe));
    http_send_and_wait(NULL, &exchange.request, on_probe_reply, &(struct check){j, err});
    return !err->kind;
}

static bool thaw(void *state, __attribute__((unused)) json_t *learned, struct error *err)
{
    return service_check_key(&((struct judge *)state)->service, err);
}

const struct reward_type JUDGE_REWARD = {
    .state_size = sizeof(struct judge),
    .is_costly = true,
    .open = open_judge,
    .close = close_judge,
    .check = check,
    .thaw = thaw,
    .check_example = check_example,
};
