#include "proto/store/ledger.h"

#include <inttypes.h>
#include <stdio.h>

const char *const OUTCOME_NAMES[] = {"delivered", "filtered", "expired",
                                     "failed",    "surplus",  "cancelled"};

const char *ending_name(enum ending ending)
{
    if (ending == ENDING_ERROR)
        return "error";
    return ending == ENDING_CRASH ? "crash" : OUTCOME_NAMES[ending];
}

void task_info_add(struct resp_command *command, const struct task_info *info)
{
    char text[128];
    snprintf(text, sizeof text, "%u %u %" PRId64 " %" PRId64 " %u %u %d", info->source,
             info->example, info->step, info->version, info->attempts, info->crashes, info->held);
    resp_add_text(command, text);
}

bool task_info_parse(struct task_info *info, const char *text)
{
    int64_t numbers[7];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end;
        numbers[i] = strtoll(text, &end, 10);
        if (end == text || numbers[i] < 0)
            return false;
        text = end;
    }
    *info = (struct task_info){
        .source = (uint32_t)numbers[0],
        .example = (uint32_t)numbers[1],
        .step = numbers[2],
        .version = numbers[3],
        .attempts = (uint32_t)numbers[4],
        .crashes = (uint32_t)numbers[5],
        .held = numbers[6] != 0,
    };
    return true;
}

/* give_up in common.lua writes these words. */
bool ledger_entry_used_attempt(const struct ledger_entry *entry)
{
    return strstr(entry->reason, " (attempt ") != NULL;
}

bool ledger_entry_parse(struct ledger_entry *entry, const redisReply *reply)
{
    const redisReply *fields = resp_at(reply, 1);
    *entry = (struct ledger_entry){
        .id = resp_text(resp_at(reply, 0)),
        .is_rewind = span_is(resp_span(resp_field(fields, "kind")), "rewind"),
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
            return entry->seq > 0;
        }
    }
    return entry->is_rewind;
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
