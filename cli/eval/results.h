/* Reading a results.jsonl. */
#pragma once

#include "base/json.h"

/* `line` is the output's text. Returning false stops the reading, with `err` set. */
typedef bool (*output_fn)(void *arg, json_t *output, struct span line, struct error *err);

/* Passes over empty lines and a torn last one. An error in a line begins "cannot VERB FILE:LINE".
 */
bool results_read(const char *path, const char *verb, output_fn on_output, void *arg,
                  struct error *err);
