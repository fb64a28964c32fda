#include "cli/env/prompt_reading.h"

#include <ctype.h>

#include "base/text.h"

enum { SENTENCE_REACH_BYTES = 400 };

void prompt_write_text(const json_t *prompt, struct buf *out)
{
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        const json_t *content = json_object_get(json_array_get(prompt, i), "content");
        buf_printf(out, "%s\n", json_span(content).data);
        for (size_t k = 0; k < json_array_size(content); k++)
            buf_printf(out, "%s\n",
                       json_span(json_object_get(json_array_get(content, k), "text")).data);
    }
}

static bool joins(char a, char b)
{
    return (isalnum((unsigned char)a) && isalnum((unsigned char)b)) || (a == '#' && b == '#');
}

static const char *find_from(const char *prompt, const char *at, const char *word, bool any_case)
{
    size_t size = strlen(word);
    for (; size && (at = any_case ? strcasestr(at, word) : strstr(at, word)); at++)
        if ((at == prompt || !joins(at[-1], at[0])) && !joins(at[size - 1], at[size]))
            return at;
    return NULL;
}

const char *prompt_find_word(const char *prompt, const char *word)
{
    return find_from(prompt, prompt, word, false);
}

const char *prompt_find_word_any_case(const char *prompt, const char *word)
{
    return find_from(prompt, prompt, word, true);
}

bool prompt_mentions(const char *prompt, const char *const *parts)
{
    for (; *parts; parts++)
        if (strcasestr(prompt, *parts))
            return true;
    return false;
}

bool prompt_has_any_word(const char *prompt, const char *const *words)
{
    for (; *words; words++)
        if (prompt_find_word_any_case(prompt, *words))
            return true;
    return false;
}

static bool ends_sentence(const char *at)
{
    return !*at || *at == '\n' || (strchr(".?!", *at) && isspace((unsigned char)at[1]));
}

static bool is_instruction(const char *prompt, const char *at)
{
    const char *start = at, *end = at;
    while (start > prompt && at - start < SENTENCE_REACH_BYTES && !ends_sentence(start - 1))
        start--;
    while (end - at < SENTENCE_REACH_BYTES && !ends_sentence(end))
        end++;
    char *sentence = mem_printf("%.*s", (int)(end - start), start);
    bool is_doubtful =
        prompt_mentions(sentence, WORDS("n't", "n’t", "delimit", "separat")) ||
        prompt_has_any_word(sentence, WORDS("no", "not", "cannot", "never", "without", "avoid",
                                            "omit", "instead", "rather", "if", "unless", "may"));
    sentence[at - start] = '\0';
    bool has_verb = prompt_has_any_word(
        sentence, WORDS("put", "place", "write", "wrap", "enclose", "box", "end", "finish", "give",
                        "provide", "use", "answer with", "respond", "reply", "output", "return",
                        "format", "choose", "select", "pick"));
    free(sentence);
    return has_verb && !is_doubtful;
}

bool prompt_asks_for(const char *prompt, const char *word)
{
    for (const char *at = prompt; (at = find_from(prompt, at, word, true)); at++)
        if (is_instruction(prompt, at))
            return true;
    return false;
}

char *prompt_find_answer_tag(const char *prompt)
{
    if (strstr(prompt, "<answer>"))
        return mem_strdup("answer");
    for (const char *at = prompt; (at = strchr(at, '<')); at++) {
        struct span name = {at + 1, strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_")};
        if (name.size && name.data[name.size] == '>' && !text_starts_with(name, "think") &&
            !text_starts_with(name, "reason") && is_instruction(prompt, at))
            return span_dup(name);
    }
    return NULL;
}

/* Where the next `B. `, `B) `, `B: ` or `(B) ` begins, or NULL. */
static const char *find_label(const char *prompt, const char *at, int letter)
{
    for (; (at = strchr(at, letter)); at++) {
        const char *start = at > prompt && at[-1] == '(' ? at - 1 : at;
        if ((start == prompt || isspace((unsigned char)start[-1])) && at[1] &&
            strchr(".):", at[1]) && at[2] == ' ')
            return start;
    }
    return NULL;
}

size_t prompt_find_options(const char *prompt, struct span options[MAX_OPTIONS])
{
    size_t count = 0;
    for (const char *label = find_label(prompt, prompt, 'A'); label && count < MAX_OPTIONS;) {
        const char *text = strchr(label, ' ');
        label = find_label(prompt, text, 'B' + (int)count);
        size_t size = strcspn(text, "\n");
        if (label && label < text + size)
            size = (size_t)(label - text);
        options[count++] = text_trim((struct span){text, size});
    }
    return count < 2 ? 0 : count;
}
