/* Environments that are defined in a TOML file. docs/custom-environments.md gives the format. */
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "envs/custom/dataset.h"
#include "envs/custom/grading.h"
#include "envs/custom/prompt.h"
#include "envs/custom/skipped_rows.h"
#include "envs/custom/toolbox.h"
#include "envs/env.h"
#include "envs/services/service.h"

enum { TURNS_WITH_TOOLS = 10, MAX_TURNS = 1000 };

/* A table that runs the user's code. */
struct code_part {
    const struct code_hooks *hooks;
    void *state;
    const char *list; /* With `index`, where it is in the definition. */
    size_t index;
};

struct custom {
    char *name;
    struct dataset dataset;
    struct prompt_plan prompt;
    struct grading grading;
    struct toolbox toolbox;
    struct example_sink *sink;
    struct skipped_rows skipped;
    bool has_noted_media;
    struct code_part code[GRADING_MAX_REWARDS + TOOLBOX_MAX_SOURCES];
    size_t code_count, warming;
    env_ready_fn on_ready;
    void *arg;
};

static char *read_name(struct fields *top, const char *path)
{
    const char *given = fields_string(top, "name", NULL);
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char *name = given ? mem_strdup(given)
                       : span_dup((struct span){file, text_find_last(span_of(file), ".")});
    if (!env_is_valid_name(name))
        fields_refuse(top, "name", "must be " ENV_NAME_RULE);
    return name;
}

static void read_examples_part(struct env *env, struct fields *top)
{
    struct custom *c = env->state;
    c->dataset = dataset_open(top);
    c->prompt = prompt_plan_open(top);
    if (c->grading.needs_gold && c->prompt.place.table && !c->prompt.answer.stored.count)
        fields_refuse(&c->prompt.place, "answer",
                      "is missing, and a reward compares with it; add one like \"{{answer}}\"");
}

static void add_tool_metrics(struct env *env, struct fields *top)
{
    const struct reward metrics[] = {reward_of("num_turns", 0, reward_turns),
                                     reward_of("total_tool_calls", 0, reward_tool_calls)};
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        if (rubric_has(&env->rubric, metrics[i].name))
            fields_refuse(top, "reward", "uses the name \"%s\", which tools bring; choose another",
                          metrics[i].name);
        rubric_add(&env->rubric, metrics[i]);
    }
    const struct custom *c = env->state;
    if (c->toolbox.counts_errors && rubric_has(&env->rubric, TOOLBOX_ERRORS_METRIC))
        fields_refuse(top, "reward",
                      "uses the name \"" TOOLBOX_ERRORS_METRIC
                      "\", which `count_errors` brings; choose another");
}

static void find_code_parts(struct custom *c)
{
    for (size_t i = 0; i < c->grading.remote_count; i++) {
        const struct remote_reward *r = &c->grading.remotes[i];
        if (r->type->code)
            c->code[c->code_count++] =
                (struct code_part){r->type->code, r->state, "reward", r->index};
    }
    for (size_t i = 0; i < c->toolbox.count; i++) {
        const struct tool_source *s = &c->toolbox.sources[i];
        if (s->type->code)
            c->code[c->code_count++] = (struct code_part){s->type->code, s->state, "tools", i};
    }
}

static void read_definition(struct env *env, struct error *err)
{
    struct custom *c = env->state;
    const char *path = env->definition.path;
    struct fields top = path ? fields_of_document(&env->definition, err)
                             : fields_of_json(env->definition.root, "", err);
    if (json_object_get(top.table, "env"))
        fields_refuse(&top, "env", "belongs in a run file; give the environment's own file here");
    env->name = c->name = read_name(&top, path ? path : ".toml");
    char *folder = file_folder_of(path ? path : "");
    grading_open(&c->grading, &top, path ? folder : NULL, &env->rubric);
    env->is_costly = c->grading.is_costly;
    if (path)
        read_examples_part(env, &top);

    toolbox_open(&c->toolbox, &top, folder);
    env->keeps_state = c->toolbox.keeps_state;
    free(folder);
    find_code_parts(c);
    if (c->toolbox.count) {
        env->tools = mem_check(json_array());
        env->max_turns = TURNS_WITH_TOOLS;
        add_tool_metrics(env, &top);
    }
    env->max_turns = (unsigned)fields_int(&top, "max_turns", env->max_turns, 1, MAX_TURNS);
    env->downloads = dataset_is_remote(&c->dataset, env) || c->toolbox.downloads;
    fields_close(&top);
}

static void open_env(struct env *env, struct fields *args)
{
    read_definition(env, args->err);
    env_read_split_limits(env, args);
    env->max_turns = (unsigned)fields_int(args, "max_turns", env->max_turns, 1, MAX_TURNS);
    if (env->data.kind == DATA_SAMPLE)
        fields_refuse(args, "data", "is \"sample\", which only built-in environments have");
}

static void close_env(struct env *env)
{
    struct custom *c = env->state;
    dataset_free(&c->dataset);
    prompt_plan_free(&c->prompt);
    grading_free(&c->grading);
    toolbox_free(&c->toolbox);
    free(c->name);
}

static bool has_inline_media(const json_t *prompt)
{
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        const json_t *parts = json_object_get(json_array_get(prompt, i), "content");
        for (size_t k = 0; k < json_array_size(parts); k++) {
            const json_t *image = json_object_get(json_array_get(parts, k), "image_url");
            if (text_starts_with(json_span(json_object_get(image, "url")), "data:") ||
                json_is_object(json_object_get(json_array_get(parts, k), "input_audio")))
                return true;
        }
    }
    return false;
}

/* Scorers and trainers may read the messages in `info`, so only the user can leave them out. */
static void note_doubled_media(struct custom *c, const json_t *prompt)
{
    if (c->has_noted_media || c->dataset.info_fields || !has_inline_media(prompt))
        return;
    c->has_noted_media = true;
    log_info("note: %s stores each image or sound twice, as `info` is the whole row; to store it "
             "once, list the fields to keep as `info` under [data], without `%s`",
             c->name, c->prompt.messages);
}

static bool on_row(void *arg, struct row *row)
{
    struct custom *c = arg;
    if (c->dataset.skips_blank_answers && gold_plan_is_blank(&c->prompt.answer, row)) {
        skipped_rows_add(&c->skipped, row);
        return true;
    }
    json_t *prompt = prompt_plan_messages(&c->prompt, row);
    struct buf gold = {0};
    prompt_plan_answer(&c->prompt, row, &gold);
    json_t *info = dataset_info(&c->dataset, row);
    grading_prepare(&c->grading, row, &gold, gold_plan_gives_list(&c->prompt.answer, row), info);
    if (row_ok(row))
        note_doubled_media(c, prompt);
    else
        dataset_suggest_rows_key(&c->dataset, row);
    bool ok =
        row_ok(row) && example_emit_take(c->sink, json_incref(prompt), text_trim(buf_span(&gold)),
                                         json_incref(info), row->err);
    json_decref(prompt);
    json_decref(info);
    buf_free(&gold);
    return ok;
}

static bool load(struct env *env, enum env_split split, struct example_sink *sink,
                 struct error *err)
{
    struct custom *c = env->state;
    c->sink = sink;
    bool ok =
        toolbox_load(&c->toolbox, err) && dataset_read(&c->dataset, env, split, on_row, c, err);
    skipped_rows_report(&c->skipped, c->name, "with a blank answer");
    return ok;
}

static bool check_scorers(struct env *env, struct error *err)
{
    const struct custom *c = env->state;
    return grading_check(&c->grading, err);
}

static bool list_tools(struct env *env, struct error *err)
{
    struct custom *c = env->state;
    return toolbox_list(&c->toolbox, env->tools, err);
}

static json_t *portable_definition(const struct env *env)
{
    json_t *copy = mem_check(json_deep_copy(env->definition.root)), *source;
    json_object_set_new(copy, "name", json_string(env->name));
    json_object_del(copy, "data");
    json_object_del(copy, "prompt");
    size_t index;
    json_array_foreach (json_object_get(copy, "tools"), index, source)
        json_object_del(source, "data");
    const struct custom *c = env->state;
    for (const struct code_part *p = c->code; p < c->code + c->code_count; p++)
        p->hooks->make_portable(p->state, json_array_get(json_object_get(copy, p->list), p->index));
    return copy;
}

static void forget_reach(json_t *definition)
{
    static const char *const LISTS[] = {"reward", "tools"};
    size_t index;
    json_t *table;
    for (size_t i = 0; i < COUNT_OF(LISTS); i++)
        json_array_foreach (json_object_get(definition, LISTS[i]), index, table)
            service_forget_reach(table);
}

/* A line with each source's tools and what is known of each Python reward, and then any corpus. */
static void freeze(const struct env *env, struct buf *out)
{
    const struct custom *c = env->state;
    json_t *learned = mem_check(json_array());
    toolbox_freeze(&c->toolbox, learned);
    grading_freeze(&c->grading, learned);
    json_write(out, learned);
    json_decref(learned);
    buf_add_text(out, "\n");
    if (c->toolbox.corpus)
        c->toolbox.corpus->type->freeze(c->toolbox.corpus->state, out);
}

static bool thaw(struct env *env, struct span frozen, struct error *err)
{
    struct custom *c = env->state;
    size_t end = text_find(frozen, "\n", 0);
    json_t *learned = end == TEXT_NOT_FOUND ? NULL : json_parse(span_slice(frozen, 0, end), err);
    bool ok = learned && json_array_size(learned) >= c->toolbox.count
                  ? grading_thaw(&c->grading, learned, c->toolbox.count, err) &&
                        toolbox_thaw(&c->toolbox, learned, span_slice(frozen, end + 1, frozen.size),
                                     env->tools, err)
                  : error_invalid(err, "its list of tools is damaged");
    json_decref(learned);
    for (size_t i = 0; i < c->code_count && ok; i++)
        ok = c->code[i].hooks->find(c->code[i].state, env->allowed, err);
    return ok;
}

/* The first failure is the last word. */
static void on_part_ready(void *arg, const struct error *err)
{
    struct custom *c = arg;
    if (!c->warming)
        return;
    c->warming = err->kind ? 0 : c->warming - 1;
    if (!c->warming)
        c->on_ready(c->arg, err);
}

static bool warm(struct env *env, env_ready_fn on_ready, void *arg)
{
    struct custom *c = env->state;
    c->on_ready = on_ready;
    c->arg = arg;
    for (size_t i = 0; i < c->code_count; i++)
        c->warming += c->code[i].hooks->warm(c->code[i].state, on_part_ready, c);
    return c->warming;
}

static void list_code(const struct env *env, json_t *allowances)
{
    const struct custom *c = env->state;
    for (size_t i = 0; i < c->code_count; i++) {
        const char *allowance = c->code[i].hooks->allowance(c->code[i].state);
        if (allowance)
            json_array_append_new(allowances, json_string(allowance));
    }
}

static struct toolbox *toolbox_of(const struct episode *e)
{
    return &((struct custom *)e->env->state)->toolbox;
}

static enum env_status call_tool(struct episode *e, const struct tool_call *call,
                                 struct buf *result, struct error *err)
{
    return toolbox_call(toolbox_of(e), e, call, result, err);
}

static void release_tools(struct episode *e)
{
    toolbox_release(toolbox_of(e), e);
}

static enum env_status close_tools(struct episode *e)
{
    return toolbox_close(toolbox_of(e), e);
}

static bool measure_tools(struct episode *e, struct error *err)
{
    return toolbox_measure(toolbox_of(e), e, err);
}

static bool read_file(struct document *out, const char *id, const char *folder, struct error *err)
{
    char *path = data_resolve_path(folder, id);
    bool ok = access(path, F_OK) == 0
                  ? document_load(out, path, err)
                  : error_invalid(err,
                                  "there is no file %s; check the path, or start one with "
                                  "`rollq env init NAME`",
                                  path);
    if (ok && json_is_array(json_object_get(out->root, "env"))) {
        ok = error_invalid(
            err, "%s is a run file, not an environment; name the `id` of its [[env]]", path);
        document_free(out);
    }
    free(path);
    return ok;
}

const struct env_type CUSTOM_TYPE = {
    .extension = ".toml",
    .state_size = sizeof(struct custom),
    .open = open_env,
    .load = load,
    .close = close_env,
    .check_scorers = check_scorers,
    .list_tools = list_tools,
    .freeze = freeze,
    .thaw = thaw,
    .read_definition = read_file,
    .portable_definition = portable_definition,
    .forget_reach = forget_reach,
    .warm = warm,
    .list_code = list_code,
    .call_tool = call_tool,
    .release_tools = release_tools,
    .close_tools = close_tools,
    .measure_tools = measure_tools,
};
