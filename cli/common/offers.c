#include "cli/common/offers.h"

#include <stdio.h>

#include "base/text.h"
#include "envs/env.h"

static const char *typed_word;

void offers_begin(const char *typed)
{
    typed_word = typed;
}

bool offers_are_wanted(void)
{
    return typed_word;
}

static void offer(struct span lead, struct span word, const char *description)
{
    char *whole = mem_printf("%.*s%.*s", SPAN_ARGS(lead), SPAN_ARGS(word));
    if (text_starts_with(span_of(whole), typed_word))
        printf("%s\t%s\n", whole, description);
    free(whole);
}

void offer_word(const char *dashes, const char *word, const char *description)
{
    offer(span_of(dashes), span_of(word), description);
}

static void offer_choices(struct span lead, const char *choices)
{
    while (*choices) {
        size_t size = strcspn(choices, "|");
        offer(lead, (struct span){choices, size}, "");
        choices += size + (choices[size] == '|');
    }
}

void offer_value(const char *name, size_t start)
{
    struct span lead = {typed_word, start};
    bool is_env = strcmp(name, "ENV") == 0;
    const char *env, *summary;
    for (size_t i = 0; is_env && env_describe(i, &env, &summary); i++)
        offer(lead, span_of(env), summary);
    if (is_env || strstr(name, "FILE") || strstr(name, "PATH"))
        puts(":files");
    else if (strstr(name, "FOLDER") || strstr(name, "DIR"))
        puts(":folders");
    else if (strchr(name, '|'))
        offer_choices(lead, name);
}
