#include "cli/run/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"

enum { BLOCK_BYTES = 1 << 20 };

/* Unbuffered, so that a full disk shows at once. */
static FILE *open_nameless(void)
{
    const char *folder = getenv("TMPDIR");
    char *path = mem_printf("%s/rollq-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    FILE *file = NULL;
    if (fd >= 0) {
        unlink(path);
        file = mem_check(fdopen(fd, "w+"));
        setvbuf(file, NULL, _IONBF, 0);
    }
    free(path);
    return file;
}

static void write_block(struct spool *s)
{
    if (!s->file)
        s->file = open_nameless();
    s->lacks_room = !s->file || fwrite(&s->tail.size, sizeof s->tail.size, 1, s->file) != 1 ||
                    fwrite(s->tail.data, s->tail.size, 1, s->file) != 1;
    if (s->lacks_room) {
        log_warning("cannot keep examples in a temporary file (%s), so they take memory; set "
                    "TMPDIR to a folder with room",
                    strerror(errno));
        return;
    }
    s->blocks++;
    buf_truncate(&s->tail, 0);
}

void spool_add(struct spool *s, struct span line)
{
    buf_add_span(&s->tail, line);
    s->size += line.size;
    if (s->tail.size >= BLOCK_BYTES && !s->lacks_room)
        write_block(s);
}

static bool read_block(FILE *file, bool is_first, struct buf *block, struct error *err)
{
    size_t size = 0;
    buf_truncate(block, 0);
    return ((!is_first || fseek(file, 0, SEEK_SET) == 0) &&
            fread(&size, sizeof size, 1, file) == 1 &&
            fread(buf_extend(block, size), size, 1, file) == 1) ||
           error_fail(err, "cannot read the examples back from a temporary file: %s; check TMPDIR",
                      strerror(errno));
}

bool spool_read(const struct spool *s, spool_lines_fn on_lines, void *arg, struct error *err)
{
    struct buf block = {0};
    bool ok = true;
    for (size_t i = 0; i < s->blocks && ok; i++)
        ok = read_block(s->file, i == 0, &block, err) && on_lines(arg, buf_span(&block), err);
    buf_free(&block);
    return ok && on_lines(arg, buf_span(&s->tail), err);
}

void spool_free(struct spool *s)
{
    if (s->file)
        fclose(s->file);
    buf_free(&s->tail);
    *s = (struct spool){0};
}
