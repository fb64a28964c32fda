/* Stands in for libFuzzer: runs each file named, and every prefix of it. */
#include "base/file.h"
#include "base/log.h"
#include "tests/fuzz/fixture.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct buf input = {0};
        struct error err;
        if (!file_read(argv[i], 1 << 20, &input, &err))
            return log_failure(&err);
        for (size_t size = 0; size <= input.size; size++) {
            /* Exactly that long, so that a sanitizer sees any read past the end. */
            uint8_t *prefix = memcpy(mem_new(size, 1), buf_text(&input), size);
            LLVMFuzzerTestOneInput(prefix, size);
            free(prefix);
        }
        buf_free(&input);
    }
    return 0;
}
