/* Answers written between tags, with no attributes, entities or nesting. Use it through
 * parser.h. */
#pragma once

#include "envs/scoring/parser.h"

/* The trimmed text from the first opening tag to the next closing one. */
bool xml_find(struct span text, const char *tag, struct span *content);

/* Whether there is exactly one opening and one closing tag. */
bool xml_occurs_once(struct span text, const char *tag);

/* The format reward of verifiers' XMLParser. */
double xml_partial_credit(const struct parser *parser, struct span reply);

/* Whether the reply is one closed, non-empty block for each field, in order, and nothing else. */
bool xml_is_well_formed(const struct parser *parser, struct span reply);
