#include "envs/custom/grading.h"

#include "envs/env.h"
enum parser_type { PARSER_BOXED, PARSER_THINK, PARSER_XML, PARSER_LAST_LINE, PARSER_TEXT };
static const char *const PARSER_TYPES[] = {"boxed", "think", "xml", "last_line", "text", NULL};
static const enum parser_extract EXTRACTS[] = {EXTRACT_BOXED, EXTRACT_TEXT, EXTRACT_XML,
                                               EXTRACT_LAST_LINE, EXTRACT_TEXT};

/* In the order of enum parser_think. */
static const char *const THINK_RULES[] = {"ignored", "optional", "required", NULL};

/* The first three are in the order of enum comparison_kind. */
enum reward_type { REWARD_FORMAT = COMPARE_ONE_OF + 1, REWARD_HTTP };
static const char *const REWARD_TYPES[] = {"exact", "numeric", "one_of", "format", "http", NULL};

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

static void read_parser(struct fields *top, struct parser *parser)
{
    struct fields f = fields_table(top, "parser");
    if (f.table)
        fields_require(&f, "type");
    int type = fields_choice(&f, "type", PARSER_TYPES, PARSER_TEXT);
    parser->extract = EXTRACTS[type];
    if (type == PARSER_XML)
        read_xml_fields(&f, parser);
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

static struct reward open_reward(struct grading *g, int type, struct fields *f)
{
    if (type == REWARD_FORMAT)
        return (struct reward){.measure = follows_format};
    if (type == REWARD_HTTP)
        return scorer_open(&g->scorers[g->scorer_count++], f);
    return comparison_open(&g->comparisons[g->comparison_count++], (enum comparison_kind)type, f);
}

static void read_reward(struct grading *g, struct fields f, struct rubric *rubric)
{
    fields_require(&f, "type");
    int type = fields_choice(&f, "type", REWARD_TYPES, COMPARE_EXACT);
    struct reward reward = open_reward(g, type, &f);
    reward.name = fields_string(&f, "name", REWARD_TYPES[type]);
    reward.weight = fields_number(&f, "weight", 1, -1e9, 1e9);
    fields_close(&f);
    if (!env_is_valid_name(reward.name))
        fields_refuse(&f, "name", "must be " ENV_NAME_RULE);
    if (rubric_has(rubric, reward.name))
        fields_refuse(&f, NULL, "is the second reward named \"%s\"; give it another `name`",
                      reward.name);
    bool all_format =
        !rubric->count || rubric->rewards[rubric->correctness_at].measure == follows_format;
    if (all_format)
        rubric->correctness_at = rubric->count;
    rubric_add(rubric, reward);
}

void grading_open(struct grading *g, struct fields *top, struct rubric *rubric)
{
    read_parser(top, &rubric->parser);
    fields_require(top, "reward");
    const json_t *rewards = fields_list(top, "reward");
    size_t count = json_array_size(rewards);
    if (rewards && (count == 0 || count > GRADING_MAX_REWARDS))
        fields_refuse(top, "reward", "must have from 1 to %d tables", GRADING_MAX_REWARDS);
    for (size_t i = 0; i < count && !top->err->kind; i++)
        read_reward(g, fields_item(top, "reward", i), rubric);
    rubric->ignores_gold = !rubric->rewards[rubric->correctness_at].measure_with;
}

void grading_free(struct grading *g)
{
    for (size_t i = 0; i < g->scorer_count; i++)
        scorer_free(&g->scorers[i]);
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
}
