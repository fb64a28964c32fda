#include "envs/data/csv_endings.h"

#include <sys/mman.h>

#include "base/text.h"
#include "envs/data/csv_cursor.h"

/* A quote that follows a byte order mark still opens its cell. */
static void rewind_to_text(FILE *in)
{
    char start[3];
    fseek(in, 0, SEEK_SET);
    struct span head = {start, fread(start, 1, sizeof start, in)};
    fseek(in, (long)(head.size - text_without_bom(head).size), SEEK_SET);
}

/* Reads a byte, or EOF. A CRLF that ends a row is read as one LF. */
static int next_byte(FILE *in, struct csv_cursor *cursor, enum csv_ending *ending)
{
    int byte = getc_unlocked(in);
    *ending = CSV_NO_ENDING;
    if (byte == EOF || csv_cursor_step(cursor, (char)byte) != CSV_ROW_END)
        return byte;
    int next = byte == '\r' ? getc_unlocked(in) : byte;
    if (next != '\n') {
        ungetc(next, in);
        *ending = CSV_CR;
        return byte;
    }
    *ending = byte == '\r' ? CSV_CRLF : CSV_LF;
    return '\n';
}

enum csv_ending csv_endings_find(FILE *in, char separator)
{
    struct csv_cursor cursor = {.separator = separator};
    bool seen[CSV_CR + 1] = {0};
    rewind_to_text(in);
    for (enum csv_ending ending; next_byte(in, &cursor, &ending) != EOF;)
        seen[ending] = true;
    if (seen[CSV_CRLF])
        return seen[CSV_LF] ? CSV_LF_AND_CRLF : CSV_CRLF;
    return seen[CSV_CR] && !seen[CSV_LF] ? CSV_CR : CSV_LF;
}

FILE *csv_endings_unify(FILE *in, char separator)
{
    int fd = memfd_create("csv", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    FILE *copy = mem_check(fdopen(fd, "w+"));
    struct csv_cursor cursor = {.separator = separator};
    rewind_to_text(in);
    enum csv_ending unused;
    for (int byte; (byte = next_byte(in, &cursor, &unused)) != EOF;)
        putc_unlocked(byte, copy);
    if (fflush(copy) == 0 && !ferror(copy) && !ferror(in))
        return copy;
    fclose(copy);
    return NULL;
}
