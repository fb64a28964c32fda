#include "envs/custom/verdict.h"

#include "base/text.h"
#include "envs/custom/number.h"

#define MARKUP "[\\s*_`#\"'\\[\\](){}$]"
#define LABEL "(?:verdict|score|rating|grade|judge?ment|answer|result)"

/* A line with one thing on it, as in `**Verdict:** yes`, `[[7]]` or `<score>0.5</score>`. */
static const char LINE[] = "(?i)^(?:<\\w+>|" MARKUP ")*+(?:(?:final )?" LABEL MARKUP "*[:=]" MARKUP
                           "*+)?(?:\\\\boxed\\{)?(.+?)(?:</\\w+>|[.!]|" MARKUP ")*$";

/* As in `No, it is not`. */
static const char OPENING[] = "^" MARKUP "*+(\\pL+)" MARKUP "*[,.!]";

/* As in `It names another city. No.` or `So the verdict is no`. */
static const char CLOSING[] =
    "(?i)(?:[.!?]\\s|\\b(?:verdict|judge?ment) is:?)" MARKUP "*+(\\pL++)(?:[.!]|" MARKUP ")*+$";

enum { MAX_LINE_BYTES = 200, MAX_VERDICTS = 64 };

static json_t *read_verdicts(struct fields *f)
{
    json_t *verdicts = fields_object(f, "verdicts"), *value;
    const char *word;
    bool ok = json_object_size(verdicts) > 0 && json_object_size(verdicts) <= MAX_VERDICTS;
    json_object_foreach (verdicts, word, value)
        ok &= json_is_number(value);
    if (verdicts && !ok)
        fields_refuse(f, "verdicts",
                      "must give up to %d words a number each, such as { A = 1, B = 0 }",
                      MAX_VERDICTS);
    return json_incref(verdicts);
}

struct verdict_reader verdict_reader_open(struct fields *f)
{
    struct verdict_reader r = {.verdicts = read_verdicts(f),
                               .highest = 1,
                               .own = pattern_read(f, "pattern"),
                               .line = pattern_new(LINE),
                               .opening = pattern_new(OPENING),
                               .closing = pattern_new(CLOSING)};
    const json_t *scale = fields_list(f, "scale");
    r.reads_numbers = scale || !r.verdicts;
    if (!scale && !r.verdicts)
        r.verdicts = mem_check(json_pack("{si si si si si si}", "yes", 1, "no", 0, "correct", 1,
                                         "incorrect", 0, "true", 1, "false", 0));
    if (scale && (json_unpack((json_t *)scale, "[FF!]", &r.lowest, &r.highest) != 0 ||
                  r.lowest >= r.highest))
        fields_refuse(f, "scale", "must be the lowest and the highest score, such as [1, 10]");
    return r;
}

void verdict_reader_free(struct verdict_reader *r)
{
    json_decref(r->verdicts);
    pattern_free(r->own);
    pattern_free(r->line);
    pattern_free(r->opening);
    pattern_free(r->closing);
}

static bool read_word(const struct verdict_reader *r, struct span text, double *value)
{
    const char *word;
    json_t *worth;
    json_object_foreach (r->verdicts, word, worth) {
        if (text_equal_folded(text, span_of(word))) {
            *value = json_number_value(worth);
            return true;
        }
    }
    return false;
}

/* "7/10" is 7 on a scale that ends at 10, and 0.7 on one that ends at 1. */
static bool read_number(const struct verdict_reader *r, struct span text, double *value)
{
    size_t slash = text_find(text, "/", 0);
    long double number, top;
    if (slash != TEXT_NOT_FOUND && r->highest != 1) {
        if (!number_parse(text_trim(span_slice(text, slash + 1, text.size)), &top) ||
            (double)top != r->highest)
            return false;
        text = text_trim(span_slice(text, 0, slash));
    }
    if (!r->reads_numbers || !number_parse(text, &number) || (double)number < r->lowest ||
        (double)number > r->highest)
        return false;
    *value = ((double)number - r->lowest) / (r->highest - r->lowest);
    return true;
}

static bool read_with(const struct verdict_reader *r, const struct pattern *pattern,
                      struct span text, double *value)
{
    struct span found;
    return pattern_find_last(pattern, text, &found, &(struct error){0}) &&
           (read_word(r, text_trim(found), value) || read_number(r, text_trim(found), value));
}

static bool read_line(const struct verdict_reader *r, struct span line, double *value)
{
    return line.size <= MAX_LINE_BYTES && read_with(r, r->line, text_trim(line), value);
}

/* Sets `*is_split` if the places where a verdict may stand disagree. */
static bool read_usual(const struct verdict_reader *r, struct span text, double *value,
                       bool *is_split)
{
    size_t first = text_find(text, "\n", 0), last = text_find_last(text, "\n"), count = 0;
    bool is_one_line = first == TEXT_NOT_FOUND;
    double found[4];
    count += read_line(r, is_one_line ? text : span_slice(text, last, text.size), &found[count]);
    count += !is_one_line && read_line(r, span_slice(text, 0, first), &found[count]);
    count += read_with(r, r->opening, text, &found[count]);
    count += read_with(r, r->closing, text, &found[count]);
    for (size_t i = 0; i < count; i++) {
        *value = found[i];
        *is_split |= found[i] != found[0];
    }
    return count && !*is_split;
}

bool verdict_read(const struct verdict_reader *r, struct span reply, double *value,
                  struct error *err)
{
    reply = text_trim(reply);
    bool is_split = false;
    if (r->own ? read_with(r, r->own, reply, value) : read_usual(r, reply, value, &is_split))
        return true;
    if (is_split)
        return error_fail(err, "it begins with one verdict and ends with another; ask for only one "
                               "in `prompt`, or give a `pattern`");
    struct buf wanted = {0};
    const char *word;
    json_t *worth;
    json_object_foreach (r->verdicts, word, worth)
        buf_printf(&wanted, "%s%s", wanted.size ? ", " : "", word);
    if (r->reads_numbers)
        buf_printf(&wanted, "%sa number from %g to %g", wanted.size ? " or " : "", r->lowest,
                   r->highest);
    error_set(err, ERROR_FAILED,
              "%s %s; ask for that in `prompt`, or change `verdicts`, `scale` or `pattern`",
              r->own ? "`pattern` must find" : "its last line must be", buf_text(&wanted));
    buf_free(&wanted);
    return false;
}
