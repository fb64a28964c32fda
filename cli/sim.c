/* rollq sim */
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "cli/commands.h"
#include "cli/common/flags.h"
#include "sim/sim.h"

enum { DEFAULT_PORT = 8000, HOUR_MS = 3600 * 1000 };
enum { DEFAULT_TOKEN_MS = 20, DEFAULT_SLOTS = 256, DEFAULT_KV_TOKENS = 4000000 };

static bool read_dialect(const char *name, enum sim_dialect *dialect, struct error *err)
{
    static const char *const NAMES[] = {
        [SIM_VLLM] = "vllm", [SIM_SGLANG] = "sglang", [SIM_OPENAI] = "openai"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        *dialect = (enum sim_dialect)i;
        if (strcasecmp(name, NAMES[i]) == 0)
            return true;
    }
    return error_invalid(err, "--dialect takes vllm, sglang or openai, not \"%s\"", name);
}

static void fill_in_capacity(struct sim_settings *s)
{
    if (!s->token_ms && !s->slots && !s->kv_tokens)
        return;
    s->token_ms = s->token_ms ? s->token_ms : DEFAULT_TOKEN_MS;
    s->slots = s->slots ? s->slots : DEFAULT_SLOTS;
    s->kv_tokens = s->kv_tokens ? s->kv_tokens : DEFAULT_KV_TOKENS;
    if (!s->context_tokens || s->context_tokens > s->kv_tokens)
        s->context_tokens = s->kv_tokens;
}

static void on_stop(void *stopped, int signal)
{
    (void)signal;
    *(bool *)stopped = true;
}

static int serve(const struct sim_settings *settings)
{
    struct error err = {0};
    struct sim *sim = sim_new(settings, &err);
    if (!sim)
        return log_failure(&err);
    bool stopped = false;
    struct stop_signals *signals = stop_signals_new(on_stop, &stopped);
    printf("%s/v1\n", sim_url(sim));
    fflush(stdout);
    loop_run_until(&stopped);
    stop_signals_free(signals);
    sim_free(sim);
    return 0;
}

int command_sim(int argc, char **argv)
{
    struct sim_settings s = {.model = "sim", .reply_tokens = 64, .tool_turns = 2, .slow_factor = 5};
    const char *dialect = "vllm";
    int64_t port = -1;
    const struct flag flags[] = {
        {0, "bind", "HOST:PORT", "Where to listen (default: 127.0.0.1:8000)", .text = &s.address},
        {'p', "port", "N", "Listen on this loopback port; 0 picks a free one (default: 8000)",
         .integer = &port, .max = UINT16_MAX},
        {'m', "model", "NAME", "The model to list; any name is served (default: sim)",
         .text = &s.model},
        {0, "dialect", "vllm|sglang|openai",
         "The server to imitate; openai gives no token ids (default: vllm)", .text = &dialect},
        {0, "tokens", "N", "Tokens in each reply (default: 64)", .integer = &s.reply_tokens,
         .min = 1, .max = 1e6},
        {0, "sigma", "X",
         "Make lengths log-normal, with this deviation and --tokens as the median (default: 0)",
         .number = &s.length_sigma, .max = 10},
        {0, "token-ms", "MS", "Time for a token (default: 20)", .number = &s.token_ms, .min = 0.01,
         .max = HOUR_MS},
        {0, "slots", "N", "Requests that run at once (default: 256)", .integer = &s.slots, .min = 1,
         .max = 1e6},
        {0, "kv-cache", "TOKENS", "Size of the KV cache (default: 4000000)",
         .integer = &s.kv_tokens, .min = 1, .max = 1e12},
        {0, "tool-turns", "N", "Turns of tool calls before the answer (default: 2)",
         .integer = &s.tool_turns, .max = 1e6},
        {0, "context", "N", "Refuse requests for more tokens than this (default: no limit)",
         .integer = &s.context_tokens, .min = 1, .max = 1e9},
        {0, "delay", "MS", "Wait before each reply (default: 0)", .number = &s.delay_ms,
         .max = HOUR_MS},
        {0, "jitter", "MS", "Wait up to this much longer, at random (default: 0)",
         .number = &s.jitter_ms, .max = HOUR_MS},
        {0, "slow-share", "SHARE", "Share of prompts that are always slow (default: 0)",
         .number = &s.slow_share, .max = 1},
        {0, "slow-factor", "X", "How many times longer those wait (default: 5)",
         .number = &s.slow_factor, .min = 1, .max = 1e6},
        {0, "error-rate", "SHARE", "Share of requests that get status 500, 503 or 429 (default: 0)",
         .number = &s.error_rate, .max = 1},
        {0, "seed", "N", "Seed for replies, jitter and errors (default: 0)", .integer = &s.seed,
         .max = 1e15},
        {0},
    };
    const struct usage usage = {
        .command = "sim",
        .summary = "Simulates an OpenAI-compatible server that calls tools and guesses answers.\n"
                   "Prints its base URL once it is listening, and runs until interrupted.\n"
                   "It has no limit on speed or room unless --token-ms, --slots or --kv-cache is\n"
                   "given; their defaults apply only then.",
        .example = "rollq sim --port 8000 --tokens 200 --delay 500 --error-rate 0.05",
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    struct error err = {0};
    if (s.address && port >= 0)
        error_set(&err, ERROR_INVALID, "give --bind or --port, not both");
    if (err.kind || !read_dialect(dialect, &s.dialect, &err))
        return log_failure(&err);

    fill_in_capacity(&s);
    char loopback[32];
    snprintf(loopback, sizeof loopback, "127.0.0.1:%d", port < 0 ? DEFAULT_PORT : (int)port);
    s.address = s.address ? s.address : loopback;
    return serve(&s);
}
