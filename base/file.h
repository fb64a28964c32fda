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

/* What follows the last slash. */
const char *file_name_of(const char *path);

/* Calls `visit` for each file called `name`, until it returns true. `root` is such a file, or a
 * folder that is searched three folders deep, without its hidden ones. */
void file_search(const char *root, const char *name, bool (*visit)(void *arg, const char *path),
                 void *arg);

/* The caller frees these. */
char *file_folder_of(const char *path);
char *file_resolve(const char *folder, const char *path); /* An absolute `path` stands as it is. */
