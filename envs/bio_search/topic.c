#include "envs/bio_search/topic.h"

#include "base/text.h"

enum { MIN_TOPIC_WORDS = 4, MAX_TOPIC_WORDS = 8, MAX_TITLE_WORDS = 64 };

struct title_words {
    size_t count;
    struct title_word {
        struct span text;
        uint32_t weight;
        bool chosen;
    } words[MAX_TITLE_WORDS];
};

bool topic_finds(const struct corpus *corpus, const struct paper *paper, struct span query)
{
    if (query.size > BM25_MAX_QUERY_BYTES)
        return false;
    struct bm25_hit hits[2];
    size_t count = bm25_search(corpus->index, query, hits, COUNT_OF(hits));
    return count && &corpus->papers[hits[0].document] == paper &&
           (count == 1 || hits[0].score > hits[1].score);
}

static bool has_word(const struct title_words *title, struct span word)
{
    for (size_t i = 0; i < title->count; i++)
        if (text_equal_any_case(title->words[i].text, word))
            return true;
    return false;
}

/* Hyphens and apostrophes stay, so that "C-reactive" and "Crohn's" remain whole. */
static void split_title(const struct corpus *corpus, const struct paper *paper,
                        struct title_words *title)
{
    static const char BREAKS[] = " \t\r\n?!.,:;()[]\"";
    const char *rest = json_string_value(paper->title);
    while (*(rest += strspn(rest, BREAKS)) && title->count < MAX_TITLE_WORDS) {
        struct span word = {rest, strcspn(rest, BREAKS)};
        rest += word.size;
        uint32_t weight = bm25_score(corpus->index, word, (uint32_t)(paper - corpus->papers));
        if (weight && !has_word(title, word))
            title->words[title->count++] = (struct title_word){.text = word, .weight = weight};
    }
}

static void choose_heaviest(struct title_words *title)
{
    struct title_word *best = NULL;
    for (struct title_word *word = title->words; word < title->words + title->count; word++)
        if (!word->chosen && (!best || word->weight > best->weight))
            best = word;
    if (best)
        best->chosen = true;
}

static void write_chosen(const struct title_words *title, struct buf *out)
{
    buf_truncate(out, 0);
    for (size_t i = 0; i < title->count; i++)
        if (title->words[i].chosen)
            buf_printf(out, "%s%.*s", out->size ? " " : "", SPAN_ARGS(title->words[i].text));
}

bool topic_write(const struct corpus *corpus, const struct paper *paper, struct buf *out)
{
    struct title_words title = {0};
    split_title(corpus, paper, &title);
    for (size_t chosen = 1; chosen <= MAX_TOPIC_WORDS; chosen++) {
        choose_heaviest(&title);
        if (chosen < MIN_TOPIC_WORDS)
            continue;
        write_chosen(&title, out);
        if (topic_finds(corpus, paper, buf_span(out)))
            return true;
    }
    return false;
}
