#include "envs/data/scanner.h"

#include "base/text.h"

enum { BLOCK_BYTES = 1 << 16 };

/* Drops what has been taken and reads on. False at the end of the stream. */
static bool refill(struct scanner *s)
{
    if (s->at) {
        memmove(s->held.data, s->held.data + s->at, s->held.size - s->at);
        buf_truncate(&s->held, s->held.size - s->at);
        s->at = 0;
    }
    size_t count = fread(buf_reserve(&s->held, BLOCK_BYTES), 1, BLOCK_BYTES, s->in);
    s->held.size += count;
    s->held.data[s->held.size] = '\0';
    return count > 0;
}

void scanner_start(struct scanner *s)
{
    s->at = s->held.size;
    s->line = 1;
    refill(s);
    s->at = s->held.size - text_without_bom(buf_span(&s->held)).size;
}

void scanner_free(struct scanner *s)
{
    buf_free(&s->held);
}

int scanner_peek(struct scanner *s)
{
    for (; s->at < s->held.size || refill(s); s->at++) {
        unsigned char byte = (unsigned char)s->held.data[s->at];
        if (byte == '\n')
            s->line++;
        else if (byte != ' ' && byte != '\t' && byte != '\r')
            return byte;
    }
    return EOF;
}

bool scanner_accept(struct scanner *s, char wanted)
{
    bool found = scanner_peek(s) == wanted;
    s->at += found;
    return found;
}

struct span scanner_take(struct scanner *s)
{
    size_t size = 0;
    size_t depth = 0;
    bool in_string = false;
    do {
        if (s->at + size >= s->held.size) {
            if (!refill(s))
                break;
            continue;
        }
        const char *rest = s->held.data + s->at;
        size += strcspn(rest + size, in_string ? "\"\\\n" : "\"{}[]\n");
        if (s->at + size == s->held.size)
            continue;
        char byte = rest[size++];
        if (byte == '\n' && in_string)
            break;
        s->line += byte == '\n';
        size += byte == '\\';
        in_string ^= byte == '"';
        depth += byte == '{' || byte == '[';
        depth -= byte == '}' || byte == ']';
    } while ((depth || in_string) && size <= SCANNER_MAX_VALUE_BYTES);

    size_t available = s->held.size - s->at;
    struct span value = {s->held.data + s->at, size < available ? size : available};
    s->at += value.size;
    return value;
}
