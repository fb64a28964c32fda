/* OpenMed_SciFact: does an abstract support or contradict a scientific claim? */
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "envs/env_type.h"
#include "envs/scifact/sample.h"
#include "envs/scifact/thinking.h"

#define SYSTEM_PROMPT                                                                              \
    "You check scientific claims against evidence. Analyse the abstract inside <think></think>, "  \
    "quoting it and citing its sentences by number. Then put SUPPORT or CONTRADICT in \\boxed{}."

#define HUB_FILE(path) {"allenai/scifact", "refs/convert/parquet", path, NULL}

static const char *const LABELS[] = {"SUPPORT", "CONTRADICT", NULL};

static const struct data_table CLAIMS[] = {
    [ENV_TRAIN] = {.paths = (const char *const[]){"claims_train.jsonl", "data/claims_train.jsonl",
                                                  "claims/train/0000.parquet", NULL},
                   .hub = HUB_FILE("claims/train/0000.parquet"),
                   .sample = sample_claims_jsonl},
    [ENV_EVAL] = {.paths = (const char *const[]){"claims_dev.jsonl", "data/claims_dev.jsonl",
                                                 "claims/validation/0000.parquet", NULL},
                  .hub = HUB_FILE("claims/validation/0000.parquet"),
                  .sample = sample_claims_jsonl},
};

static const struct data_table CORPUS = {
    .paths = (const char *const[]){"corpus.jsonl", "data/corpus.jsonl", "corpus/train/0000.parquet",
                                   "../../corpus/train/0000.parquet", NULL},
    .hub = HUB_FILE("corpus/train/0000.parquet"),
    .sample = sample_corpus_jsonl,
};

struct evidence {
    json_t *pairs;  /* By "CLAIM/DOCUMENT", in the order first seen. */
    json_t *papers; /* By document: null until the corpus gives its part of the prompt. */
};

static void scifact_open(struct env *env, struct fields *args)
{
    env_read_split_limits(env, args);
    env->rubric.parser = (struct parser){.think = THINK_OPTIONAL, .extract = EXTRACT_BOXED};
    rubric_add(&env->rubric, reward_of("accuracy", 0.8, reward_exact));
    rubric_add(&env->rubric, reward_of("thinking", 0.15, reward_thinking));
    rubric_add(&env->rubric, reward_of("format", 0.05, reward_has_box));
}

/* A pair comes once for each of its rationales. The environment's description counts those repeats,
 * and claims with no evidence, in its 1,261 and 450 rows. */
static void add_rationale(struct evidence *e, struct row *row, const char *document,
                          const char *label_field)
{
    const char *label = LABELS[row_choice(row, label_field, LABELS)];
    json_int_t id = row_int(row, "id");
    struct span claim = text_trim(row_text(row, "claim"));
    if (!row_ok(row))
        return;
    char *key = mem_printf("%" JSON_INTEGER_FORMAT "/%s", id, document);
    json_t *pair = json_object_get(e->pairs, key);
    if (pair && strcmp(json_text_at(pair, "label"), label) != 0)
        row_refuse(row, label_field, "disagrees with an earlier label for the same abstract");
    if (!pair) {
        char *place = mem_printf("%s:%zu", row->file, row->number);
        json_object_set_new(e->pairs, key,
                            json_pack("{sI ss so ss so}", "id", id, "document", document, "claim",
                                      json_of_span(claim), "label", label, "place",
                                      json_string_nocheck(place)));
        json_object_set_new(e->papers, document, json_null());
        free(place);
    }
    free(key);
}

static void read_published_claim(struct evidence *e, struct row *row)
{
    json_t *table = row_object(row, "evidence"), *rationales;
    const char *document;
    json_object_foreach (table, document, rationales) {
        size_t count = json_array_size(row_list(row, row_path(row, "evidence.%s", document)));
        for (size_t i = 0; i < count; i++)
            add_rationale(e, row, document, row_path(row, "evidence.%s[%zu].label", document, i));
    }
}

static void read_document_id(struct row *row, const char *field, char id[static 32])
{
    snprintf(id, 32, "%" PRId64, row_int(row, field));
}

static bool on_claim(void *arg, struct row *row)
{
    if (row_find(row, "evidence_label")) {
        char document[32];
        if (!row_text(row, "evidence_label").size)
            return row_ok(row);
        read_document_id(row, "evidence_doc_id", document);
        add_rationale(arg, row, document, "evidence_label");
    } else if (row_find(row, "evidence")) {
        read_published_claim(arg, row);
    } else {
        row_refuse(row, "evidence",
                   "is missing; give the train or dev claims, as the test claims have no labels");
    }
    return row_ok(row);
}

static void add_as_one_line(struct buf *out, struct span text)
{
    size_t start = out->size;
    buf_add_span(out, text_trim(text));
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == '\n' || out->data[i] == '\r')
            out->data[i] = ' ';
}

static bool on_paper(void *arg, struct row *row)
{
    struct evidence *e = arg;
    char document[32];
    read_document_id(row, "doc_id", document);
    if (!json_object_get(e->papers, document))
        return row_ok(row);

    struct buf text = {0};
    buf_add_text(&text, "Evidence from: ");
    add_as_one_line(&text, row_text(row, "title"));
    buf_add_text(&text, "\n" ABSTRACT_HEADING);
    json_t *sentences = row_text_list(row, "abstract");
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        buf_printf(&text, "[%zu] ", i);
        add_as_one_line(&text, json_span(json_array_get(sentences, i)));
        buf_add_text(&text, "\n");
    }
    json_object_set_new(e->papers, document, json_of_span(buf_span(&text)));
    buf_free(&text);
    return row_ok(row);
}

/* Parsing the corpus takes most of a start, and the claims cite a few percent of it. Published rows
 * are one line that begins with the id; any other row is left for the parser to judge. */
static bool is_uncited(void *arg, struct span row)
{
    static const char START[] = "{\"doc_id\":";
    const struct evidence *e = arg;
    size_t comma = text_find(row, ",", 0);
    if (!text_starts_with(row, START) || comma == TEXT_NOT_FOUND || text_count(row, "\n"))
        return false;
    struct span id = text_trim(span_slice(row, strlen(START), comma));
    return text_to_int(id, &(int64_t){0}) && !json_object_getn(e->papers, id.data, id.size);
}

/* When `data` is a file of claims, the corpus lies beside it. */
static bool read_corpus(const struct data_source *data, bool may_skip, struct evidence *e,
                        struct error *err)
{
    struct data_table corpus = CORPUS;
    corpus.rows.skips = may_skip ? is_uncited : NULL;
    if (!data_source_is_file(data))
        return data_read(data, &corpus, on_paper, e, err);
    struct data_source folder = {.kind = DATA_PATH, .path = file_folder_of(data->path)};
    bool ok = data_read(&folder, &corpus, on_paper, e, err);
    data_source_free(&folder);
    return ok;
}

static bool emit_pair(const struct evidence *e, const json_t *pair, struct example_sink *sink,
                      struct error *err)
{
    const char *document = json_text_at(pair, "document");
    const json_t *paper = json_object_get(e->papers, document);
    if (json_is_null(paper))
        return error_invalid(err, "%s: the evidence is abstract %s, which is not in the corpus",
                             json_text_at(pair, "place"), document);
    struct buf question = {0};
    buf_add_text(&question, "Scientific Claim:\n\"");
    buf_add_span(&question, json_span(json_object_get(pair, "claim")));
    buf_add_text(&question, "\"\n\n");
    buf_add_span(&question, json_span(paper));
    buf_add_text(&question, "\nBased on the evidence in the abstract, does it SUPPORT or "
                            "CONTRADICT the claim?");
    json_t *prompt = prompt_of(SYSTEM_PROMPT, buf_span(&question));
    buf_free(&question);
    json_t *info =
        json_pack("{sO ss}", "claim_id", json_object_get(pair, "id"), "doc_id", document);
    return example_emit_take(sink, prompt, span_of(json_text_at(pair, "label")), info, err);
}

static bool scifact_load(struct env *env, enum env_split split, struct example_sink *sink,
                         struct error *err)
{
    struct evidence e = {json_object(), json_object()};
    bool ok = data_read(&env->data, &CLAIMS[split], on_claim, &e, err) &&
              read_corpus(&env->data, sink->is_partial, &e, err);
    for (void *at = json_object_iter(e.pairs); at && ok; at = json_object_iter_next(e.pairs, at))
        ok = emit_pair(&e, json_object_iter_value(at), sink, err);
    json_decref(e.pairs);
    json_decref(e.papers);
    return ok;
}

const struct env_type SCIFACT_TYPE = {
    .name = "OpenMed_SciFact",
    .summary = "Biomedical claims checked against abstracts (SciFact)",
    .open = scifact_open,
    .load = scifact_load,
};
