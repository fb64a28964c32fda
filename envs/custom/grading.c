#include "envs/custom/grading.h"

#include "base/text.h"
#include "envs/env.h"

enum parser_type {
    PARSER_BOXED,
    PARSER_THINK,
    PARSER_XML,
    PARSER_LAST_LINE,
    PARSER_TEXT,
    PARSER_REGEX
};
static const char *const PARSER_TYPES[] = {"boxed", "think", "xml", "last_line",
                                           "text",  "regex", NULL};
static const enum parser_extract EXTRACTS[] = {EXTRACT_BOXED,     EXTRACT_TEXT, EXTRACT_XML,
                                               EXTRACT_LAST_LINE, EXTRACT_TEXT, EXTRACT_REGEX};

/* In the order of enum parser_think. */
static const char *const THINK_RULES[] = {"ignored", "optional", "required", NULL};

extern const struct reward_type HTTP_REWARD, PYTHON_REWARD, MATH_REWARD, JUDGE_REWARD;

/* The first three are in the order of enum comparison_kind. */
enum { REWARD_FORMAT = COMPARE_ONE_OF + 1 };
static const struct {
    const char *name;
    const struct reward_type *remote;
} REWARD_TYPES[] = {
    {"exact", NULL},        {"numeric", NULL},        {"one_of", NULL},
    {"format", NULL},       {"http", &HTTP_REWARD},   {"python", &PYTHON_REWARD},
    {"math", &MATH_REWARD}, {"judge", &JUDGE_REWARD},
};

static void read_xml_fields(struct fields *f, struct parser *parser)
{
    parser->answer_field = fields_string(f, "answer_field", "answer");
    parser->fields[0][0] = parser->answer_field;
    const json_t *names = fields_names(f, "fields");
    if (json_array_size(names) > PARSER_MAX_FIELDS) {
        fields_refuse(f, "fields", "has more than the limit of %d tags", PARSER_MAX_FIELDS);
        return;
    }
    for (size_t i = 0; i < json_array_size(names); i++)
        parser->fields[i][0] = json_string_value(json_array_get(names, i));
    for (size_t i = 0; parser->fields[i][0]; i++) {
        const char *tag = parser->fields[i][0];
        if (!*tag || strlen(tag) > XML_MAX_TAG_BYTES || strpbrk(tag, "<>/"))
            fields_refuse(f, names ? "fields" : "answer_field",
                          "must name tags without their brackets, in 1 to %d bytes each",
                          XML_MAX_TAG_BYTES);
    }
    if (!parser_has_field(parser, parser->answer_field))
        fields_refuse(f, "fields", "lacks \"%s\"; add it, or set `answer_field` to one of them",
                      parser->answer_field);
}

static void read_regex(struct grading *g, struct fields *f, struct parser *parser)
{
    fields_require(f, "pattern");
    parser->pattern = g->pattern = pattern_read(f, "pattern");
    parser->example = fields_string(f, "example", NULL);
    if (parser->example && !strstr(parser->example, PARSER_ANSWER_MARK))
        fields_refuse(f, "example", "must be a reply with " PARSER_ANSWER_MARK " in it");
}

static void read_parser(struct grading *g, struct fields *top, struct parser *parser)
{
    struct fields f = fields_table(top, "parser");
    if (f.table)
        fields_require(&f, "type");
    int type = fields_choice(&f, "type", PARSER_TYPES, PARSER_TEXT);
    parser->extract = EXTRACTS[type];
    if (type == PARSER_XML)
        read_xml_fields(&f, parser);
    if (type == PARSER_REGEX)
        read_regex(g, &f, parser);
    enum parser_think usual = type == PARSER_THINK ? THINK_REQUIRED : THINK_OPTIONAL;
    parser->think = parser_has_field(parser, "think")
                        ? THINK_IGNORED
                        : (enum parser_think)fields_choice(&f, "think", THINK_RULES, (int)usual);
    parser->unwrap_text = type == PARSER_BOXED && fields_bool(&f, "unwrap_text", true);
    parser->strict = fields_bool(&f, "strict", false);
    fields_close(&f);
}

static double follows_format(const struct attempt *attempt)
{
    enum parser_extract extract = attempt->parser->extract;
    if (extract == EXTRACT_XML)
        return reward_format(attempt);
    double has_answer = extract == EXTRACT_BOXED ? reward_has_box(attempt) : attempt->has_answer;
    return has_answer * reward_format(attempt);
}

static struct reward open_remote(struct grading *g, struct remote_reward remote, struct fields *f,
                                 struct reward_site site)
{
    for (size_t i = 0; i < g->remote_count; i++)
        if (g->remotes[i].type == remote.type)
            site.previous = g->remotes[i].state;
    remote.state = mem_new(1, remote.type->state_size);
    g->remotes[g->remote_count++] = remote;
    g->is_costly |= remote.type->is_costly;
    return remote.type->open(remote.state, f, &site);
}

static int read_type(struct fields *f)
{
    const char *names[COUNT_OF(REWARD_TYPES) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(REWARD_TYPES); i++)
        names[i] = REWARD_TYPES[i].name;
    fields_require(f, "type");
    return fields_choice(f, "type", names, COMPARE_EXACT);
}

static void read_reward(struct grading *g, struct fields f, const char *folder,
                        struct rubric *rubric)
{
    int type = read_type(&f);
    const struct reward_type *remote = REWARD_TYPES[type].remote;
    struct reward_site site = {.name = fields_string(&f, "name", REWARD_TYPES[type].name),
                               .folder = folder};
    struct reward reward = {.measure = follows_format};
    if (remote)
        reward = open_remote(g, (struct remote_reward){remote, .index = rubric->count}, &f, site);
    else if (type != REWARD_FORMAT)
        reward =
            comparison_open(&g->comparisons[g->comparison_count++], (enum comparison_kind)type, &f);
    bool compares_with_gold = remote ? remote->compares_with_gold : type != REWARD_FORMAT;
    g->needs_gold |= compares_with_gold;
    reward.name = site.name;
    reward.compares_with_gold = compares_with_gold;
    reward.weight = fields_number(&f, "weight", 1, -1e9, 1e9);
    fields_close(&f);
    if (!env_is_valid_name(reward.name))
        fields_refuse(&f, "name", "must be " ENV_NAME_RULE);
    if (rubric_has(rubric, reward.name))
        fields_refuse(&f, NULL, "is the second reward named \"%s\"; give it another `name`",
                      reward.name);
    bool all_format =
        !rubric->count || rubric->rewards[rubric->correctness_at].measure == follows_format;
    if (all_format) {
        rubric->correctness_at = rubric->count;
        rubric->ignores_gold = !compares_with_gold;
    }
    rubric_add(rubric, reward);
}

void grading_open(struct grading *g, struct fields *top, const char *folder, struct rubric *rubric)
{
    read_parser(g, top, &rubric->parser);
    fields_require(top, "reward");
    const json_t *rewards = fields_list(top, "reward");
    size_t count = json_array_size(rewards);
    if (rewards && (count == 0 || count > GRADING_MAX_REWARDS))
        fields_refuse(top, "reward", "must have from 1 to %d tables", GRADING_MAX_REWARDS);
    for (size_t i = 0; i < count && !top->err->kind; i++)
        read_reward(g, fields_item(top, "reward", i), folder, rubric);
}

void grading_free(struct grading *g)
{
    pattern_free(g->pattern);
    for (size_t i = 0; i < g->remote_count; i++) {
        g->remotes[i].type->close(g->remotes[i].state);
        free(g->remotes[i].state);
    }
}

bool grading_check(const struct grading *g, struct error *err)
{
    for (size_t i = 0; i < g->remote_count; i++)
        if (!g->remotes[i].type->check(g->remotes[i].state, err))
            return false;
    return true;
}

void grading_freeze(const struct grading *g, json_t *learned)
{
    for (const struct remote_reward *r = g->remotes; r < g->remotes + g->remote_count; r++)
        if (r->type->freeze)
            json_array_append(learned, r->type->freeze(r->state));
}

bool grading_thaw(const struct grading *g, const json_t *learned, size_t at, struct error *err)
{
    for (const struct remote_reward *r = g->remotes; r < g->remotes + g->remote_count; r++)
        if (!r->type->thaw(r->state, r->type->freeze ? json_array_get(learned, at++) : NULL, err))
            return false;
    return true;
}

static void check_example(const struct grading *g, struct row *row, struct span gold, json_t *info)
{
    for (const struct remote_reward *r = g->remotes; r < g->remotes + g->remote_count; r++) {
        if (!r->type->check_example || !row_ok(row))
            continue;
        json_t *example =
            json_pack("{so sO}", "answer", json_of_span(text_trim(gold)), "info", info);
        r->type->check_example(r->state, example, row);
        json_decref(example);
    }
}

void grading_prepare(const struct grading *g, struct row *row, struct buf *gold, bool is_list,
                     json_t *info)
{
    /* A list of answers is split once, and first, as the other comparisons take its first item. */
    for (size_t i = 0; i < g->comparison_count; i++) {
        if (g->comparisons[i].kind == COMPARE_ONE_OF) {
            comparison_prepare(&g->comparisons[i], row, gold, is_list, info);
            is_list = false;
            break;
        }
    }
    for (size_t i = 0; i < g->comparison_count; i++)
        if (g->comparisons[i].kind != COMPARE_ONE_OF)
            comparison_prepare(&g->comparisons[i], row, gold, is_list, info);
    check_example(g, row, buf_span(gold), info);
}
