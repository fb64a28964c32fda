/* Any text, as a reply in every environment, must score within range. */
#include "base/text.h"
#include "tests/fuzz/fixture.h"

static const char *const ENVS[][2] = {
    {"bio-search-l2", "{}"},
    {"OpenMed_SciFact", "{}"},
    {"OpenMed_SciFact", "{\"strict\":true}"},
    {"contract-nli-env", "{}"},
    {"ai2-arc", "{\"strict\":true}"},
    {"WhoDunItHolmes", "{\"style\":false}"},
    {"WhoDunItHolmes", "{\"style\":false,\"strict\":true}"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct sample samples[COUNT_OF(ENVS)];
    struct span text = {(const char *)data, size};
    if (!text_is_utf8(text))
        return 0;
    /* What precedes a tab is reasoning that the server split off. */
    size_t tab = text_find(text, "\t", 0), split = tab == TEXT_NOT_FOUND ? 0 : tab;
    struct transcript completion = {0};
    struct message *reply = transcript_add(&completion, CHAT_ASSISTANT);
    buf_add_span(&reply->reasoning, span_slice(text, 0, split));
    buf_add_span(&reply->content, span_slice(text, split, size));

    for (size_t i = 0; i < COUNT_OF(ENVS); i++) {
        sample_load(&samples[i], ENVS[i][0], ENVS[i][1]);
        struct score score = {0};
        struct error err;
        struct stopped_rollout rollout = {.completion = &completion, .score = &score};
        REQUIRE(env_score(samples[i].env, samples[i].example, &rollout, 1, 0,
                          &(struct env_exchange){0}, &err) == ENV_DONE);
        REQUIRE(score.reward >= 0 && score.reward <= 3 && text_is_utf8(buf_span(&score.parsed)));
        score_free(&score);
    }
    transcript_free(&completion);
    return 0;
}
