#include "base/program.h"

#include <unistd.h>

#include "base/file.h"

char *program_self(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    return path ? path : mem_strdup("/proc/self/exe");
}

char *program_find(const char *name, const char *built_with)
{
    char *self = program_self(), *beside = file_folder_of(self);
    const char *search_path = getenv("PATH");
    char *folders = mem_printf("%s:%s", search_path ? search_path : "", beside);
    char *found = NULL;
    for (char *rest = folders, *folder; !found && (folder = strsep(&rest, ":"));) {
        char *path = mem_printf("%s/%s", folder, name);
        if (*folder && access(path, X_OK) == 0)
            found = path;
        else
            free(path);
    }
    free(folders);
    free(beside);
    free(self);
    return !found && access(built_with, X_OK) == 0 ? mem_strdup(built_with) : found;
}

char *program_named(const char *name, const char *folder)
{
    if (!strchr(name, '/'))
        return program_find(name, "");
    char *path = folder ? file_resolve(folder, name) : mem_strdup(name);
    if (access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}
