#include "envs/scoring/parser.h"

#include "base/text.h"
#include "envs/scoring/boxed.h"

bool parser_has_field(const struct parser *parser, const char *tag)
{
    for (size_t i = 0; parser->fields[i][0]; i++)
        for (const char *const *name = parser->fields[i]; *name; name++)
            if (strcmp(*name, tag) == 0)
                return true;
    return false;
}

/* The part of a reply in which the answer may stand. */
static struct span answer_part(const struct parser *parser, struct span reply)
{
    if (parser->think == THINK_IGNORED && (!parser->strict || parser_has_field(parser, "think")))
        return reply;
    struct span rest = reply_after_thought(reply);
    if (parser->think == THINK_REQUIRED && rest.size == reply.size)
        return span_of("");
    return text_trim(rest);
}

bool parser_field(const struct parser *parser, const struct replies *replies, const char *tag,
                  struct span *text)
{
    if (!parser_has_field(parser, tag))
        return false;
    for (size_t i = replies->count; i-- > 0;) {
        struct span part = answer_part(parser, replies->texts[i]);
        if (xml_find(part, tag, text))
            return !parser->strict || xml_occurs_once(part, tag);
    }
    return false;
}

static struct span last_line(struct span text)
{
    text = text_trim(text);
    size_t newline = text_find_last(text, "\n");
    return newline == TEXT_NOT_FOUND ? text : span_slice(text, newline + 1, text.size);
}

bool parser_answer(const struct parser *parser, const struct replies *replies, struct span *answer,
                   struct error *err)
{
    if (!replies->count)
        return false;
    *answer = answer_part(parser, replies_last(replies));
    switch (parser->extract) {
    case EXTRACT_TEXT:
        return true;
    case EXTRACT_BOXED:
        return boxed_find(*answer, answer) || !parser->strict;
    case EXTRACT_LAST_LINE:
        *answer = last_line(*answer);
        return true;
    case EXTRACT_REGEX:
        return pattern_find_last(parser->pattern, *answer, answer, err);
    case EXTRACT_XML:
        return parser_field(parser, replies, parser->answer_field, answer);
    }
    abort();
}

static struct span unwrap(const struct parser *parser, struct span answer)
{
    return parser->unwrap_text ? boxed_unwrap_text(text_trim(answer)) : text_trim(answer);
}

struct span parser_normalise(const struct parser *parser, struct span answer)
{
    if (parser->strict && parser->extract == EXTRACT_BOXED)
        return boxed_normalise(answer);
    return unwrap(parser, answer);
}

bool parser_same_answer(const struct parser *parser, struct span parsed, struct span gold,
                        bool (*equal)(struct span a, struct span b))
{
    struct span answer = parser_normalise(parser, parsed);
    if (!parser->strict || parser->extract != EXTRACT_BOXED)
        return equal(answer, unwrap(parser, gold));
    gold = boxed_unwrap_text(text_trim(gold));
    return equal(answer, boxed_bare_label(gold)) ||
           equal(boxed_unwrap_text(text_trim(parsed)), gold);
}

bool parser_finds_box(const struct parser *parser, const struct replies *replies)
{
    struct span reply = replies_last(replies), content;
    return !reply_ends_in_thought(reply) && boxed_find(answer_part(parser, reply), &content) &&
           text_trim(content).size;
}

static bool has_one_think_block(struct span reply, bool strict)
{
    struct span rest = reply_after_thought(reply);
    bool well_opened = text_starts_with(text_trim(reply), THINK_OPEN);
    if (!strict)
        return well_opened && xml_occurs_once(reply, "think") && rest.size;

    size_t opens = text_count(reply, THINK_OPEN);
    return opens == (well_opened ? 1 : 0) && text_count(reply, THINK_CLOSE) == 1 &&
           reply_thought(reply).size && text_trim(rest).size;
}

static double format_of_reply(const struct parser *parser, struct span reply)
{
    if (parser->extract != EXTRACT_XML)
        return has_one_think_block(reply, parser->strict);
    struct span part = answer_part(parser, reply);
    return parser->strict ? xml_is_well_formed(parser->fields, part)
                          : xml_partial_credit(parser->fields, part);
}

double parser_format(const struct parser *parser, const struct replies *replies)
{
    if (parser->extract != EXTRACT_XML && parser->think != THINK_REQUIRED)
        return 1;
    double sum = 0;
    for (size_t i = 0; i < replies->count; i++)
        sum += format_of_reply(parser, replies->texts[i]);
    return replies->count ? sum / (double)replies->count : 0;
}

static void write_form(const char *form, const char *answer, struct buf *out)
{
    const char *mark = strstr(form, PARSER_ANSWER_MARK);
    buf_printf(out, "%.*s%s%s\n", (int)(mark - form), form, answer,
               mark + strlen(PARSER_ANSWER_MARK));
}

static bool reads_back(const struct parser *parser, const char *form, const char *answer)
{
    struct buf reply = {0};
    struct span found;
    write_form(form, answer, &reply);
    bool ok = pattern_find_last(parser->pattern, text_trim(buf_span(&reply)), &found,
                                &(struct error){0}) &&
              span_is(text_trim(found), answer);
    buf_free(&reply);
    return ok;
}

/* A pattern cannot be run backwards, so without an example the usual forms are tried. */
static const char *form_of(const struct parser *parser, const char *answer)
{
    static const char *const USUAL[] = {
        "Answer: {{answer}}",       "ANSWER: {{answer}}",          "Final answer: {{answer}}",
        "Final Answer: {{answer}}", "The answer is {{answer}}.",   "The answer is ({{answer}}).",
        "#### {{answer}}",          "<answer>{{answer}}</answer>", "\\boxed{{{answer}}}",
    };
    if (parser->extract != EXTRACT_REGEX)
        return parser->extract == EXTRACT_BOXED ? "\\boxed{{{answer}}}" : PARSER_ANSWER_MARK;
    for (size_t i = 0; i < COUNT_OF(USUAL) && !parser->example; i++)
        if (reads_back(parser, USUAL[i], answer))
            return USUAL[i];
    return parser->example ? parser->example : PARSER_ANSWER_MARK;
}

void parser_write_reply(const struct parser *parser, const char *thought,
                        const char *const *answers, size_t count, struct buf *out)
{
    if (parser->think != THINK_IGNORED)
        buf_printf(out, THINK_OPEN "%s" THINK_CLOSE "\n", thought);
    if (parser->extract != EXTRACT_XML) {
        for (size_t i = 0; i < count; i++)
            write_form(form_of(parser, answers[i]), answers[i], out);
        return;
    }
    for (size_t field = 0; parser->fields[field][0]; field++) {
        const char *tag = parser->fields[field][0];
        bool is_answer = strcmp(tag, parser->answer_field) == 0;
        for (size_t i = 0; i < (is_answer ? count : 1); i++)
            buf_printf(out, "<%s>%s</%s>\n", tag, is_answer ? answers[i] : thought, tag);
    }
}
