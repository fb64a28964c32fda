/* Chat completions for tests, in each server's form. */
#pragma once

#include "base/net/http.h"
#include "worker/model/reply.h"

/* The arguments are JSON text, without the brackets of lists. */
#define VLLM_REPLY(prompt_ids, message, finish, ids, entries)                                      \
    "{\"choices\":[{\"message\":" message ",\"logprobs\":{\"content\":[" entries "]},"             \
    "\"finish_reason\":\"" finish "\",\"token_ids\":[" ids "]}],"                                  \
    "\"prompt_token_ids\":[" prompt_ids "]}"

#define LLAMA_REPLY(prompt_count, sampled_count)                                                   \
    "{\"choices\":[{\"finish_reason\":\"stop\",\"message\":{\"content\":\"hi\"},"                  \
    "\"logprobs\":{\"content\":[{\"id\":30,\"token\":\"h\",\"bytes\":[104],\"logprob\":-0.5,"      \
    "\"top_logprobs\":[{\"id\":9,\"logprob\":-7}]},{\"id\":31,\"logprob\":-1.5}]}}],"              \
    "\"usage\":{\"completion_tokens\":" sampled_count ",\"prompt_tokens\":" prompt_count "}}"

#define ENTRY(logprob) "{\"token\":\"t\",\"logprob\":" logprob ",\"top_logprobs\":[]}"
#define TWO_ENTRIES ENTRY("-0.5") "," ENTRY("-1.5")
#define SAYS_HI "{\"role\":\"assistant\",\"content\":\"hi\"}"

/* The array in `actual`, a buf, holds exactly these values. */
#define assert_array(actual, type, ...)                                                            \
    do {                                                                                           \
        const type expected_[] = {__VA_ARGS__};                                                    \
        assert_int_equal((actual).size, sizeof expected_);                                         \
        assert_memory_equal((actual).data, expected_, sizeof expected_);                           \
    } while (0)

/* With exactly the padding that the parser may read, so that ASan sees any more. Free `data`. */
static inline struct span padded(struct span text)
{
    char *copy = mem_new(text.size + HTTP_BODY_PADDING, 1);
    memcpy(copy, text.data, text.size);
    return (struct span){copy, text.size};
}

static inline const char *parse_reply(struct reply *reply, struct span text)
{
    struct span body = padded(text);
    *reply = (struct reply){0};
    const char *problem = reply_parse(reply, body);
    free((void *)body.data);
    return problem;
}
