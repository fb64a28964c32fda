/* Each line is a server's reply to one Bio-Search rollout. Whatever they hold, every request must
 * be valid JSON, and a scored rollout must give a whole record. */
#include "base/text.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fixture.h"
#include "worker/engine/rollout.h"
#include "worker/model/turn.h"

static void converse(const struct job *job, struct span lines)
{
    struct buf opening = {0};
    request_write_opening(&opening, json_object_get(job->example, "prompt"), NULL, NULL,
                          job->tokens);
    struct rollout r;
    struct turn turn = {0};
    struct error why;
    rollout_start(&r, job, buf_span(&opening), NULL, &why);
    rollout_open_turn(&r, &turn, true);
    for (size_t at = 0, end; at < lines.size && r.need == NEED_MODEL; at = end + 1) {
        end = text_find(lines, "\n", at);
        end = end == TEXT_NOT_FOUND ? lines.size : end;
        char *padded = memcpy(mem_new(end - at + HTTP_BODY_PADDING, 1), lines.data + at, end - at);
        struct span body = {padded, end - at};
        enum fault fault = turn_take(&turn, body, &why);
        if (fault && turn.errand && turn.errand->skip)
            turn.errand->skip(&turn, &why);
        if (turn.is_whole) {
            rollout_take_reply(&r, &turn.reply, &why);
            turn_reset(&turn);
            if (r.need == NEED_MODEL)
                rollout_open_turn(&r, &turn, true);
        }
        if (r.need == NEED_MODEL)
            check_request(&r);
        free(padded);
    }
    turn_reset(&turn);
    struct episode *group[] = {&r.episode};
    if (r.need == NEED_GROUP)
        rollout_score(&r, group, 1, 0, &why);
    if (r.need == NEED_NOTHING && rollout_settle(&r, &why))
        check_record(&r, job);
    rollout_free(&r);
    buf_free(&opening);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct sample bio;
    sample_load(&bio, "bio-search-l2", "{}");
    for (int tokens = 0; tokens < 2; tokens++)
        converse(&(struct job){.env = bio.env,
                               .example = bio.example,
                               .max_turns = 3,
                               .tokens = tokens,
                               .token_input = TOKEN_INPUT_IF_ABLE},
                 (struct span){(const char *)data, size});
    return 0;
}
