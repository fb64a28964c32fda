/* The versions of docs/stream-format.md. */
#pragma once

enum {
    RECORD_FORMAT = 1,
    RUN_FORMAT_INLINE = 1, /* Records are in their entries. */
    RUN_FORMAT_SPREAD = 2, /* Entries point to records on any node of a cluster. */
};
