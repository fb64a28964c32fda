/* rollq doctor: whether an endpoint can serve a training run. */
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/doctor/trial.h"
#include "envs/scoring/replies.h"
#include "worker/model/ids.h"
#include "worker/model/segments.h"

#define QUESTION "What is two plus three? Answer in one short sentence."
#define TOOL_QUESTION "What is the weather in Paris? Use the get_weather tool."
#define TOKENS_REMEDY "use a current vLLM, SGLang or llama.cpp, or set tokens = false"

/* The long limit leaves a reasoning model room to think before it calls the tool. */
enum { SHORT_REPLY_TOKENS = 64, LONG_REPLY_TOKENS = 768 };

enum mark { MARK_OK, MARK_WARN, MARK_FAIL, MARK_SKIP };

struct doctor {
    struct target target;
    unsigned failures;
};

/* Returns whether the check passed. */
PRINTF_LIKE(4)
static bool note(struct doctor *d, enum mark mark, const char *check, const char *format, ...)
{
    static const char *const MARKS[] = {"ok", "warn", "FAIL", "skip"};
    char text[2048], printable[sizeof text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_copy_printable(printable, sizeof printable, span_of(text));
    printf("%-5s %-11s %s\n", MARKS[mark], check, printable);
    fflush(stdout);
    d->failures += mark == MARK_FAIL;
    return mark == MARK_OK;
}

static size_t count_ids(const struct buf *ids)
{
    return ids_count(buf_span(ids));
}

static bool check_reachable(struct doctor *d)
{
    struct error why;
    if (!target_reach(&d->target, &why))
        return note(d, MARK_FAIL, "reachable", "%s", why.text);
    return note(d, MARK_OK, "reachable", "%s", target_url(&d->target));
}

static void refuse_chat(struct doctor *d, const struct trial *t)
{
    const char *listed = json_string_value(json_array_get(d->target.listed_models, 0));
    if (t->fault == FAULT_DENIED)
        note(d, MARK_FAIL, "chat", "%s", t->why.text);
    else if (t->fault != FAULT_NOT_FOUND)
        note(d, MARK_FAIL, "chat", "%s; see the server's log", t->why.text);
    else if (listed)
        note(d, MARK_FAIL, "chat", "%s; name a model that the server lists, such as -m %s",
             t->why.text, listed);
    else
        note(d, MARK_FAIL, "chat", "%s; check the model's name, and that the URL ends with /v1",
             t->why.text);
}

static void check_reasoning(struct doctor *d, const struct message *message)
{
    struct span content = buf_span(&message->content);
    if (message->reasoning.size)
        note(d, MARK_OK, "reasoning", "in a field of its own; rollq puts it back for scoring");
    else if (text_count(content, THINK_OPEN) || text_count(content, THINK_CLOSE))
        note(d, MARK_OK, "reasoning", "inside the reply, in think tags");
    else
        note(d, MARK_OK, "reasoning", "none in this reply");
}

static void accept_chat(struct doctor *d, const struct reply *reply)
{
    const char *model = d->target.model;
    const char *base = json_string_value(json_array_get(d->target.listed_models, 0));
    if (reply->is_sglangs && base && strcmp(model, base) != 0 && !strchr(model, ':'))
        note(d, MARK_WARN, "chat",
             "SGLang answers to any name with its base model; if %s is an adapter, call it %s:%s",
             model, base, model);
    else
        note(d, MARK_OK, "chat", "%s answers", model);
}

/* As `rollq eval` asks, with none of the fields that a hosted API may refuse. */
static bool check_chat(struct doctor *d)
{
    struct trial t;
    trial_start(&t, &d->target,
                &(struct trial_options){.question = QUESTION, .max_tokens = SHORT_REPLY_TOKENS});
    bool ok = trial_ask(&t);
    if (ok) {
        accept_chat(d, &t.turn.reply);
        check_reasoning(d, &t.turn.reply.message);
    } else {
        refuse_chat(d, &t);
    }
    trial_free(&t);
    return ok;
}

static bool check_sampled_ids(struct doctor *d, struct trial *t)
{
    if (!trial_ask(t))
        return note(d, MARK_FAIL, "token ids", "%s; " TOKENS_REMEDY, t->why.text);
    if (!t->turn.reply.ids.size && segments_check_sample(&t->turn.reply, &t->why))
        return note(d, MARK_FAIL, "token ids", "%s; " TOKENS_REMEDY, t->why.text);
    return note(d, MARK_OK, "token ids", "%zu sampled", count_ids(&t->turn.reply.ids));
}

static bool check_logprobs(struct doctor *d, struct trial *t)
{
    if (segments_check_sample(&t->turn.reply, &t->why))
        return note(d, MARK_FAIL, "logprobs", "%s; " TOKENS_REMEDY, t->why.text);
    return note(d, MARK_OK, "logprobs", "a finite one for each token");
}

static bool check_prompt_ids(struct doctor *d, struct trial *t)
{
    if (!trial_get_prompt_ids(t))
        return note(d, MARK_FAIL, "prompt ids", "%s; " TOKENS_REMEDY, t->why.text);
    return note(d, MARK_OK, "prompt ids", "%zu, %s", count_ids(&t->turn.reply.prompt_ids),
                t->prompt_ids_fetched ? "from /apply-template and /tokenize" : "in the reply");
}

static bool check_tokens(struct doctor *d, struct trial *t)
{
    if (!check_sampled_ids(d, t)) {
        note(d, MARK_SKIP, "logprobs", "needs token ids");
        note(d, MARK_SKIP, "prompt ids", "needs token ids");
        return false;
    }
    bool has_logprobs = check_logprobs(d, t);
    return check_prompt_ids(d, t) && has_logprobs;
}

static bool check_tool_calls(struct doctor *d, struct trial *t)
{
    static const char REMEDY[] =
        "for an environment with tools, use a model trained for them, with "
        "--enable-auto-tool-choice and --tool-call-parser (vLLM), "
        "--tool-call-parser (SGLang) or --jinja (llama.cpp)";
    if (!trial_ask(t))
        return note(d, MARK_WARN, "tool calls", "%s; %s", t->why.text, REMEDY);
    if (!t->turn.reply.message.call_count)
        return note(d, MARK_WARN, "tool calls", "the reply has none; %s", REMEDY);
    return note(d, MARK_OK, "tool calls", "the model called %s",
                buf_text(&t->turn.reply.message.calls[0].name));
}

/* Adds the reply, and then its tools' results or else a second question, which it returns. */
static json_t *continue_conversation(struct trial *t, struct message *said)
{
    for (size_t i = 0; i < said->call_count; i++)
        if (!said->calls[i].id.size)
            buf_printf(&said->calls[i].id, "call_%zu", i);
    request_add(&t->request, said);
    json_t *news = json_array();
    struct message next = {.role = said->call_count ? CHAT_TOOL : CHAT_USER};
    buf_add_text(&next.content, said->call_count ? "Sunny." : "And two plus four?");
    for (size_t i = 0; i < said->call_count || i == 0; i++) {
        buf_truncate(&next.tool_call_id, 0);
        if (said->call_count)
            buf_add_span(&next.tool_call_id, buf_span(&said->calls[i].id));
        request_add(&t->request, &next);
        json_array_append_new(news, message_to_json(&next));
    }
    message_free(&next);
    return news;
}

static bool add_to_segments(struct trial *t, struct rollout_record *record)
{
    if (segments_check_sample(&t->turn.reply, &t->why) || !trial_get_prompt_ids(t))
        return false;
    segments_add(record, &t->turn.reply);
    return true;
}

static void check_second_turn(struct doctor *d, struct trial *t)
{
    struct rollout_record record = {0};
    struct message said = t->turn.reply.message;
    t->turn.reply.message = (struct message){0};
    bool ok = add_to_segments(t, &record);
    struct bridge_ends ends = {.prompt_count = count_ids(&t->turn.reply.prompt_ids),
                               .reply = &said};
    if (ok) {
        ends.earlier = buf_span(&record.segments->token_ids);
        ok = trial_ask_with_ids(t, ends, continue_conversation(t, &said));
    }
    if (!ok || !add_to_segments(t, &record))
        note(d, MARK_WARN, "turn two", "%s; if that repeats, use single-turn environments only",
             t->why.text);
    else if (t->took_ids)
        note(d, MARK_OK, "turn two", "it is sent as token ids, so a rollout is one segment");
    else if (record.segment_count == 1)
        note(d, MARK_OK, "turn two", "its prompt extends turn one, so a rollout is one segment");
    else
        note(d, MARK_WARN, "turn two",
             "its prompt does not extend turn one, so each turn is a segment: still exact, but "
             "more tokens to train on; use a chat template that leaves earlier turns as they are");
    segments_free(&record);
    message_free(&said);
}

static json_t *weather_tool(void)
{
    return json_pack("[{ss s{ss ss s{ss s{s{ss}} s[s]}}}]", "type", "function", "function", "name",
                     "get_weather", "description", "Gives the current weather in a city.",
                     "parameters", "type", "object", "properties", "city", "type", "string",
                     "required", "city");
}

static void check_training(struct doctor *d)
{
    struct trial plain, with_tool;
    trial_start(&plain, &d->target,
                &(struct trial_options){
                    .question = QUESTION, .max_tokens = SHORT_REPLY_TOKENS, .tokens = true});
    bool tokens = check_tokens(d, &plain);

    json_t *tools = weather_tool();
    trial_start(&with_tool, &d->target,
                &(struct trial_options){.question = TOOL_QUESTION,
                                        .tools = tools,
                                        .max_tokens = LONG_REPLY_TOKENS,
                                        .tokens = tokens});
    bool calls = check_tool_calls(d, &with_tool);
    if (tokens)
        check_second_turn(d, calls ? &with_tool : &plain);
    else
        note(d, MARK_SKIP, "turn two", "needs token ids, logprobs and prompt ids");
    json_decref(tools);
    trial_free(&with_tool);
    trial_free(&plain);
}

static void examine(struct doctor *d, struct error *err)
{
    if (!check_reachable(d) || !check_chat(d)) {
        error_set(err, ERROR_FAILED, "this endpoint cannot be used");
        return;
    }
    check_training(d);
    if (d->failures)
        error_set(
            err, ERROR_FAILED,
            "this endpoint cannot serve a run with tokens = true; it will do for `rollq eval`");
    else
        puts("\nThis endpoint can serve a run with tokens = true.");
}

int command_doctor(int argc, char **argv)
{
    struct doctor d = {0};
    target_init(&d.target);
    const struct usage usage = {
        .command = "doctor",
        .summary =
            "Checks, with a few short requests, that an inference server gives the token ids\n"
            "and logprobs that training needs. Exits 1 if it does not.",
        .example = "rollq doctor -b http://localhost:8000/v1",
        .flags = d.target.flags,
    };
    int status;
    if (flags_parse(&usage, argc, argv, &status)) {
        struct error err = {0};
        if (target_resolve(&d.target, &err))
            examine(&d, &err);
        status = command_finish(&err);
    }
    target_free(&d.target);
    return status;
}
