#include "sim/guess.h"

#include <inttypes.h>

#include "base/text.h"
#include "sim/words.h"

enum { MIN_ID_DIGITS = 5, MAX_QUERY_BYTES = 200 };

/* What the conversation offers as arguments. */
struct clues {
    struct words ids;
    struct words queries;
};

static void collect_quotations(struct words *found, struct span text)
{
    size_t open, close = 0;
    for (size_t at = 0; (open = text_find(text, "\"", at)) != TEXT_NOT_FOUND &&
                        (close = text_find(text, "\"", open + 1)) != TEXT_NOT_FOUND;
         at = close + 1)
        words_add(found, span_slice(text, open + 1, close));
}

static void collect_clues(struct clues *clues, const struct chat_request *r)
{
    words_collect(&clues->ids, r->question, "0123456789", MIN_ID_DIGITS);
    if (!clues->ids.count) {
        /* The first is a search's best hit. */
        words_collect(&clues->ids, r->tool_result, "0123456789", MIN_ID_DIGITS);
        clues->ids.count = clues->ids.count ? 1 : 0;
    }
    collect_quotations(&clues->queries, r->question);
    if (!clues->queries.count)
        words_add(&clues->queries, text_cut(r->question, MAX_QUERY_BYTES));
}

static json_t *parameters_of(const json_t *tool)
{
    json_t *schema = json_object_get(json_object_get(tool, "function"), "parameters");
    return json_object_get(schema, "properties");
}

static bool names_an_id(const char *parameter)
{
    return text_ends_with(span_of(parameter), "id");
}

static bool takes_an_id(const json_t *tool)
{
    const char *name;
    json_t *schema;
    json_object_foreach (parameters_of(tool), name, schema)
        if (names_an_id(name))
            return true;
    return false;
}

/* Looks an id up when it has one, and otherwise searches. */
static json_t *pick_tool(const json_t *tools, bool has_id, struct rng *rng)
{
    json_t *picked = json_array_get(tools, rng_below(rng, json_array_size(tools)));
    size_t index, suitable = 0;
    json_t *tool;
    json_array_foreach (tools, index, tool)
        if (takes_an_id(tool) == has_id && rng_below(rng, ++suitable) == 0)
            picked = tool;
    return picked;
}

static json_t *guess_value(const char *name, const json_t *schema, const struct clues *clues,
                           size_t turn, struct rng *rng)
{
    json_t *allowed = json_object_get(schema, "enum");
    if (json_array_size(allowed))
        return json_incref(json_array_get(allowed, rng_below(rng, json_array_size(allowed))));

    const struct words *source =
        names_an_id(name) && clues->ids.count ? &clues->ids : &clues->queries;
    struct span text = source->items[turn % source->count];
    json_t *types = json_object_get(schema, "type");
    struct span type = json_span(json_is_array(types) ? json_array_get(types, 0) : types);
    if (span_is(type, "integer") || span_is(type, "number")) {
        int64_t number;
        return json_integer(text_to_int(text, &number) ? number : 1 + (int64_t)rng_below(rng, 5));
    }
    if (span_is(type, "boolean"))
        return json_boolean(rng_below(rng, 2));
    if (span_is(type, "array"))
        return json_array();
    return span_is(type, "object") ? json_object() : json_of_span(text);
}

void guess_call(const struct chat_request *r, struct rng *rng, struct tool_call *call)
{
    struct clues clues = {0};
    collect_clues(&clues, r);
    json_t *tool = pick_tool(r->tools, clues.ids.count > 0, rng);

    json_t *arguments = json_object();
    const char *name;
    json_t *schema;
    json_object_foreach (parameters_of(tool), name, schema)
        json_object_set_new(arguments, name, guess_value(name, schema, &clues, r->turn, rng));
    buf_printf(&call->id, "call_%016" PRIx64, rng_next(rng));
    buf_add_text(&call->name, json_text_at(json_object_get(tool, "function"), "name"));
    json_write(&call->arguments, arguments);
    json_decref(arguments);
}
