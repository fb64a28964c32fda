#include "cli/common/flags.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/common/offers.h"

enum { MAX_FLAGS = 64, HELP_COLUMN = 30, HELP_WIDTH = 100 };

struct parser {
    const struct flag *flags[MAX_FLAGS];
    size_t flag_count;
    const struct operand *next_operand;
    char **next, **end;
};

static void add_flags(struct parser *p, const struct flag *table)
{
    for (; table && table->name && p->flag_count < MAX_FLAGS; table++)
        p->flags[p->flag_count++] = table;
}

/* Prints `help` in its column, on a line that has `width` characters so far. */
static void print_column(int width, const char *help)
{
    if (width > HELP_COLUMN - 2) {
        putchar('\n');
        width = 0;
    }
    for (; *help; width = 0) {
        struct span line = text_cut(span_of(help), HELP_WIDTH - HELP_COLUMN + 1);
        size_t space = text_find_last(line, " ");
        if (line.size > HELP_WIDTH - HELP_COLUMN && space != TEXT_NOT_FOUND)
            line.size = space;
        printf("%*s%.*s\n", HELP_COLUMN - width, "", SPAN_ARGS(line));
        help += line.size + (help[line.size] == ' ');
    }
}

static void print_flag(const struct flag *flag)
{
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("--%s", flag->name);
    if (flag->value_name)
        width += printf(flag->value_optional ? " [%s]" : " %s", flag->value_name);
    print_column(width, flag->help);
}

static void print_examples(const char *lines)
{
    puts(strchr(lines, '\n') ? "\nExamples:" : "\nExample:");
    while (*lines) {
        size_t size = strcspn(lines, "\n");
        printf("  %.*s\n", (int)size, lines);
        lines += size + (lines[size] == '\n');
    }
}

static void print_help(const struct usage *usage, const struct parser *p)
{
    printf("Usage: rollq %s", usage->command);
    for (const struct operand *operand = usage->operands; operand && operand->name; operand++)
        printf(operand->optional ? " [%s]" : " %s", operand->name);
    printf("%s\n\n%s\n", p->flag_count ? " [options]" : "", usage->summary);
    for (const struct operand *operand = usage->operands; operand && operand->name; operand++) {
        if (operand == usage->operands)
            puts("\nArguments:");
        print_column(printf("  %s", operand->name), operand->help);
    }
    if (p->flag_count)
        puts("\nOptions:");
    for (size_t i = 0; i < p->flag_count; i++)
        print_flag(p->flags[i]);
    print_examples(usage->example);
}

static const struct flag *find_flag(const struct parser *p, struct span given, struct error *err)
{
    bool is_long = text_starts_with(given, "--");
    const char *names[MAX_FLAGS];
    for (size_t i = 0; i < p->flag_count; i++) {
        const struct flag *flag = p->flags[i];
        if (is_long ? span_is(span_slice(given, 2, given.size), flag->name)
                    : given.data[1] == flag->letter)
            return flag;
        names[i] = flag->name;
    }
    char *name = span_dup(given);
    const char *nearest = is_long ? text_nearest(name + 2, names, p->flag_count) : NULL;
    if (nearest)
        error_set(err, ERROR_INVALID, "unknown option %s; did you mean --%s?", name, nearest);
    else
        error_set(err, ERROR_INVALID, "unknown option %s", name);
    free(name);
    return NULL;
}

static bool store_number(const struct flag *flag, const char *value, struct error *err)
{
    char *end;
    double number = strtod(value, &end);
    bool well_formed =
        flag->integer ? text_to_int(span_of(value), flag->integer) : end != value && !*end;
    if (!well_formed || !(number >= flag->min && number <= flag->max))
        return error_invalid(err, "--%s takes a %snumber from %.15g to %.15g, not \"%s\"",
                             flag->name, flag->integer ? "whole " : "", flag->min, flag->max,
                             value);
    if (flag->number)
        *flag->number = number;
    return true;
}

static bool store(const struct flag *flag, const char *value, struct error *err)
{
    if (flag->text) {
        *flag->text = value;
        return true;
    }
    if (!flag->list)
        return store_number(flag, value, err);
    if (flag->list->count == FLAGS_MAX_REPEATS)
        return error_invalid(err, "--%s can be given at most %d times", flag->name,
                             FLAGS_MAX_REPEATS);
    flag->list->items[flag->list->count++] = value;
    return true;
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

/* `word` is "--name", "--name=value", "-n" or "-nvalue". */
static struct span name_in(const char *word)
{
    return (struct span){word, word[1] == '-' ? strcspn(word, "=") : 2};
}

static bool read_flag(struct parser *p, const char *word, struct error *err)
{
    const struct flag *flag = find_flag(p, name_in(word), err);
    if (!flag)
        return false;
    const char *attached = word + name_in(word).size;
    if (flag->on) {
        *flag->on = true;
        return !*attached || error_invalid(err, "--%s takes no value", flag->name);
    }
    if (*attached)
        return store(flag, attached + (*attached == '='), err);
    if (flag->value_optional && (p->next == p->end || **p->next == '-'))
        return store(flag, "", err);
    if (p->next == p->end)
        return error_invalid(err, "--%s needs a value: %s", flag->name, flag->value_name);
    return store(flag, *p->next++, err);
}

static bool read_operand(struct parser *p, const char *word, struct error *err)
{
    /* The word may be a URL with a password in it, so it is shown only up to any colon. */
    if (!p->next_operand->name)
        return error_invalid(err, "unexpected argument \"%.*s\"", (int)strcspn(word, ":"), word);
    *p->next_operand++->text = word;
    return true;
}

static void offer_flags(const struct parser *p, const char *typed)
{
    const char *equals = strchr(typed, '=');
    const struct flag *given = equals ? find_flag(p, name_in(typed), &(struct error){0}) : NULL;
    if (given && given->value_name)
        offer_value(given->value_name, (size_t)(equals + 1 - typed));
    for (size_t i = 0; i < p->flag_count; i++)
        offer_word("--", p->flags[i]->name, p->flags[i]->help);
    offer_word("--", "help", "Explain the command");
}

/* Reads the words as usual, mistakes aside, up to the last or to the flag that takes the last. */
static void offer_last_word(struct parser *p)
{
    const char *typed = p->end[-1];
    struct error ignored = {0};
    while (p->next < p->end - 1) {
        const char *word = *p->next++;
        if (is_flag(word))
            read_flag(p, word, &ignored);
        else
            read_operand(p, word, &ignored);
    }
    if (p->next == p->end)
        offer_value(find_flag(p, name_in(p->end[-2]), &ignored)->value_name, 0);
    else if (*typed == '-' || !p->next_operand->name)
        offer_flags(p, typed);
    else
        offer_value(p->next_operand->name, 0);
}

bool flags_parse(const struct usage *usage, int argc, char **argv, int *status)
{
    static const struct operand NO_OPERANDS[] = {{0}};
    struct parser p = {
        .next_operand = usage->operands ? usage->operands : NO_OPERANDS,
        .next = argv + 1,
        .end = argv + argc,
    };
    add_flags(&p, usage->flags);
    add_flags(&p, usage->more_flags);
    if (offers_are_wanted()) {
        offer_last_word(&p);
        *status = 0;
        return false;
    }

    struct error err = {0};
    bool ok = true;
    while (ok && p.next < p.end) {
        const char *word = *p.next++;
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(usage, &p);
            *status = 0;
            return false;
        }
        ok = is_flag(word) ? read_flag(&p, word, &err) : read_operand(&p, word, &err);
    }
    if (ok && p.next_operand->name && !p.next_operand->optional)
        ok = error_invalid(&err, "%s is missing", p.next_operand->name);
    if (!ok) {
        log_error("%s (see `rollq %s --help`)", err.text, usage->command);
        *status = ERROR_INVALID;
    }
    return ok;
}
