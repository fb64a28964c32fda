/* Answers written between tags, with no attributes, entities or nesting. Use it through
 * parser.h. */
#pragma once

#include "base/buf.h"

enum { XML_MAX_SPELLINGS = 4, XML_MAX_TAG_BYTES = 64 };

/* A field's tag names. It ends with NULL, and a list of fields with one that has no name. */
typedef const char *xml_field[XML_MAX_SPELLINGS + 1];

/* The trimmed text from the first opening tag to the next closing one. */
bool xml_find(struct span text, const char *tag, struct span *content);

/* Whether there is exactly one opening and one closing tag. */
bool xml_occurs_once(struct span text, const char *tag);

/* The format reward of verifiers' XMLParser. */
double xml_partial_credit(const xml_field *fields, struct span reply);

/* Whether the reply is one closed, non-empty block for each field, in order, and nothing else. */
bool xml_is_well_formed(const xml_field *fields, struct span reply);
