#include "cli/env/prompt_reading.h"

#include <ctype.h>

#include "base/text.h"

enum { NEGATION_REACH_BYTES = 24 };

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

static bool is_negated(const char *prompt, const char *at)
{
    const char *start = at;
    while (start > prompt && at - start < NEGATION_REACH_BYTES && !strchr(".,;:?!\n", start[-1]))
        start--;
    char *before = mem_printf(" %.*s", (int)(at - start), start);
    bool is_found = prompt_mentions(
        before, (const char *const[]){" not ", "n't ", " never ", " without ", NULL});
    free(before);
    return is_found;
}

static bool is_heading(const char *prompt, const char *at)
{
    const char *title = at + strspn(at, "#");
    return title > at && (at == prompt || at[-1] == '\n') && *title == ' ' &&
           isalpha((unsigned char)title[1]);
}

bool prompt_asks_for(const char *prompt, const char *word)
{
    for (const char *at = prompt; (at = find_from(prompt, at, word, true)); at++)
        if (!is_negated(prompt, at) && !is_heading(prompt, at))
            return true;
    return false;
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
