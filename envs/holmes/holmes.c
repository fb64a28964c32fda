/* WhoDunItHolmes: name a mystery's culprit, reasoning as Sherlock Holmes would. */
#include "base/log.h"
#include "base/net/url.h"
#include "base/text.h"
#include "envs/env_type.h"
#include "envs/holmes/culprits.h"
#include "envs/holmes/sample.h"
#include "envs/holmes/style.h"

#define URL_ARG "classifier_url"
#define SYSTEM_PROMPT                                                                              \
    "You are Sherlock Holmes. Read the story and identify the culprit. Reason briefly, in your "   \
    "own Victorian manner, and give one full name as the story spells it. Reply in this form:\n"   \
    "<ponder>your reasoning</ponder>\n<verdict>the name</verdict>"

struct holmes {
    struct classifier classifier;
    bool may_choose; /* Neither the user nor a stored run has said where the classifier is. */
    bool style;
    int64_t max_chars;
    size_t too_long;
    struct example_sink *sink;
};

static double reward_culprit(const struct attempt *attempt)
{
    const json_t *info = json_object_get(attempt->example, "info");
    return culprits_include(json_object_get(info, "culprit_ids"), attempt->answer) ||
           culprits_include(json_object_get(attempt->example, "answer"), attempt->answer);
}

static void holmes_open(struct env *env, struct fields *args)
{
    struct holmes *holmes = env->state;
    env_read_split_limits(env, args);
    holmes->max_chars = env_read_limit(args, "max_chars");
    holmes->style = fields_bool(args, "style", true);
    const char *url = fields_string(args, URL_ARG, NULL);
    struct error why = {0};
    if (url && strcmp(url, CLASSIFIER_HOSTED) != 0 && !url_check(url, &why))
        fields_refuse(args, URL_ARG, "cannot be used: %s", why.text);
    if (!url && holmes->style && !url_check(classifier_default_url(), &why))
        error_set(args->err, ERROR_INVALID, "ROLLQ_CLASSIFIER_URL cannot be used: %s", why.text);
    if (holmes->style)
        holmes->classifier = classifier_at(url ? url : classifier_default_url());
    holmes->may_choose = holmes->style && !url;
    env->url_arg = URL_ARG;

    env->rubric.parser = (struct parser){
        .extract = EXTRACT_XML,
        .fields = {{"ponder"}, {"verdict"}},
        .answer_field = "verdict",
    };
    rubric_add(&env->rubric, reward_of("correct_answer", 2.5, reward_culprit));
    rubric_add(&env->rubric, reward_of("format_reward", 0.4, reward_format));
    if (holmes->style)
        rubric_add(&env->rubric, style_reward("holmes_style_reward", 0.6, &holmes->classifier));
}

static void holmes_close(struct env *env)
{
    classifier_free(&((struct holmes *)env->state)->classifier);
}

/* The choice goes into the arguments, so that a run stores it and its workers do the same. */
static void choose_host(struct env *env)
{
    struct holmes *holmes = env->state;
    holmes->classifier = classifier_at(CLASSIFIER_HOSTED);
    holmes->may_choose = false;
    json_object_set_new(env->args, URL_ARG, json_string(CLASSIFIER_HOSTED));
}

/* A classifier that was started by hand may have another model, so a run never swaps the two. */
static void holmes_recall(struct env *env, const json_t *stored_args)
{
    struct holmes *holmes = env->state;
    if (holmes->may_choose &&
        span_is(json_span(json_object_get(stored_args, URL_ARG)), CLASSIFIER_HOSTED))
        choose_host(env);
    holmes->may_choose = false;
}

static bool holmes_check_scorers(struct env *env, struct error *err)
{
    struct holmes *holmes = env->state;
    bool is_vacant;
    if (!holmes->style || classifier_check(&holmes->classifier, &is_vacant, err))
        return true;
    if (!holmes->may_choose || !is_vacant)
        return false;
    *err = (struct error){0};
    log_info("no classifier is at %s", holmes->classifier.server.url);
    choose_host(env);
    return classifier_check(&holmes->classifier, &is_vacant, err);
}

static bool holmes_warm(struct env *env, env_ready_fn on_ready, void *arg)
{
    return classifier_warm(&((struct holmes *)env->state)->classifier, on_ready, arg);
}

static int64_t count_characters(struct span text)
{
    int64_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text_starts_character(text.data[i]);
    return count;
}

static json_t *write_prompt(struct span title, struct span story)
{
    struct buf text = {0};
    buf_printf(&text, "Title: %.*s\n\n", SPAN_ARGS(title));
    buf_add_span(&text, text_trim(story));
    buf_add_text(&text, "\n\nWho is the culprit?");
    json_t *prompt = prompt_of(SYSTEM_PROMPT, buf_span(&text));
    buf_free(&text);
    return prompt;
}

static bool on_story(void *arg, struct row *row)
{
    struct holmes *holmes = arg;
    struct span title = text_trim(row_text(row, "title")), story = row_text(row, "text");
    json_t *culprits = culprits_read(row_any(row, "culprit_ids"));
    if (!culprits)
        row_refuse(row, "culprit_ids", "must be a list of names, such as ['John Clay']");
    bool fits = holmes->max_chars < 0 || count_characters(story) <= holmes->max_chars;
    holmes->too_long += !fits;
    if (!row_ok(row) || !fits) {
        json_decref(culprits);
        return row_ok(row);
    }
    json_t *info = json_pack("{so sO* so}", "title", json_of_span(title), "author",
                             row_find(row, "author"), "culprit_ids", culprits);
    return example_emit_take(holmes->sink, write_prompt(title, story),
                             text_trim(json_span(json_array_get(culprits, 0))), info, row->err);
}

#define TABLE_OF(split)                                                                            \
    {                                                                                              \
        .paths = (const char *const[]){"default/" split "/0000.parquet",                           \
                                       "data/" split "-00000-of-00001.parquet", split ".parquet",  \
                                       split ".jsonl", split ".json", split ".csv", NULL},         \
        .hub = {"kjgpta/WhoDunIt", "refs/convert/parquet", "default/" split "/0000.parquet",       \
                NULL},                                                                             \
        .sample = sample_jsonl,                                                                    \
    }

static bool holmes_load(struct env *env, enum env_split split, struct example_sink *sink,
                        struct error *err)
{
    const struct data_table tables[] = {[ENV_TRAIN] = TABLE_OF("train"),
                                        [ENV_EVAL] = TABLE_OF("test")};
    struct holmes *holmes = env->state;
    holmes->sink = sink;
    holmes->too_long = 0;
    bool ok = env_read_split(env, split, &tables[split], "*.jsonl", on_story, holmes, err);
    if ((ok || sink->has_stopped) && holmes->too_long)
        log_info("stories left out as longer than `max_chars`: %zu", holmes->too_long);
    return ok;
}

const struct env_type HOLMES_TYPE = {
    .name = "WhoDunItHolmes",
    .summary = "Name a mystery's culprit in the manner of Sherlock Holmes (WhoDunIt)",
    .state_size = sizeof(struct holmes),
    .open = holmes_open,
    .load = holmes_load,
    .close = holmes_close,
    .check_scorers = holmes_check_scorers,
    .recall = holmes_recall,
    .warm = holmes_warm,
};
