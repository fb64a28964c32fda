#include "proto/sampling.h"

#include "base/buf.h"

bool sampling_key_is_reserved(const char *key)
{
    static const char *const OWNED[] = {"model",
                                        "messages",
                                        "tools",
                                        "stream",
                                        "n",
                                        "cache_salt",
                                        "return_token_ids",
                                        "return_prompt_token_ids",
                                        "logprobs"};
    for (size_t i = 0; i < COUNT_OF(OWNED); i++)
        if (strcmp(key, OWNED[i]) == 0)
            return true;
    return false;
}
