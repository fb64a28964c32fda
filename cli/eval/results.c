#include "cli/eval/results.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"

static bool read_line(struct span line, output_fn on_output, void *arg, struct error *err)
{
    bool whole = text_ends_with(line, "\n");
    line = text_trim(text_without_bom(line));
    struct error why;
    json_t *output = json_parse(line, &why);
    if (!output)
        return !whole || !line.size || error_invalid(err, "%s; mend or remove this line", why.text);
    bool ok = on_output(arg, output, line, err);
    json_decref(output);
    return ok;
}

bool results_read(const char *path, const char *verb, output_fn on_output, void *arg,
                  struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_invalid(err, "cannot read %s: %s", path, strerror(errno));
    char *line = NULL;
    size_t capacity = 0, number = 0;
    bool ok = true;
    for (ssize_t size; ok && (size = getline(&line, &capacity, file)) > 0;) {
        number++;
        ok = read_line((struct span){line, (size_t)size}, on_output, arg, err) ||
             error_prefix(err, "cannot %s %s:%zu", verb, path, number);
    }
    if (ok && !feof(file))
        ok = error_fail(err, "cannot read %s: %s", path, strerror(errno));
    free(line);
    fclose(file);
    return ok;
}
