/* Finding the programs that rollq starts. */
#pragma once

/* The path of this program. The caller frees it. */
char *program_self(void);

/* Looks on PATH, then beside this program, and then at `built_with`, the path that the build
 * found, which may be "". Returns NULL if there is none. The caller frees it. */
char *program_find(const char *name, const char *built_with);

/* As a shell in `folder`, which may be NULL for ours, would find it. Returns as above. */
char *program_named(const char *name, const char *folder);
