#include "envs/bio_search/questions.h"

#include <strings.h>

#include "base/rng.h"
#include "envs/bio_search/topic.h"

enum { TRAIN_PERCENT = 70, MAX_COUNTED_PARAGRAPHS = 16, MAX_KINDRED = 7 };

/* Of each type, for each paper of the split: 880 in all from 700 papers, and 230 from 300. */
static const struct {
    size_t questions, papers;
} RATES[] = {[ENV_TRAIN] = {176, 700}, [ENV_EVAL] = {46, 300}};

/* A paper with a label that holds a kindred word arguably has the section, so it is never a no. */
static const struct section {
    const char *label;
    const char *kindred[MAX_KINDRED];
} SECTIONS[] = {
    {"METHODS", {"METHOD", "MATERIAL"}},
    {"RESULTS", {"RESULT", "FINDING", "OBSERVATION"}},
    {"BACKGROUND", {"BACKGROUND", "INTRODUCTION", "CONTEXT", "RATIONALE"}},
    {"OBJECTIVE", {"OBJECT", "PURPOSE", "AIM", "GOAL", "HYPOTHES"}},
    {"DESIGN", {"DESIGN"}},
    {"SETTING", {"SETTING", "LOCATION"}},
    {"PURPOSE", {"OBJECT", "PURPOSE", "AIM", "GOAL", "HYPOTHES"}},
    {"INTRODUCTION", {"BACKGROUND", "INTRODUCTION", "CONTEXT", "RATIONALE"}},
    {"PARTICIPANTS", {"PARTICIPANT", "PATIENT", "SUBJECT", "POPULATION", "SAMPLE", "PROBAND"}},
    {"MAIN OUTCOME MEASURES", {"OUTCOME", "MEASURE", "END POINT"}},
};

struct candidate {
    const struct paper *paper;
    bool is_human;
    bool used;                        /* In a question of the current type, unless as its anchor. */
    const struct paper *used_against; /* That question's anchor, if it had one. */
};

/* The drawing of one type. */
struct draw {
    const struct corpus *corpus;
    struct rng rng;
    struct candidate *pool; /* The split's papers, in random order. */
    size_t pool_size;
    enum question_type type;
    size_t wanted; /* Even at first; falls with each question. */
    struct questions *out;
};

static void add(struct draw *d, struct question question)
{
    struct questions *out = d->out;
    question.type = d->type;
    out->items = mem_grow(out->items, out->count, &out->capacity, sizeof question);
    out->items[out->count++] = question;
    d->wanted--;
}

static bool list_has(const json_t *list, struct span text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (span_equal(json_span(json_array_get(list, i)), text))
            return true;
    return false;
}

/* Whether `yes` is beyond argument as the answer to "does the paper have the section?". */
static bool is_clear_case(const struct paper *paper, const struct section *section, bool yes)
{
    bool exact = false;
    for (size_t i = 0; i < json_array_size(paper->labels); i++) {
        const char *label = json_span(json_array_get(paper->labels, i)).data;
        if (strcasecmp(label, section->label) == 0) {
            exact = true;
            continue;
        }
        for (const char *const *word = section->kindred; *word; word++)
            if (strcasestr(label, *word))
                return false;
    }
    return exact == yes;
}

static bool can_be_found(const struct draw *d, const struct paper *paper)
{
    if (d->type == SECTION_EXISTS)
        return topic_finds(d->corpus, paper, json_span(paper->title));
    struct buf topic = {0};
    bool found = topic_write(d->corpus, paper, &topic);
    buf_free(&topic);
    return found;
}

/* `*next` only moves forward, because a paper that did not serve never will. */
static struct candidate *next_case(struct draw *d, const struct section *section, bool yes,
                                   size_t *next)
{
    for (; *next < d->pool_size; ++*next) {
        struct candidate *c = &d->pool[*next];
        if (!c->used && is_clear_case(c->paper, section, yes) && can_be_found(d, c->paper))
            return c;
    }
    return NULL;
}

/* A yes and a no for each section in turn, so that its name gives nothing away. */
static void draw_sections(struct draw *d)
{
    size_t next[COUNT_OF(SECTIONS)][2] = {0};
    for (size_t before = 0; d->wanted && d->wanted != before;) {
        before = d->wanted;
        for (size_t i = 0; i < COUNT_OF(SECTIONS) && d->wanted; i++) {
            struct candidate *no = next_case(d, &SECTIONS[i], false, &next[i][0]);
            struct candidate *yes = next_case(d, &SECTIONS[i], true, &next[i][1]);
            if (!no || !yes)
                continue;
            no->used = yes->used = true;
            const char *section = SECTIONS[i].label;
            add(d, (struct question){.paper = no->paper, .section = section});
            add(d, (struct question){.paper = yes->paper, .section = section, .yes = true});
        }
    }
}

static bool papers_match(enum question_type type, const struct paper *a, const struct paper *b)
{
    if (type == DECISION_MATCH)
        return strcmp(a->decision, b->decision) == 0;
    for (size_t i = 0; i < json_array_size(a->mesh_terms); i++)
        if (list_has(b->mesh_terms, json_span(json_array_get(a->mesh_terms, i))))
            return true;
    return false;
}

static void add_pair(struct draw *d, const struct candidate *anchor, struct candidate *partner,
                     bool anchor_first, bool yes)
{
    partner->used = true;
    partner->used_against = anchor->paper;
    add(d, (struct question){.paper = anchor_first ? anchor->paper : partner->paper,
                             .other = anchor_first ? partner->paper : anchor->paper,
                             .yes = yes});
}

/* Pairs one paper with a match and with a mismatch, which are both tagged Humans or both not. */
static void draw_partners(struct draw *d, const struct candidate *anchor)
{
    struct candidate *found[2][2] = {0}; /* By tag, then by answer. */
    size_t start = rng_below(&d->rng, d->pool_size);
    for (size_t i = 0; i < d->pool_size; i++) {
        struct candidate *c = &d->pool[(start + i) % d->pool_size];
        if (c == anchor || c->used || c->paper == anchor->used_against)
            continue;
        struct candidate **alike = found[c->is_human];
        alike[papers_match(d->type, anchor->paper, c->paper)] = c;
        if (alike[false] && alike[true]) {
            bool anchor_first = rng_below(&d->rng, 2);
            add_pair(d, anchor, alike[false], anchor_first, false);
            add_pair(d, anchor, alike[true], anchor_first, true);
            return;
        }
    }
}

static void draw_pairs(struct draw *d)
{
    for (size_t before = 0; d->wanted && d->wanted != before;) {
        before = d->wanted;
        /* Two papers tagged Humans always share a term, so such a pair could only be a yes. */
        for (size_t i = 0; i < d->pool_size && d->wanted; i++)
            if (d->type != MESH_OVERLAP || !d->pool[i].is_human)
                draw_partners(d, &d->pool[i]);
    }
}

static const struct paper *next_of_length(struct draw *d, size_t paragraphs, size_t *next)
{
    for (; *next < d->pool_size; ++*next)
        if (json_array_size(d->pool[*next].paper->paragraphs) == paragraphs)
            return d->pool[(*next)++].paper;
    return NULL;
}

/* A paper of each length in turn, for as long as there are two lengths to choose between. */
static void draw_counts(struct draw *d)
{
    size_t next[MAX_COUNTED_PARAGRAPHS + 1] = {0};
    while (d->wanted) {
        const struct paper *round[MAX_COUNTED_PARAGRAPHS];
        size_t count = 0;
        for (size_t length = 1; length <= MAX_COUNTED_PARAGRAPHS; length++)
            if ((round[count] = next_of_length(d, length, &next[length])))
                count++;
        if (count < 2)
            return;
        rng_shuffle(&d->rng, round, count, sizeof(const struct paper *));
        for (size_t i = 0; i < count && d->wanted; i++)
            add(d, (struct question){.paper = round[i]});
    }
}

static void draw_type(struct draw *d)
{
    rng_shuffle(&d->rng, d->pool, d->pool_size, sizeof *d->pool);
    for (size_t i = 0; i < d->pool_size; i++) {
        d->pool[i].used = false;
        d->pool[i].used_against = NULL;
    }
    if (d->type == CONTEXT_COUNT)
        draw_counts(d);
    else if (d->type == MESH_OVERLAP || d->type == DECISION_MATCH)
        draw_pairs(d);
    else
        draw_sections(d);
}

struct questions questions_draw(const struct corpus *corpus, uint64_t seed, enum env_split split)
{
    struct candidate *all = mem_new(corpus->count, sizeof *all);
    for (size_t i = 0; i < corpus->count; i++) {
        all[i].paper = &corpus->papers[i];
        all[i].is_human = list_has(corpus->papers[i].mesh_terms, span_of("Humans"));
    }
    struct rng rng = {seed};
    rng_shuffle(&rng, all, corpus->count, sizeof *all);

    size_t train_size = corpus->count * TRAIN_PERCENT / 100;
    struct questions questions = {0};
    struct draw d = {
        .corpus = corpus,
        .rng = {rng_next(&rng) + split},
        .pool = split == ENV_TRAIN ? all : all + train_size,
        .pool_size = split == ENV_TRAIN ? train_size : corpus->count - train_size,
        .out = &questions,
    };
    size_t per_type =
        (d.pool_size * RATES[split].questions + RATES[split].papers - 1) / RATES[split].papers;
    for (d.type = 0; d.type < QUESTION_TYPE_COUNT; d.type++) {
        d.wanted = per_type + per_type % 2;
        draw_type(&d);
    }
    rng_shuffle(&d.rng, questions.items, questions.count, sizeof *questions.items);
    free(all);
    return questions;
}
