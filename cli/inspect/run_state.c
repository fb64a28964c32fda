#include "cli/inspect/run_state.h"

bool run_state_read(struct run_state *state, struct redis *redis, const char *run,
                    struct error *err)
{
    *state = (struct run_state){0};
    if (redis_wait_ready(redis, err))
        state->parts = redis_call(redis, store_script(redis, STORE_INSPECT, run), err);
    const redisReply *fields = run_state_part(state, RUN_FIELDS);
    if (state->parts)
        state->settings = store_read_settings(run, resp_field(fields, "format"),
                                              resp_field(fields, "settings"), err);
    if (!state->settings)
        run_state_free(state);
    return state->settings != NULL;
}

void run_state_free(struct run_state *state)
{
    freeReplyObject(state->parts);
    settings_free(state->settings);
    *state = (struct run_state){0};
}

const redisReply *run_state_part(const struct run_state *state, enum run_part part)
{
    return resp_at(state->parts, part);
}

const char *run_state_text(const struct run_state *state, const char *field)
{
    return resp_text(resp_field(run_state_part(state, RUN_FIELDS), field));
}

int64_t run_state_number(const struct run_state *state, const char *field)
{
    return resp_int(resp_field(run_state_part(state, RUN_FIELDS), field), 0);
}
