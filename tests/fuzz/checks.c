#include "tests/fuzz/checks.h"

#include "proto/record_reader.h"
#include "tests/fuzz/fixture.h"

void check_request(struct rollout *r)
{
    struct error err;
    json_t *request = json_parse(
        rollout_body(r, &(struct request_closing){.model = "model", .cache_salt = "salt"}), &err);
    REQUIRE(request);
    json_decref(request);
}

void check_record(const struct rollout *r, const struct job *job)
{
    const struct rollout_record *rollouts[] = {&r->record};
    struct buf bytes = {0};
    record_encode(&bytes, &(struct group_record){.env = "env",
                                                 .content = job->example,
                                                 .model = "model",
                                                 .logprob_mode = "raw",
                                                 .with_segments = true,
                                                 .rollouts = rollouts,
                                                 .rollout_count = 1});
    struct error err;
    struct record *record = record_open(buf_span(&bytes), false, &err);
    REQUIRE(record && record_reward(record, 0) == r->record.reward);
    record_free(record);
    buf_free(&bytes);
}
