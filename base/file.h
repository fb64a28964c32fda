/* Whole files and paths. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Appends the file's text to `out`, without a UTF-8 byte order mark. */
bool file_read(const char *path, size_t max_bytes, struct buf *out, struct error *err);

/* Replaces `path` in one step, so that a reader or a crash never sees half a file. */
bool file_write(const char *path, struct span contents, unsigned mode, struct error *err);

/* Like `mkdir -p`. */
bool file_make_folders(const char *path, struct error *err);

bool file_is_folder(const char *path);

/* In any letter case. `extension` starts with its dot. */
bool file_has_extension(const char *path, const char *extension);

/* The caller frees these. */
char *file_folder_of(const char *path);
char *file_resolve(const char *folder, const char *path); /* An absolute `path` stands as it is. */
