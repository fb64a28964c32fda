#include "envs/custom/toolbox.h"

#include <stddef.h>

#include "envs/registry.h"

static void open_source(struct toolbox *box, struct fields f, const char *folder)
{
    struct tool_source *source = &box->sources[box->count++];
    source->place = f;
    source->type = registry_tool_source(&f);
    source->state = mem_new(1, source->type->state_size);
    source->session_at = box->session_bytes;
    box->session_bytes +=
        (source->type->session_size / sizeof(max_align_t) + 1) * sizeof(max_align_t);
    source->only = fields_names(&f, "only");
    source->counts_errors = source->type->count_errors && fields_bool(&f, "count_errors", false);
    box->counts_errors |= source->counts_errors;
    if (source->type->load && box->corpus)
        fields_refuse(&f, NULL, "names %s a second time; remove one", source->type->name);
    if (source->type->load)
        box->corpus = source;
    box->downloads |= source->type->open(source->state, &f, folder);
    box->keeps_state |= source->type->keeps_state && source->type->keeps_state(source->state);
    fields_close(&f);
}

void toolbox_open(struct toolbox *box, struct fields *top, const char *folder)
{
    size_t count = json_array_size(fields_list(top, "tools"));
    if (count > TOOLBOX_MAX_SOURCES)
        fields_refuse(top, "tools", "has more than the limit of %d tables", TOOLBOX_MAX_SOURCES);
    for (size_t i = 0; i < count && !top->err->kind; i++)
        open_source(box, fields_item(top, "tools", i), folder);
}

void toolbox_free(struct toolbox *box)
{
    for (size_t i = 0; i < box->count; i++) {
        box->sources[i].type->close(box->sources[i].state);
        free(box->sources[i].state);
        json_decref(box->sources[i].tools);
    }
}

bool toolbox_load(struct toolbox *box, struct error *err)
{
    if (!box->corpus || box->corpus->type->load(box->corpus->state, err))
        return true;
    if (err->kind == ERROR_INVALID)
        fields_blame(&box->corpus->place, "data", "cannot be used:", err);
    return false;
}

static const char *name_of(const json_t *tool)
{
    return json_span(json_object_get(json_object_get(tool, "function"), "name")).data;
}

static json_t *find_tool(const json_t *tools, struct span name)
{
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (span_is(name, name_of(json_array_get(tools, i))))
            return json_array_get(tools, i);
    return NULL;
}

static void join_names(const json_t *tools, struct buf *out)
{
    for (size_t i = 0; i < json_array_size(tools); i++)
        buf_printf(out, "%s%s", i ? ", " : "", name_of(json_array_get(tools, i)));
}

/* A new list. */
static json_t *choose_tools(json_t *all, const json_t *only, struct fields *place)
{
    if (!only)
        return json_incref(all);
    json_t *chosen = mem_check(json_array());
    struct buf names = {0};
    join_names(all, &names);
    for (size_t i = 0; i < json_array_size(only); i++) {
        struct span name = json_span(json_array_get(only, i));
        if (json_array_append(chosen, find_tool(all, name)) != 0)
            fields_refuse(place, "only", "names \"%s\", but the tools are: %s", name.data,
                          buf_text(&names));
    }
    buf_free(&names);
    return chosen;
}

static void list_source(struct tool_source *source, struct fields *place)
{
    json_t *all = source->type->list(source->state, place->err);
    if (all && !json_array_size(all))
        fields_refuse(place, NULL, "names a server that has no tools");
    if (all)
        source->tools = choose_tools(all, source->only, place);
    json_decref(all);
}

static void offer(const struct tool_source *source, json_t *offered, struct fields *place)
{
    size_t index;
    json_t *tool;
    json_array_foreach (source->tools, index, tool) {
        if (find_tool(offered, span_of(name_of(tool))))
            fields_refuse(place, NULL, "offers a second tool named \"%s\"; choose with `only`",
                          name_of(tool));
        json_array_append(offered, tool);
    }
}

bool toolbox_list(struct toolbox *box, json_t *offered, struct error *err)
{
    json_array_clear(offered);
    for (size_t i = 0; i < box->count && !err->kind; i++) {
        struct tool_source *source = &box->sources[i];
        struct fields place = source->place;
        place.err = err;
        if (!source->tools)
            list_source(source, &place);
        offer(source, offered, &place);
        if (source->type->note_offer)
            source->type->note_offer(source->state, source->tools);
    }
    return !err->kind;
}

void toolbox_freeze(const struct toolbox *box, json_t *learned)
{
    for (size_t i = 0; i < box->count; i++)
        json_array_append(learned, box->sources[i].tools);
}

bool toolbox_thaw(struct toolbox *box, const json_t *learned, struct span corpus, json_t *offered,
                  struct error *err)
{
    for (size_t i = 0; i < box->count; i++)
        box->sources[i].tools = json_incref(json_array_get(learned, i));
    for (size_t i = 0; i < box->count; i++)
        if (!box->sources[i].type->thaw(box->sources[i].state, corpus, err))
            return false;
    return toolbox_list(box, offered, err);
}

static void refuse_unknown(const struct toolbox *box, struct buf *result)
{
    struct buf text = {0};
    buf_add_text(&text, "Unknown tool. The tools are: ");
    for (size_t i = 0; i < box->count; i++) {
        join_names(box->sources[i].tools, &text);
        buf_add_text(&text, i + 1 < box->count ? ", " : ".");
    }
    tool_write_error(result, buf_text(&text));
    buf_free(&text);
}

static void *session_in(void *block, const struct tool_source *source)
{
    return (char *)block + source->session_at;
}

static bool join_line(const struct tool_source *source, struct episode *e)
{
    return source->type->join_line &&
           source->type->join_line(source->state, session_in(e->state, source));
}

enum env_status toolbox_call(struct toolbox *box, struct episode *e, const struct tool_call *call,
                             struct buf *result, struct error *err)
{
    if (!e->state)
        e->state = mem_new(1, box->session_bytes + 1);
    for (struct tool_source *source = box->sources; source < box->sources + box->count; source++) {
        if (!find_tool(source->tools, buf_span(&call->name)))
            continue;
        /* With every line in one order, no two rollouts wait for each other's sessions. */
        if (join_line(source, e))
            for (size_t i = 0; i < box->count; i++)
                join_line(&box->sources[i], e);
        return source->type->call(source->state, session_in(e->state, source), call, &e->exchange,
                                  result, err);
    }
    refuse_unknown(box, result);
    return ENV_DONE;
}

void toolbox_release(struct toolbox *box, struct episode *e)
{
    for (struct tool_source *source = box->sources; source < box->sources + box->count; source++)
        if (e->state && source->type->release)
            source->type->release(source->state, session_in(e->state, source));
}

enum env_status toolbox_close(struct toolbox *box, struct episode *e)
{
    struct env_exchange *exchange = &e->exchange;
    toolbox_release(box, e);
    /* The engine frees them there, however the closing ends. */
    if (e->state)
        exchange->memory = e->state;
    e->state = NULL;
    while (exchange->memory && exchange->stage < box->count) {
        const struct tool_source *source = &box->sources[exchange->stage++];
        if (source->type->end_session &&
            source->type->end_session(source->state, session_in(exchange->memory, source),
                                      exchange))
            return ENV_CALL;
    }
    return ENV_DONE;
}

/* As in a saved transcript, which does not say what was an error. */
static bool was_played_elsewhere(const struct episode *e)
{
    for (size_t i = 0; i < e->completion.count && !e->state; i++)
        if (e->completion.messages[i].role == CHAT_TOOL)
            return true;
    return false;
}

bool toolbox_measure(const struct toolbox *box, struct episode *e, struct error *err)
{
    if (!box->counts_errors || was_played_elsewhere(e))
        return true;
    unsigned errors = 0;
    for (const struct tool_source *s = box->sources; s < box->sources + box->count; s++)
        if (e->state && s->counts_errors)
            errors += s->type->count_errors(session_in(e->state, s));
    return score_add_metric(&e->score, TOOLBOX_ERRORS_METRIC, errors, err);
}
