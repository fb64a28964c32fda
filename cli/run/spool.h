/* Lines that are written once and read again, of which about a megabyte stays in memory.
 *
 * The rest wait in a nameless file in $TMPDIR. If there is no room for that, they stay in memory
 * too, with a warning. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Starts as {0}. */
struct spool {
    size_t size;     /* In bytes, of all the lines. */
    struct buf tail; /* Those that are not in the file. */
    FILE *file;      /* Blocks of whole lines, each after its size. */
    size_t blocks;
    bool lacks_room;
};

/* `line` ends with its newline. */
void spool_add(struct spool *s, struct span line);

/* Returning false stops the reading. */
typedef bool (*spool_lines_fn)(void *arg, struct span lines, struct error *err);

/* Passes on all the lines, in order, in blocks of whole ones. No line may be added afterwards. */
bool spool_read(const struct spool *s, spool_lines_fn on_lines, void *arg, struct error *err);

/* Leaves it empty and usable. */
void spool_free(struct spool *s);
