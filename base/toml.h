/* The C face of toml++. Use it through document.h. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct toml_error {
    unsigned line;
    char text[256];
};

/* Converts TOML to JSON, with dates and times as strings. Adds the line of each value to `lines`
 * under its path, such as "env[0].args.data". Returns NULL and fills `why` on failure. */
json_t *toml_to_json(const char *text, size_t size, json_t *lines, struct toml_error *why);

#ifdef __cplusplus
}
#endif
