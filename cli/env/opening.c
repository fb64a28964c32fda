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

struct selection {
    json_t *examples;
    int64_t limit;
};

static bool keep_example(void *arg, json_t *example, struct error *err)
{
    (void)err;
    struct selection *s = arg;
    if ((int64_t)json_array_size(s->examples) != s->limit)
        json_array_append(s->examples, example);
    return true;
}

json_t *load_first_examples(struct env *env, enum env_split split, int64_t limit, struct error *err)
{
    struct selection s = {json_array(), limit};
    if (env_load(env, split, keep_example, &s, err))
        return s.examples;
    json_decref(s.examples);
    return NULL;
}
