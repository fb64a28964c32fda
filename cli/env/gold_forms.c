/* Each rule stands back where the prompt shows or asks for the stored form. */
#include "cli/env/gold_forms.h"

#include <ctype.h>

#include "base/text.h"
#include "cli/env/prompt_reading.h"
#include "envs/scoring/boxed.h"

#define DIGITS "0123456789"

enum { MAX_LABEL_BYTES = 64 };

struct question {
    const char *prompt, *gold;
    json_t *info;
    bool shows_gold, asks_for_letter;
    int64_t index; /* The gold answer as a small whole number, or -1. */
    struct span options[MAX_OPTIONS];
    size_t option_count;
};

static void add(struct spellings *out, struct span text)
{
    if (text_trim(text).size)
        buf_add_span(&out->texts[out->count++], text_trim(text));
}

static void add_letter(struct spellings *out, size_t index)
{
    buf_printf(&out->texts[out->count++], "%c", 'A' + (int)index);
}

static bool shows_start_of_gold(const struct question *q, size_t size)
{
    char *start = mem_printf("%.*s", (int)size, q->gold);
    bool is_shown = strcasestr(q->prompt, start);
    free(start);
    return is_shown;
}

static void after_mark(const struct question *q, struct spellings *out)
{
    struct span gold = span_of(q->gold);
    for (const char *const *mark = WORDS("####", "The answer is", "the answer is", "Answer:");
         *mark && !out->count && !q->shows_gold; mark++) {
        size_t at = text_find_last(gold, *mark);
        if (at == TEXT_NOT_FOUND || strchr(q->gold + at, '\n') ||
            shows_start_of_gold(q, at + strlen(*mark)))
            continue;
        add(out, span_slice(gold, at + strlen(*mark), gold.size - text_ends_with(gold, ".")));
    }
}

static void in_box(const struct question *q, struct spellings *out)
{
    struct span gold = span_of(q->gold), content;
    if (!q->shows_gold && boxed_find(gold, &content) &&
        (gold.size > content.size + strlen("\\boxed{}") || !strcasestr(q->prompt, "box")))
        add(out, content);
}

/* The option that the gold answer spells out, with or without its label; or `option_count`. */
static size_t find_option(const struct question *q)
{
    struct span gold = span_of(q->gold), label = boxed_normalise(gold);
    for (size_t i = 0; i < q->option_count; i++)
        if (text_equal_any_case(gold, q->options[i]) ||
            (label.size == 1 && gold.size > strlen("(A)") && *label.data == 'A' + (int)i))
            return i;
    return q->option_count;
}

static bool names_every_index(const struct question *q, size_t first)
{
    for (size_t i = first; i < first + q->option_count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        if (!prompt_find_word(q->prompt, number))
            return false;
    }
    return true;
}

static void index_of_letter(const struct question *q, struct spellings *out)
{
    if (q->index < 0 || !q->option_count || (size_t)q->index > q->option_count)
        return;
    bool may_want_number = find_option(q) < q->option_count ||
                           prompt_mentions(q->prompt, WORDS("index", "how many of", "number of the",
                                                            "option number")) ||
                           names_every_index(q, 0) || names_every_index(q, 1);
    if (may_want_number && !q->asks_for_letter)
        return;
    if ((size_t)q->index < q->option_count)
        add_letter(out, (size_t)q->index);
    if (q->index > 0)
        add_letter(out, (size_t)q->index - 1);
}

static void text_of_option(const struct question *q, struct spellings *out)
{
    bool is_label = strlen(q->gold) == 1 && isupper((unsigned char)*q->gold);
    if (!is_label && find_option(q) < q->option_count &&
        !prompt_mentions(q->prompt,
                         WORDS("text of", "full text", "exact text", "'s text", "not the letter")))
        add_letter(out, find_option(q));
}

static void text_of_letter(const struct question *q, struct spellings *out)
{
    if (q->asks_for_letter)
        text_of_option(q, out);
}

static bool is_shown_list(const struct question *q, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!prompt_find_word(q->prompt, json_span(json_array_get(list, i)).data))
            return false;
    return json_array_size(list) > 1 && (size_t)q->index <= json_array_size(list);
}

static void index_of_text(const struct question *q, struct spellings *out)
{
    if (q->index < 0 || q->shows_gold ||
        prompt_mentions(q->prompt, WORDS("index", "number", "position", "how many", "count ")))
        return;
    const char *key;
    json_t *list;
    json_object_foreach (q->info, key, list) {
        if (out->count || !(strcasestr(key, "choice") || strcasestr(key, "option")) ||
            !is_shown_list(q, list))
            continue;
        add(out, json_span(json_array_get(list, (size_t)q->index)));
        add(out, json_span(json_array_get(list, (size_t)q->index - 1)));
    }
}

static void truth_value(const struct question *q, struct spellings *out)
{
    static const char *const PAIRS[][2] = {{"no", "yes"}, {"false", "true"}, {"0", "1"}};
    int value = -1;
    for (size_t i = 0; i < 2 * COUNT_OF(PAIRS); i++)
        if (text_equal_any_case(span_of(q->gold), span_of(PAIRS[i / 2][i % 2])))
            value = (int)(i % 2);
    if (value < 0 || prompt_find_word_any_case(q->prompt, q->gold))
        return;
    for (size_t i = 0; i < MAX_SPELLINGS; i++) {
        const char *word = prompt_find_word_any_case(q->prompt, PAIRS[i][value]);
        if (word && prompt_find_word_any_case(q->prompt, PAIRS[i][!value]))
            add(out, (struct span){word, strlen(PAIRS[i][value])});
    }
}

static void whole_float(const struct question *q, struct spellings *out)
{
    size_t sign = *q->gold == '-', digits = strspn(q->gold + sign, DIGITS);
    if (digits && strcmp(q->gold + sign + digits, ".0") == 0 && !q->shows_gold &&
        !prompt_mentions(q->prompt, WORDS("decimal", "float", "tenth", "version", ".0")))
        add(out, (struct span){q->gold, sign + digits});
}

static void thousands(const struct question *q, struct spellings *out)
{
    size_t leading = strspn(q->gold, DIGITS);
    const char *rest = q->gold + leading;
    while (*rest == ',' && strspn(rest + 1, DIGITS) == 3)
        rest += strlen(",000");
    if (!leading || leading > 3 || rest == q->gold + leading || *rest || q->shows_gold ||
        strcasestr(q->prompt, "comma"))
        return;
    for (const char *c = q->gold; *c; c++)
        buf_add(&out->texts[0], c, *c != ',');
    out->count = 1;
}

static void wrapped(const struct question *q, struct spellings *out)
{
    static const char *const ENDS[][2] = {{"$$", "$$"}, {"$", "$"},      {"\\(", "\\)"},
                                          {"['", "']"}, {"[\"", "\"]"},  {"\"", "\""},
                                          {"**", "**"}, {"\\text{", "}"}};
    struct span gold = span_of(q->gold);
    for (size_t i = 0; i < COUNT_OF(ENDS) && !out->count && !q->shows_gold; i++) {
        size_t open = strlen(ENDS[i][0]), close = strlen(ENDS[i][1]);
        if (gold.size > open + close && text_starts_with(gold, ENDS[i][0]) &&
            text_find(gold, ENDS[i][1], open) == gold.size - close &&
            !prompt_mentions(q->prompt, WORDS("quot", "dollar sign", "json", "python", "literal",
                                              "a list", "bold", "asterisk", "$...$")))
            add(out, span_slice(gold, open, gold.size - close));
    }
}

static void punctuated(const struct question *q, struct spellings *out)
{
    struct span gold = span_of(q->gold), label = boxed_bare_label(gold);
    if (label.size < gold.size && !prompt_mentions(q->prompt, WORDS("parenthes", "(X)")))
        add(out, label);
    else if (!q->shows_gold && gold.size && strcspn(q->gold, ". \n") == gold.size - 1)
        add(out, span_slice(gold, 0, gold.size - 1));
}

static void other_case(const struct question *q, struct spellings *out)
{
    size_t size = strlen(q->gold);
    if (size < 2 || size > MAX_LABEL_BYTES || q->shows_gold)
        return;
    const char *word = prompt_find_word_any_case(q->prompt, q->gold);
    if (word && !prompt_mentions(q->prompt, WORDS("lower", "upper", "capitali", "capital letter")))
        add(out, (struct span){word, size});
}

#define USE_LETTERS "store the letter, or say in the prompt what to write"

/* The first that gives a spelling is the one that applies. */
static const struct {
    void (*spell)(const struct question *q, struct spellings *out);
    struct mismatch mismatch;
} FORMS[GOLD_FORM_COUNT] = {
    {in_box,
     {true, true, "the gold answer has the result in a box",
      "in a TOML environment, add answer_in_box = true to [prompt]"}},
    {after_mark,
     {true, true, "the gold answer has more than the result",
      "in a TOML environment, give [prompt] the mark before it, as in answer_after = \"####\""}},
    {index_of_letter,
     {true, false, "the gold answer is a number, and the options have letters",
      "in a TOML environment, add answer_choices = [\"A\", \"B\", ...] to [prompt]"}},
    {text_of_letter,
     {true, false, "the gold answer is an option's text, and the prompt asks for its letter",
      USE_LETTERS}},
    {text_of_option,
     {false, false, "the gold answer is an option's text, and the options have letters",
      USE_LETTERS}},
    {index_of_text,
     {true, false, "the gold answer is an index into the choices",
      "in a TOML environment, name their field as `answer_choices` in [prompt]"}},
    {truth_value,
     {true, false, "the gold answer is a truth value, and the prompt has other words for it",
      "use the same in both; for 0 and 1, add answer_choices = [\"no\", \"yes\"] to [prompt]"}},
    {whole_float,
     {true, true, "the gold answer is a whole number that ends in .0",
      "compare numbers, as a \"numeric\" reward does, or ask for a decimal in the prompt"}},
    {thousands,
     {false, true, "the gold answer has commas between its thousands",
      "compare numbers, as a \"numeric\" reward does with thousands_commas = true"}},
    {wrapped,
     {false, false, "the gold answer has quotes, brackets or markup around it",
      "remove those from the data, or ask for them in the prompt"}},
    {punctuated,
     {false, false, "the gold answer has punctuation that a reply may lack",
      "remove it from the data, or ask for it in the prompt"}},
    {other_case,
     {false, false, "the prompt spells the gold answer in another letter case",
      "spell them alike, or set ignore_case = true in the reward"}},
};

struct spellings spellings_of(const json_t *example, const char *prompt)
{
    struct question q = {.prompt = prompt,
                         .gold = json_span(json_object_get(example, "answer")).data,
                         .info = json_object_get(example, "info")};
    struct spellings spellings = {0};
    if (json_array_size(json_object_get(q.info, "accepted_answers")) > 1)
        return spellings;
    q.shows_gold = prompt_find_word(prompt, q.gold);
    q.option_count = prompt_find_options(prompt, q.options);
    q.asks_for_letter = q.option_count && prompt_asks_for(prompt, "letter");
    if (!text_to_int(span_of(q.gold), &q.index) || q.index > MAX_OPTIONS)
        q.index = -1;
    for (size_t i = 0; i < COUNT_OF(FORMS) && !spellings.count; i++) {
        spellings.mismatch = &FORMS[i].mismatch;
        FORMS[i].spell(&q, &spellings);
    }
    return spellings;
}

void spellings_free(struct spellings *spellings)
{
    for (size_t i = 0; i < MAX_SPELLINGS; i++)
        buf_free(&spellings->texts[i]);
}
