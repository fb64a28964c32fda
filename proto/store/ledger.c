#include "proto/store/ledger.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/text.h"

const char *const OUTCOME_NAMES[] = {"delivered", "filtered", "expired",
                                     "failed",    "surplus",  "cancelled"};

/* A broker of the first release goes by these words, so they must stay as they are. */
static const struct {
    const char *name, *words;
} CAUSES[ENDINGS] = {
    [ENDING_ERROR] = {"error", NULL},
    [ENDING_CRASH] = {"crash", NULL},
    [ENDING_TOO_LONG] = {"too_long", "the prompt is too long"},
    [ENDING_ALL_RIGHT] = {"all_right", "all right"},
    [ENDING_ALL_WRONG] = {"all_wrong", "all wrong"},
    [ENDING_ALL_UNPARSABLE] = {"all_unparsable", "all unparsable"},
    [ENDING_ALL_ALIKE] = {"all_alike", "all partly right"},
};

const char *ending_name(enum ending ending)
{
    return ending < ENDING_ERROR ? OUTCOME_NAMES[ending] : CAUSES[ending].name;
}

const char *ending_words(enum ending ending)
{
    return CAUSES[ending].words;
}

/* Format 1 stores these in this order, with spaces between. TASK_FIELDS in common.lua agrees. */
#define TASK_FIELDS(X) X(source) X(example) X(step) X(version) X(attempts) X(crashes) X(held)

void task_info_add(struct resp_command *command, const struct task_info *info)
{
    struct buf text = {0};
#define WRITE(field) buf_printf(&text, "%s%" PRId64, text.size ? " " : "", (int64_t)info->field);
    TASK_FIELDS(WRITE)
    resp_add(command, buf_span(&text));
    buf_free(&text);
}

/* Once a number is missing, `*text` is NULL. */
static int64_t take_number(const char **text)
{
    char *end = NULL;
    int64_t number = *text ? strtoll(*text, &end, 10) : 0;
    *text = end == *text || number < 0 ? NULL : end;
    return number;
}

bool task_info_parse(struct task_info *info, const char *text)
{
    struct task_info task;
#define READ(field) task.field = (__typeof__(task.field))take_number(&text);
    TASK_FIELDS(READ)
    if (text)
        *info = task;
    return text != NULL;
}

/* The first release, whose workers may still be writing, left the cause to be told from words. */
static enum ending ending_without_cause(const struct ledger_entry *entry)
{
    const char *mark = strrchr(entry->reason, '(');
    if (mark && fnmatch("(attempt [1-4] of 4)", mark, 0) == 0)
        return text_starts_with(span_of(entry->reason), "its worker fell silent (") ? ENDING_CRASH
                                                                                    : ENDING_ERROR;
    if (entry->outcome == OUTCOME_FAILED || entry->outcome == OUTCOME_FILTERED)
        for (int ending = ENDING_TOO_LONG; ending < ENDINGS; ending++)
            if (text_starts_with(span_of(entry->reason), CAUSES[ending].words))
                return (enum ending)ending;
    return (enum ending)entry->outcome;
}

static enum ending read_ending(const struct ledger_entry *entry, const redisReply *cause)
{
    if (!cause)
        return ending_without_cause(entry);
    for (int ending = ENDING_ERROR; ending < ENDINGS; ending++)
        if (span_is(resp_span(cause), CAUSES[ending].name))
            return (enum ending)ending;
    return (enum ending)entry->outcome;
}

bool ledger_entry_used_attempt(const struct ledger_entry *entry)
{
    return entry->ending == ENDING_ERROR || entry->ending == ENDING_CRASH;
}

static bool read_marker(struct ledger_entry *entry, const redisReply *fields)
{
    if (!span_is(resp_span(resp_field(fields, "kind")), "rewind"))
        return false;
    bool is_rewind = !span_is(resp_span(resp_field(fields, "cause")), "amend");
    entry->marker = is_rewind ? MARKER_REWIND : MARKER_AMEND;
    json_t *kept = is_rewind ? NULL : json_parse_quickly(resp_span(resp_field(fields, "again")));
    for (int i = 0; i < SOURCE_KINDS; i++) {
        const json_t *step = json_object_get(kept, SOURCE_KIND_NAMES[i]);
        entry->kept[i] = is_rewind ? entry->step : step ? json_integer_value(step) : INT64_MAX;
    }
    json_decref(kept);
    return true;
}

bool ledger_entry_parse(struct ledger_entry *entry, const redisReply *reply)
{
    const redisReply *fields = resp_at(reply, 1);
    *entry = (struct ledger_entry){
        .id = resp_text(resp_at(reply, 0)),
        .generation = resp_int(resp_field(fields, "generation"), 0),
        .seq = (uint64_t)resp_int(resp_field(fields, "seq"), 0),
        .source = (uint32_t)resp_int(resp_field(fields, "source"), UINT32_MAX),
        .example = (uint32_t)resp_int(resp_field(fields, "example"), UINT32_MAX),
        .version = resp_int(resp_field(fields, "version"), 0),
        .step = resp_int(resp_field(fields, "step"), -1),
        .index = resp_int(resp_field(fields, "index"), -1),
        .rewards = resp_text(resp_field(fields, "rewards")),
        .reason = resp_text(resp_field(fields, "reason")),
    };
    entry->again = task_info_parse(&entry->next, resp_text(resp_field(fields, "again")));
    struct span outcome = resp_span(resp_field(fields, "outcome"));
    for (int known = 0; known < OUTCOMES; known++) {
        if (span_is(outcome, OUTCOME_NAMES[known])) {
            entry->outcome = (enum outcome)known;
            entry->ending = read_ending(entry, resp_field(fields, "cause"));
            return entry->seq > 0;
        }
    }
    return read_marker(entry, fields);
}

bool ledger_next_reward(const char **rewards, double *reward)
{
    if (**rewards != '[' && **rewards != ',')
        return false;
    const char *start = *rewards + 1;
    char *end;
    *reward = strtod(start, &end);
    *rewards = end;
    return end != start;
}

size_t ledger_sum_rewards(const char *rewards, double *sum)
{
    size_t count = 0;
    for (double reward; ledger_next_reward(&rewards, &reward); count++)
        *sum += reward;
    return count;
}
