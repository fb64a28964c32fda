/* contract-nli-env: does a contract clause entail, contradict or leave open a hypothesis? */
#include "base/text.h"
#include "envs/contract_nli/pairs.h"
#include "envs/contract_nli/sample.h"
#include "envs/env_type.h"

#define SYSTEM_PROMPT                                                                              \
    "You are a legal analyst. Decide how a contract clause bears on a hypothesis. Reason inside "  \
    "<think></think>, then put one of ENTAILMENT, NEUTRAL or CONTRADICTION in \\boxed{}."

static const char *const ANSWERS[] = {"CONTRADICTION", "ENTAILMENT", "NEUTRAL"};

/* Invented, so that no shot is also a training or test pair. */
static const struct shot {
    const char *premise, *hypothesis, *thought;
    enum nli_label label;
} SHOTS[] = {
    {"The Tenant shall pay the rent on the first day of each month.", "Rent is due monthly.",
     "Payment on the first of each month is monthly payment.", NLI_ENTAILMENT},
    {"The Supplier may not assign this Agreement without the Buyer's written consent.",
     "The Supplier is free to assign the Agreement.",
     "Assignment needs consent, so the Supplier is not free to assign.", NLI_CONTRADICTION},
    {"Notices must be sent by registered post.", "The Buyer may audit the Supplier's accounts.",
     "The clause is about notices and says nothing of audits.", NLI_NEUTRAL},
};

struct contract_nli {
    bool use_few_shot;
    uint64_t seed;
    const struct parser *parser;
    struct example_sink *sink;
};

static void contract_nli_open(struct env *env, struct fields *args)
{
    struct contract_nli *nli = env->state;
    env_read_split_limits(env, args);
    nli->use_few_shot = fields_bool(args, "use_few_shot", false);
    nli->seed = (uint64_t)fields_int(args, "seed", 0, 0, INT64_MAX);
    nli->parser = &env->rubric.parser;

    env->rubric.parser = (struct parser){.think = THINK_REQUIRED, .extract = EXTRACT_BOXED};
    rubric_add(&env->rubric, reward_of("correct_label_reward_func", 1.0, reward_exact));
    rubric_add(&env->rubric, reward_of("format_reward_func", 0.0, reward_format));
}

static void add_question(json_t *prompt, struct span premise, struct span hypothesis)
{
    struct buf text = {0};
    buf_add_text(&text, "Contract Clause (Premise): ");
    buf_add_span(&text, premise);
    buf_add_text(&text, "\n\nHypothesis: ");
    buf_add_span(&text, hypothesis);
    buf_add_text(&text, "\n\nBased on the premise, is the hypothesis an entailment, neutral, or a "
                        "contradiction?");
    prompt_add(prompt, "user", buf_span(&text));
    buf_free(&text);
}

static void add_shot(json_t *prompt, const struct parser *parser, const struct shot *shot)
{
    struct buf reply = {0};
    parser_write_reply(parser, shot->thought, &ANSWERS[shot->label], 1, &reply);
    add_question(prompt, span_of(shot->premise), span_of(shot->hypothesis));
    prompt_add(prompt, "assistant", text_trim(buf_span(&reply)));
    buf_free(&reply);
}

static bool on_pair(void *arg, const struct nli_pair *pair, struct error *err)
{
    const struct contract_nli *nli = arg;
    json_t *prompt = prompt_new(SYSTEM_PROMPT);
    for (size_t i = 0; nli->use_few_shot && i < COUNT_OF(SHOTS); i++)
        add_shot(prompt, nli->parser, &SHOTS[i]);
    add_question(prompt, pair->premise, pair->hypothesis);
    json_t *info = json_pack("{so so}", "premise", json_of_span(pair->premise), "hypothesis",
                             json_of_span(pair->hypothesis));
    return example_emit_take(nli->sink, prompt, span_of(ANSWERS[pair->label]), info, err);
}

#define TABLE_OF(split)                                                                            \
    {                                                                                              \
        .paths = (const char *const[]){"contract-nli/" split ".json", "contract_nli_v1.jsonl",     \
                                       "contractnli_a/" split "/0000.parquet",                     \
                                       "contract_nli_long.jsonl",                                  \
                                       "contractnli_b/" split "/0000.parquet", split ".json",      \
                                       split ".jsonl", NULL},                                      \
        .hub = {"kiddothe2b/contract-nli", "refs/convert/parquet",                                 \
                "contractnli_a/" split "/0000.parquet", NULL},                                     \
        .sample = sample_jsonl,                                                                    \
    }

static bool contract_nli_load(struct env *env, enum env_split split, struct example_sink *sink,
                              struct error *err)
{
    const struct data_table tables[] = {[ENV_TRAIN] = TABLE_OF("train"),
                                        [ENV_EVAL] = TABLE_OF("test")};
    struct contract_nli *nli = env->state;
    nli->sink = sink;
    struct nli_reader reader = {
        .subset = split == ENV_TRAIN ? NLI_TRAIN : NLI_TEST,
        .seed = nli->seed,
        .on_pair = on_pair,
        .arg = nli,
    };
    const char *pattern = split == ENV_TRAIN ? "train*.json" : "test*.json";
    return env_read_split(env, split, &tables[split], pattern, nli_read_row, &reader, err);
}

const struct env_type CONTRACT_NLI_TYPE = {
    .name = "contract-nli-env",
    .summary = "Inference on clauses of non-disclosure agreements (ContractNLI)",
    .state_size = sizeof(struct contract_nli),
    .open = contract_nli_open,
    .load = contract_nli_load,
};
