#include "envs/contract_nli/pairs.h"

#include <stdio.h>

#include "base/rng.h"
#include "base/text.h"

/* Shorter spans are mostly headings and signature lines. */
enum { MIN_CLAUSE_BYTES = 80 };

#define LONG_PAIRS "hypothesises/labels"

static enum nli_label read_hub_label(struct row *row, const char *field)
{
    static const char *const LABELS[] = {
        "contradiction", "entailment", "neutral", "0", "1", "2", NULL};
    if (!json_is_number(row_find(row, field)))
        return (enum nli_label)(row_choice(row, field, LABELS) % 3);
    int64_t number = row_int(row, field);
    if (number < NLI_CONTRADICTION || number > NLI_NEUTRAL)
        row_refuse(row, field, "must be 0 (contradiction), 1 (entailment) or 2 (neutral)");
    return (enum nli_label)number;
}

/* `prefix` leads to the object that has the hypothesis and the label. */
static bool read_hub_pair(const struct nli_reader *reader, struct row *row, const char *prefix)
{
    struct nli_pair pair;
    pair.premise = text_trim(row_text(row, "premise"));
    pair.hypothesis = text_trim(row_text(row, row_path(row, "%shypothesis", prefix)));
    pair.label = read_hub_label(row, row_path(row, "%slabel", prefix));
    return row_ok(row) && reader->on_pair(reader->arg, &pair, row->err);
}

static bool read_hub_row(const struct nli_reader *reader, struct row *row)
{
    static const char *const SUBSETS[] = {"train", "dev", "test", NULL};
    if (row_find(row, "subset") && row_choice(row, "subset", SUBSETS) != (int)reader->subset)
        return row_ok(row);
    if (!row_find(row, LONG_PAIRS))
        return read_hub_pair(reader, row, "");
    size_t count = json_array_size(row_list(row, LONG_PAIRS));
    for (size_t i = 0; i < count && row_ok(row); i++) {
        char prefix[64];
        snprintf(prefix, sizeof prefix, LONG_PAIRS "[%zu].", i);
        read_hub_pair(reader, row, prefix);
    }
    return row_ok(row);
}

/* One of Stanford's documents. */
struct contract {
    size_t index;
    struct span *clauses;
    size_t clause_count;
    struct rng rng;
};

/* Where each character starts, and then where the text ends. */
static size_t *character_offsets(struct span text, size_t *count)
{
    size_t *offsets = mem_new(text.size + 1, sizeof *offsets);
    *count = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text_starts_character(text.data[i]))
            offsets[(*count)++] = i;
    offsets[*count] = text.size;
    return offsets;
}

static void read_clauses(struct row *row, struct contract *c)
{
    struct span text = row_text(row, row_path(row, "documents[%zu].text", c->index));
    size_t length;
    size_t *offsets = character_offsets(text, &length);
    size_t count = json_array_size(row_list(row, row_path(row, "documents[%zu].spans", c->index)));
    c->clauses = mem_new(count + 1, sizeof *c->clauses);
    for (size_t i = 0; i < count && row_ok(row); i++) {
        int64_t from = row_int(row, row_path(row, "documents[%zu].spans[%zu][0]", c->index, i));
        int64_t to = row_int(row, row_path(row, "documents[%zu].spans[%zu][1]", c->index, i));
        if (from < 0 || from > to || (size_t)to > length)
            row_refuse(row, row_path(row, "documents[%zu].spans[%zu]", c->index, i),
                       "does not lie within the %zu characters of the text", length);
        else
            c->clauses[c->clause_count++] = text_trim(span_slice(text, offsets[from], offsets[to]));
    }
    if (!count)
        row_refuse(row, row_path(row, "documents[%zu].spans", c->index), "is empty");
    free(offsets);
}

/* Uniform among the long clauses; the longest if none is long. */
static struct span pick_clause(struct contract *c)
{
    struct span picked = c->clauses[0];
    uint64_t seen = 0;
    for (const struct span *clause = c->clauses; clause < c->clauses + c->clause_count; clause++)
        if (clause->size >= MIN_CLAUSE_BYTES ? rng_below(&c->rng, ++seen) == 0
                                             : clause->size > picked.size)
            picked = *clause;
    return picked;
}

static void join_evidence(struct row *row, const struct contract *c, const char *annotation,
                          struct buf *out)
{
    size_t count = json_array_size(row_list(row, row_path(row, "%s.spans", annotation)));
    if (!count)
        row_refuse(row, row_path(row, "%s.spans", annotation), "gives no evidence");
    for (size_t i = 0; i < count; i++) {
        const char *field = row_path(row, "%s.spans[%zu]", annotation, i);
        int64_t clause = row_int(row, field);
        if (clause < 0 || (size_t)clause >= c->clause_count) {
            row_refuse(row, field, "is not one of the contract's %zu spans", c->clause_count);
            return;
        }
        buf_add_text(out, i ? " " : "");
        buf_add_span(out, c->clauses[clause]);
    }
}

static void read_annotation(const struct nli_reader *reader, struct row *row, struct contract *c,
                            const char *annotations, const char *key)
{
    static const char *const CHOICES[] = {"Contradiction", "Entailment", "NotMentioned", NULL};
    char *annotation = mem_printf("%s.%s", annotations, key);
    struct nli_pair pair;
    pair.hypothesis = text_trim(row_text(row, row_path(row, "labels.%s.hypothesis", key)));
    pair.label = (enum nli_label)row_choice(row, row_path(row, "%s.choice", annotation), CHOICES);

    struct buf premise = {0};
    if (pair.label == NLI_NEUTRAL)
        buf_add_span(&premise, pick_clause(c));
    else
        join_evidence(row, c, annotation, &premise);
    pair.premise = buf_span(&premise);
    if (row_ok(row))
        reader->on_pair(reader->arg, &pair, row->err);
    buf_free(&premise);
    free(annotation);
}

static void read_contract(const struct nli_reader *reader, struct row *row, size_t index)
{
    struct contract c = {.index = index, .rng = {rng_mix(reader->seed) ^ rng_mix(index + 1)}};
    read_clauses(row, &c);
    char *annotations = mem_printf("documents[%zu].annotation_sets[0].annotations", index);
    json_t *table = row_object(row, annotations);
    for (void *at = json_object_iter(table); at && row_ok(row);
         at = json_object_iter_next(table, at))
        read_annotation(reader, row, &c, annotations, json_object_iter_key(at));
    free(annotations);
    free(c.clauses);
}

bool nli_read_row(void *reader, struct row *row)
{
    if (!row_find(row, "documents"))
        return read_hub_row(reader, row);
    size_t count = json_array_size(row_list(row, "documents"));
    for (size_t i = 0; i < count && row_ok(row); i++)
        read_contract(reader, row, i);
    return row_ok(row);
}
