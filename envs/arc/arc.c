/* ai2-arc: grade-school science questions with three to five choices. */
#include "base/log.h"
#include "base/text.h"
#include "envs/arc/sample.h"
#include "envs/env_type.h"

#define SYSTEM_PROMPT                                                                              \
    "Answer the multiple-choice science question. Reason step by step, then put the label of "     \
    "your choice, and nothing else, in \\boxed{}."

static const char *const SUBSETS[] = {"ARC-Challenge", "ARC-Easy", NULL};
static const char *const SPLITS[] = {"train", "validation", "test", NULL};
static const char *const AI2_SPLITS[] = {"Train", "Dev", "Test"};

#define HUB_REVISION "210d026faf9955653af8916fad021475a3f00453"

static const char *const HUB_HASHES[2][3] = {
    {"e488c1587ffdcfc8443f916c53488a95cd471c5790e0746c6bfe4cecf20962cb",
     "395a5c88d1580d69855fbaee9450270578df1ad5af6259771cd0a42c20e99f05",
     "62f03257e737aed263f55c6abf87c7bb0028a44a6bdd2a26eb1279eb42c1d1e9"},
    {"b315db8a4be597dc7daa50a4e70d48dd7c990c32085629e6ccd8c926beaa80b5",
     "ed890ff1e4cef7a7140d3a30dcea3ed2c9d467c6458f447ad9ef0176d8dcbb74",
     "4160597d618ae851c7eb04e281574f3f654776216ac6b6641588d64527b47177"},
};

/* Where a row keeps each part. */
static const struct layout {
    const char *stem, *choices;
    bool has_columns; /* A list of labels and a list of texts, rather than a list of choices. */
} AI2_LAYOUT = {"question.stem", "question.choices", false},
  HUB_LAYOUT = {"question", "choices.label", true};

struct arc {
    int subset;
    int split;
    const char *system_prompt;
    struct example_sink *sink;
};

static void arc_open(struct env *env, struct fields *args)
{
    struct arc *arc = env->state;
    arc->subset = fields_choice(args, "subset", SUBSETS, 0);
    arc->split = fields_choice(args, "split", SPLITS, 0);
    arc->system_prompt = fields_string(args, "system_prompt", SYSTEM_PROMPT);
    env->max_examples[ENV_TRAIN] = env_read_limit(args, "num_examples");
    env->max_examples[ENV_EVAL] = env->max_examples[ENV_TRAIN];

    env->rubric.parser.extract = EXTRACT_BOXED;
    rubric_add(&env->rubric, reward_of("correct_answer", 1.0, reward_exact));
    rubric_add(&env->rubric, reward_of("format_reward", 0.0, reward_has_box));
}

static struct span choice_part(struct row *row, const struct layout *layout, size_t index,
                               const char *part)
{
    return text_trim(row_text(row, layout->has_columns
                                       ? row_path(row, "choices.%s[%zu]", part, index)
                                       : row_path(row, "question.choices[%zu].%s", index, part)));
}

static void write_question(struct row *row, struct span key, struct buf *out)
{
    const struct layout *layout =
        json_is_object(row_find(row, "question")) ? &AI2_LAYOUT : &HUB_LAYOUT;
    buf_add_span(out, text_trim(row_text(row, layout->stem)));
    buf_add_text(out, "\n");

    bool has_key = false;
    size_t count = json_array_size(row_list(row, layout->choices));
    if (layout->has_columns && json_array_size(row_list(row, "choices.text")) != count)
        row_refuse(row, "choices", "must have as many texts as labels");
    for (size_t i = 0; i < count; i++) {
        struct span label = choice_part(row, layout, i, "label");
        has_key |= span_equal(label, key);
        buf_printf(out, "\n%.*s. ", SPAN_ARGS(label));
        buf_add_span(out, choice_part(row, layout, i, "text"));
    }
    if (!has_key)
        row_refuse(row, "answerKey", "is \"%.*s\", which is no choice's label", SPAN_ARGS(key));
}

static bool on_question(void *arg, struct row *row)
{
    const struct arc *arc = arg;
    if (row->cells && !row_find(row, "choices"))
        return error_invalid(row->err,
                             "%s: ARC's CSV files do not keep the choices apart from the "
                             "question; give the JSONL file (.jsonl) of the same name",
                             row->file);
    struct span id = row_text(row, "id");
    struct span key = text_trim(row_text(row, "answerKey"));
    struct buf question = {0};
    write_question(row, key, &question);
    bool ok = row_ok(row) &&
              example_emit_take(arc->sink, prompt_of(arc->system_prompt, buf_span(&question)), key,
                                json_pack("{so}", "id", json_of_span(id)), row->err);
    buf_free(&question);
    return ok;
}

static bool arc_load(struct env *env, enum env_split split, struct example_sink *sink,
                     struct error *err)
{
    struct arc *arc = env->state;
    arc->sink = sink;
    const char *subset = SUBSETS[arc->subset], *name = SPLITS[arc->split];
    if (split == ENV_EVAL && arc->split == 0 && !data_source_is_file(&env->data))
        log_info("note: ai2-arc evaluates on its train split; for held-out questions set "
                 "`split` to \"validation\" or \"test\"");

    char *paths[] = {
        mem_printf("%s/%s-%s.jsonl", subset, subset, AI2_SPLITS[arc->split]),
        mem_printf("%s/%s-00000-of-00001.parquet", subset, name),
        mem_printf("%s/%s.json", subset, name),
        mem_printf("%s/%s.jsonl", subset, name),
        NULL,
    };
    struct data_table table = {
        .paths = (const char *const *)paths,
        .hub = {"allenai/ai2_arc", HUB_REVISION, paths[1], HUB_HASHES[arc->subset][arc->split]},
        .sample = sample_jsonl,
    };
    bool ok = data_read(&env->data, &table, on_question, arc, err);
    for (char **path = paths; *path; path++)
        free(*path);
    return ok;
}

const struct env_type ARC_TYPE = {
    .name = "ai2-arc",
    .summary = "Multiple-choice science questions (AI2 Reasoning Challenge)",
    .state_size = sizeof(struct arc),
    .open = arc_open,
    .load = arc_load,
};
