#include "envs/bio_search/bm25.h"

#include <math.h>
#include <utf8proc.h>

#include "base/rng.h"

static const double K1 = 1.2;
static const double B = 0.75;

static const char STOP_WORDS[] =
    "a about after all also an and any are as at be been before between both but by can could did "
    "do does during each for from had has have how if in into is it its may more most much need no "
    "not of on or our really should so still such than that the their them there these they this "
    "those to too under versus was we were what when which who why will with within would you";

enum { FIRST_SLOTS = 1 << 10 };

struct posting {
    uint32_t document;
    uint32_t weight; /* Until bm25_finish, the number of occurrences. */
};

/* A word is known by its 64-bit hash alone; a collision would only merge two words. */
struct term {
    uint64_t hash; /* 0 marks a free slot. */
    bool is_stop_word;
    struct posting *postings;
    size_t count, capacity;
};

struct bm25 {
    struct term *slots; /* Open addressing; a power of two, at most half full. */
    size_t slot_count, term_count;
    uint32_t *lengths;
    size_t document_count;
};

/* Takes one character. Returns it in lower case if it is a letter or a digit, otherwise 0. */
static int32_t take_letter(struct span *text)
{
    int32_t code = (unsigned char)text->data[0];
    if (code < 0x80) {
        *text = span_slice(*text, 1, text->size);
        int32_t lower = code | 0x20;
        return (lower >= 'a' && lower <= 'z') || (code >= '0' && code <= '9') ? lower : 0;
    }
    utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)text->data, (utf8proc_ssize_t)text->size, &code);
    *text = span_slice(*text, length > 0 ? (size_t)length : 1, text->size);
    utf8proc_category_t category = length > 0 ? utf8proc_category(code) : UTF8PROC_CATEGORY_CN;
    bool is_letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ND;
    return is_letter ? utf8proc_tolower(code) : 0;
}

/* Takes the next word and returns its hash, or 0 at the end. */
static uint64_t take_word(struct span *text)
{
    uint64_t hash = 0, without_last = 0;
    int32_t last = 0;
    size_t letters = 0;
    while (text->size) {
        int32_t letter = take_letter(text);
        if (!letter && letters)
            break;
        if (!letter)
            continue;
        without_last = hash;
        hash = (hash + (uint64_t)letter) * 0x9E3779B97F4A7C15;
        last = letter;
        letters++;
    }
    if (!letters)
        return 0;
    return rng_mix(last == 's' && letters > 3 ? without_last : hash) | (uint64_t)1 << 63;
}

static struct term *find_slot(const struct bm25 *index, uint64_t hash)
{
    size_t mask = index->slot_count - 1;
    size_t at = hash & mask;
    while (index->slots[at].hash && index->slots[at].hash != hash)
        at = (at + 1) & mask;
    return &index->slots[at];
}

static void double_slots(struct bm25 *index)
{
    struct term *old = index->slots;
    size_t old_count = index->slot_count;
    index->slot_count *= 2;
    index->slots = mem_new(index->slot_count, sizeof *index->slots);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].hash)
            *find_slot(index, old[i].hash) = old[i];
    free(old);
}

static struct term *add_term(struct bm25 *index, uint64_t hash)
{
    if (2 * index->term_count >= index->slot_count)
        double_slots(index);
    struct term *term = find_slot(index, hash);
    index->term_count += !term->hash;
    term->hash = hash;
    return term;
}

struct bm25 *bm25_new(size_t document_count)
{
    struct bm25 *index = mem_new(1, sizeof *index);
    index->slot_count = FIRST_SLOTS;
    index->slots = mem_new(FIRST_SLOTS, sizeof *index->slots);
    index->document_count = document_count;
    index->lengths = mem_new(document_count, sizeof *index->lengths);
    struct span words = span_of(STOP_WORDS);
    for (uint64_t hash; (hash = take_word(&words));)
        add_term(index, hash)->is_stop_word = true;
    return index;
}

void bm25_free(struct bm25 *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->slot_count; i++)
        free(index->slots[i].postings);
    free(index->slots);
    free(index->lengths);
    free(index);
}

void bm25_add(struct bm25 *index, uint32_t document, struct span text)
{
    for (uint64_t hash; (hash = take_word(&text));) {
        struct term *term = add_term(index, hash);
        if (term->is_stop_word)
            continue;
        index->lengths[document]++;
        if (term->count && term->postings[term->count - 1].document == document) {
            term->postings[term->count - 1].weight++;
            continue;
        }
        term->postings =
            mem_grow(term->postings, term->count, &term->capacity, sizeof *term->postings);
        term->postings[term->count++] = (struct posting){document, 1};
    }
}

static void weigh(const struct bm25 *index, struct term *term, double mean_length)
{
    double holders = (double)term->count;
    double rarity = log(1 + ((double)index->document_count - holders + 0.5) / (holders + 0.5));
    for (size_t i = 0; i < term->count; i++) {
        struct posting *posting = &term->postings[i];
        double occurrences = posting->weight;
        double damping = K1 * (1 - B + B * index->lengths[posting->document] / mean_length);
        double weight = rarity * occurrences * (K1 + 1) / (occurrences + damping);
        posting->weight = (uint32_t)ceil(weight * BM25_SCORE_UNIT);
    }
}

void bm25_finish(struct bm25 *index)
{
    double total_length = 0;
    for (size_t i = 0; i < index->document_count; i++)
        total_length += index->lengths[i];
    for (size_t i = 0; i < index->slot_count; i++)
        if (index->slots[i].count)
            weigh(index, &index->slots[i], total_length / (double)index->document_count);
}

/* Inserts into the `count` best so far, and returns their new number. */
static size_t keep_best(struct bm25_hit *hits, size_t count, size_t max_hits, struct bm25_hit hit)
{
    size_t at = count;
    for (; at > 0 && hits[at - 1].score < hit.score; at--)
        if (at < max_hits)
            hits[at] = hits[at - 1];
    if (at < max_hits)
        hits[at] = hit;
    return count < max_hits ? count + 1 : count;
}

size_t bm25_search(const struct bm25 *index, struct span query, struct bm25_hit *hits,
                   size_t max_hits)
{
    uint32_t *scores = mem_new(index->document_count, sizeof *scores);
    for (uint64_t hash; (hash = take_word(&query));) {
        const struct term *term = find_slot(index, hash);
        for (size_t i = 0; i < term->count; i++)
            scores[term->postings[i].document] += term->postings[i].weight;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < index->document_count; i++)
        if (scores[i])
            count = keep_best(hits, count, max_hits, (struct bm25_hit){i, scores[i]});
    free(scores);
    return count;
}

uint32_t bm25_score(const struct bm25 *index, struct span text, uint32_t document)
{
    uint32_t score = 0;
    for (uint64_t hash; (hash = take_word(&text));) {
        const struct term *term = find_slot(index, hash);
        for (size_t i = 0; i < term->count && term->postings[i].document <= document; i++)
            if (term->postings[i].document == document)
                score += term->postings[i].weight;
    }
    return score;
}
