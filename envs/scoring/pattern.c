#include "envs/scoring/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <time.h>

#include "base/text.h"

enum {
    MAX_PATTERN_BYTES = 4096,
    MAX_STEPS = 20 * 1000 * 1000,
    BYTES_PER_STEP = 8,
    MAX_CPU_MS = 2000,
    STEPS_PER_CLOCK_READING = 4096,
    MAX_HEAP_KIB = 64 * 1024,
    /* ALT_BSUX reads \uXXXX as Python does. */
    OPTIONS = PCRE2_UTF | PCRE2_UCP | PCRE2_ALT_BSUX | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT,
};

struct pattern {
    pcre2_code *code;
    int answer_group; /* Negative if none has that name. */
};

static struct pattern *compile(const char *source, struct error *err)
{
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, OPTIONS, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR text[256];
        pcre2_get_error_message(problem, text, sizeof text);
        error_set(err, ERROR_INVALID, "%s, at byte %zu", (const char *)text, offset);
        return NULL;
    }
    struct pattern *p = mem_new(1, sizeof *p);
    *p = (struct pattern){code, pcre2_substring_number_from_name(code, (PCRE2_SPTR) "answer")};
    return p;
}

struct pattern *pattern_new(const char *source)
{
    return mem_check(compile(source, &(struct error){0}));
}

struct pattern *pattern_read(struct fields *f, const char *key)
{
    const char *source = fields_string(f, key, NULL);
    if (!source)
        return NULL;
    if (!*source || strlen(source) > MAX_PATTERN_BYTES)
        fields_refuse(f, key, "must have from 1 to %d bytes", MAX_PATTERN_BYTES);
    if (strchr(source, '\b'))
        fields_refuse(f, key,
                      "holds a backspace, which is what TOML makes of \"\\b\"; use single quotes");
    struct error why = {0};
    struct pattern *p = f->err->kind ? NULL : compile(source, &why);
    if (why.kind)
        fields_refuse(f, key, "is not a regular expression: %s", why.text);
    return p;
}

void pattern_free(struct pattern *p)
{
    if (p)
        pcre2_code_free(p->code);
    free(p);
}

struct work {
    size_t steps, position;
    size_t steps_at_reading;
    int64_t deadline_ms;
};

/* An item that fails, such as a{60000}, may have read any amount without a step to show for it. */
static bool is_out_of_time(struct work *work)
{
    if (work->steps - work->steps_at_reading < STEPS_PER_CLOCK_READING)
        return false;
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    int64_t now_ms = used.tv_sec * 1000 + used.tv_nsec / 1000000;
    work->steps_at_reading = work->steps;
    work->deadline_ms = work->deadline_ms ? work->deadline_ms : now_ms + MAX_CPU_MS;
    return now_ms > work->deadline_ms;
}

/* PCRE2's own limit starts again at each position in the text, and so bounds no whole search. */
static int count_step(pcre2_callout_block *block, void *arg)
{
    struct work *work = arg;
    size_t now = block->current_position;
    work->steps += 1 + (now > work->position ? now - work->position : 0) / BYTES_PER_STEP;
    work->position = now;
    return work->steps > MAX_STEPS || is_out_of_time(work) ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static struct span captured(const struct pattern *p, struct span text, const PCRE2_SIZE *bounds,
                            size_t groups)
{
    size_t group = p->answer_group > 0 ? (size_t)p->answer_group : groups > 1;
    while (p->answer_group < 0 && group + 1 < groups && bounds[2 * group] == PCRE2_UNSET)
        group++;
    if (bounds[2 * group] == PCRE2_UNSET)
        return span_slice(text, 0, 0);
    return span_slice(text, bounds[2 * group], bounds[2 * group + 1]);
}

bool pattern_find_last(const struct pattern *p, struct span text, struct span *found,
                       struct error *err)
{
    pcre2_match_data *match = mem_check(pcre2_match_data_create_from_pattern(p->code, NULL));
    pcre2_match_context *context = mem_check(pcre2_match_context_create(NULL));
    struct work work = {0};
    pcre2_set_callout(context, count_step, &work);
    pcre2_set_match_limit(context, MAX_STEPS);
    pcre2_set_heap_limit(context, MAX_HEAP_KIB);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
    bool has_found = false;
    int status;
    /* An empty match is no answer, and would hide the real one before it. */
    for (size_t at = 0;
         (status = pcre2_match(p->code, (PCRE2_SPTR)text.data, text.size, at,
                               PCRE2_NOTEMPTY | (at ? PCRE2_NO_UTF_CHECK : 0), match, context)) > 0;
         at = bounds[1]) {
        *found = captured(p, text, bounds, pcre2_get_ovector_count(match));
        has_found = true;
    }
    pcre2_match_context_free(context);
    pcre2_match_data_free(match);
    if (status == PCRE2_ERROR_NOMATCH)
        return has_found;
    return error_fail(err,
                      "the search for `pattern` in %zu bytes reached its limit; begin it with "
                      "fixed text, and avoid repeats inside repeats",
                      text.size);
}
