#include "tests/fuzz/fixture.h"

static bool keep_first(void *arg, json_t *example, struct error *err)
{
    (void)err;
    struct sample *sample = arg;
    if (!sample->example)
        sample->example = json_incref(example);
    return true;
}

void sample_load(struct sample *sample, const char *id, const char *args)
{
    if (sample->env)
        return;
    struct error err = {0};
    json_t *table = json_parse(span_of(args), &err);
    json_object_set_new(table, "data", json_string("sample"));
    struct fields fields = fields_of_json(table, "args", &err);
    sample->env = env_open(id, &fields, ".");
    REQUIRE(sample->env && env_load(sample->env, ENV_TRAIN, keep_first, sample, &err));
    json_decref(table);
}
