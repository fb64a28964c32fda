/* Finds the answer in a model's replies, and grades their format.
 *
 * A parser is plain data. Unless it is strict, it gives exactly what the parser of the same
 * kind gives in verifiers v0.1.14, loopholes included. */
#pragma once

#include "envs/scoring/pattern.h"
#include "envs/scoring/replies.h"
#include "envs/scoring/xml.h"

enum { PARSER_MAX_FIELDS = 8 };

#define PARSER_ANSWER_MARK "{{answer}}"

enum parser_think {
    THINK_IGNORED,  /* Parser and XMLParser: a think block is text like any other. */
    THINK_OPTIONAL, /* MaybeThinkParser: the answer follows the block, if there is one. */
    THINK_REQUIRED, /* ThinkParser: with no block, the answer is empty. */
};

enum parser_extract {
    EXTRACT_TEXT,
    EXTRACT_BOXED,
    EXTRACT_XML,
    EXTRACT_LAST_LINE, /* The last line that is not blank. */
    EXTRACT_REGEX,
};

struct parser {
    enum parser_think think;
    enum parser_extract extract;
    bool strict;
    bool unwrap_text; /* Answers are compared without a text macro around them. */
    xml_field fields[PARSER_MAX_FIELDS + 1]; /* EXTRACT_XML. A field's first name is the usual. */
    const char *answer_field;
    const struct pattern *pattern; /* EXTRACT_REGEX. */
    const char *example;           /* A reply that it matches, with PARSER_ANSWER_MARK; or NULL. */
};

/* Returns false if there is no answer, and also sets `err` if it gave up. `answer` points into
 * `replies`, and is not trimmed. */
bool parser_answer(const struct parser *parser, const struct replies *replies, struct span *answer,
                   struct error *err);

/* The same for another XML field. */
bool parser_field(const struct parser *parser, const struct replies *replies, const char *tag,
                  struct span *text);

bool parser_has_field(const struct parser *parser, const char *tag);

/* Trimmed; with `unwrap_text`, without a text macro around it; and if a boxed parser is strict,
 * without that or an option's wording after its label. */
struct span parser_normalise(const struct parser *parser, struct span answer);

/* Compares what parser_answer gave with a gold answer, which may be in any form that it may. */
bool parser_same_answer(const struct parser *parser, struct span parsed, struct span gold,
                        bool (*equal)(struct span a, struct span b));

/* Whether the last reply has a closed box with something in it, where the answer belongs. */
bool parser_finds_box(const struct parser *parser, const struct replies *replies);

/* In [0, 1], averaged over the replies. */
double parser_format(const struct parser *parser, const struct replies *replies);

/* Appends a well-formed reply that gives each of the `count` answers in turn. */
void parser_write_reply(const struct parser *parser, const char *thought,
                        const char *const *answers, size_t count, struct buf *out);
