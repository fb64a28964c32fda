#include "envs/data/csv_endings.h"

#include <sys/mman.h>

#include "base/text.h"
#include "envs/data/csv_cursor.h"

/* A quote that follows a byte order mark still opens its cell. */
static void rewind_to_text(FILE *in)
{
    char start[3];
    rewind(in);
    struct span head = {start, fread(start, 1, sizeof start, in)};
    fseek(in, (long)(head.size - text_without_bom(head).size), SEEK_SET);
}

enum ending { NO_ENDING, LF, CRLF };

/* Reads a byte, or EOF. A CRLF that ends a row is read as one LF. */
static int next_byte(FILE *in, struct csv_cursor *cursor, enum ending *ending)
{
    int byte = getc_unlocked(in);
    *ending = NO_ENDING;
    if (byte == EOF || csv_cursor_step(cursor, (char)byte) != CSV_ROW_END)
        return byte;
    int next = byte == '\r' ? getc_unlocked(in) : byte;
    if (next != '\n') {
        ungetc(next, in);
        return byte;
    }
    *ending = byte == '\r' ? CRLF : LF;
    return '\n';
}

bool csv_endings_are_mixed(FILE *in, char separator)
{
    struct csv_cursor cursor = {.separator = separator};
    bool seen[CRLF + 1] = {0};
    rewind_to_text(in);
    for (enum ending ending; next_byte(in, &cursor, &ending) != EOF;)
        seen[ending] = true;
    return seen[LF] && seen[CRLF];
}

FILE *csv_endings_unify(FILE *in, char separator)
{
    int fd = memfd_create("csv", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    FILE *copy = mem_check(fdopen(fd, "w+"));
    struct csv_cursor cursor = {.separator = separator};
    rewind_to_text(in);
    enum ending unused;
    for (int byte; (byte = next_byte(in, &cursor, &unused)) != EOF;)
        putc_unlocked(byte, copy);
    if (fflush(copy) == 0 && !ferror(copy) && !ferror(in))
        return copy;
    fclose(copy);
    return NULL;
}
