/* Stands in for libFuzzer. Usage: fuzz_TARGET MUTATIONS FILE...
 *
 * Runs each file, every prefix of it, and that many mutations, which are the same every time. */
#include "base/file.h"
#include "base/log.h"
#include "base/rng.h"
#include "base/text.h"
#include "tests/fuzz/fixture.h"

enum { MAX_EDITS = 3, MAX_RUN_BYTES = 16 };

static const char *const WORDS[] = {
    "0",
    "-1",
    "65536",
    "9223372036854775807",
    "-9223372036854775808",
    "1e308",
    "null",
    "true",
    "\"\"",
    "[]",
    "{}",
    "\\u0000",
    "\xff",
    "\n",
};

static void run(struct span input)
{
    /* Exactly that long, so that a sanitizer sees any read past the end. */
    uint8_t *copy = memcpy(mem_new(input.size, 1), input.data, input.size);
    LLVMFuzzerTestOneInput(copy, input.size);
    free(copy);
}

static struct span any_run(struct rng *rng, struct span text)
{
    size_t from = rng_below(rng, text.size + 1), to = from + rng_below(rng, MAX_RUN_BYTES);
    return span_slice(text, from, to < text.size ? to : text.size);
}

static bool is_word_at(struct span text, size_t at)
{
    return at < text.size && !strchr(" ,:[]{}\r\n", text.data[at]);
}

/* Replacing a whole word leaves the syntax sound, so such an edit reaches further than the rest. */
static struct span any_word(struct rng *rng, struct span text)
{
    size_t from = rng_below(rng, text.size + 1), to = from;
    while (from && is_word_at(text, from - 1))
        from--;
    while (is_word_at(text, to))
        to++;
    return span_slice(text, from, to);
}

static void edit(struct rng *rng, struct buf *input)
{
    struct span text = buf_span(input);
    char byte = (char)rng_next(rng);
    const struct span choices[][2] = {
        {any_word(rng, text), span_of(WORDS[rng_below(rng, COUNT_OF(WORDS))])},
        {any_word(rng, text), any_word(rng, text)},
        {any_run(rng, text), any_run(rng, text)},
        {text_cut(any_run(rng, text), 1), {&byte, 1}},
    };
    const struct span *chosen = choices[rng_below(rng, COUNT_OF(choices))];
    size_t from = (size_t)(chosen[0].data - text.data);
    struct buf edited = {0};
    buf_add_span(&edited, span_slice(text, 0, from));
    buf_add_span(&edited, chosen[1]);
    buf_add_span(&edited, span_slice(text, from + chosen[0].size, text.size));
    buf_free(input);
    *input = edited;
}

static void run_mutations(struct span seed, int64_t count)
{
    struct rng rng = {1};
    for (int64_t i = 0; i < count; i++) {
        struct buf input = {0};
        buf_add_span(&input, seed);
        for (uint64_t edits = 1 + rng_below(&rng, MAX_EDITS); edits > 0; edits--)
            edit(&rng, &input);
        run(buf_span(&input));
        buf_free(&input);
    }
}

int main(int argc, char **argv)
{
    int64_t mutations;
    REQUIRE(argc > 1 && text_to_int(span_of(argv[1]), &mutations));
    for (int i = 2; i < argc; i++) {
        struct buf seed = {0};
        struct error err;
        if (!file_read(argv[i], 1 << 20, &seed, &err))
            return log_failure(&err);
        for (size_t size = 0; size <= seed.size; size++)
            run(span_slice(buf_span(&seed), 0, size));
        run_mutations(buf_span(&seed), mutations);
        buf_free(&seed);
    }
    return 0;
}
