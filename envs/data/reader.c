#include "envs/data/reader.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "envs/data/csv.h"
#include "envs/data/duckdb.h"
#include "envs/data/json_rows.h"

static bool check_not_empty(const struct row_sink *sink)
{
    return sink->count || error_invalid(sink->err, "%s has no rows", sink->file);
}

static bool read_any_format(FILE *in, struct row_sink *sink)
{
    const char *name = sink->file;
    if (file_has_extension(name, ".parquet"))
        return duckdb_read(in, DUCKDB_READ_PARQUET, sink);
    if (file_has_extension(name, ".csv") || file_has_extension(name, ".tsv"))
        return csv_read(in, file_has_extension(name, ".tsv"), sink);
    bool is_lines = file_has_extension(name, ".jsonl");
    return json_rows_read(in, is_lines ? JSON_FROM_LINES : JSON_FROM_DOCUMENT, sink);
}

static bool read_and_close(FILE *in, struct row_sink sink)
{
    bool ok = read_any_format(in, &sink) && check_not_empty(&sink);
    fclose(in);
    return ok;
}

bool data_read_file_with(const char *path, struct row_selection rows, row_fn on_row, void *arg,
                         struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_invalid(err, "%s is %s; give the path of a data file", path,
                             S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    FILE *in = fopen(path, "rbe");
    if (!in) {
        err->is_absent = true;
        return error_invalid(err, "cannot read %s: %s; check the path", path, strerror(errno));
    }
    return read_and_close(
        in,
        (struct row_sink){.file = path, .on_row = on_row, .rows = rows, .arg = arg, .err = err});
}

bool data_read_file(const char *path, row_fn on_row, void *arg, struct error *err)
{
    return data_read_file_with(path, (struct row_selection){0}, on_row, arg, err);
}

bool data_read_stdin(row_fn on_row, void *arg, struct error *err)
{
    struct row_sink sink = {.file = "standard input", .on_row = on_row, .arg = arg, .err = err};
    return json_rows_read(stdin, JSON_FROM_LINES, &sink) && check_not_empty(&sink);
}

bool data_read_text(const char *name, struct span text, row_fn on_row, void *arg, struct error *err)
{
    FILE *in = mem_check(fmemopen((char *)text.data, text.size, "r"));
    return read_and_close(
        in, (struct row_sink){.file = name, .on_row = on_row, .arg = arg, .err = err});
}
