#include "cli/env/opening.h"

struct env *open_env_with_args(const char *id, const char *args, struct error *err)
{
    json_t *table = json_parse(span_of(args), err);
    if (!table) {
        error_add_context(err, "-a takes a JSON object, such as '{\"data\": \"sample\"}'");
        return NULL;
    }
    struct fields fields = fields_of_json(table, "args", err);
    struct env *env = env_open(id, &fields, ".");
    json_decref(table);
    return env;
}
