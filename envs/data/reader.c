#include "envs/data/reader.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "envs/data/csv.h"
#include "envs/data/duckdb.h"
#include "envs/data/json_rows.h"

struct counter {
    size_t rows;
    row_fn on_row;
    void *arg;
};

static bool count_row(void *arg, struct row *row)
{
    struct counter *counter = arg;
    counter->rows++;
    return counter->on_row(counter->arg, row);
}

static bool read_any_format(FILE *in, struct row *row, row_fn on_row, void *arg)
{
    if (file_has_extension(row->file, ".parquet"))
        return duckdb_read(in, DUCKDB_READ_PARQUET, row, on_row, arg);
    if (file_has_extension(row->file, ".csv") || file_has_extension(row->file, ".tsv"))
        return csv_read(in, file_has_extension(row->file, ".tsv"), row, on_row, arg);
    row->counts_lines = true;
    return json_rows_read(in, !file_has_extension(row->file, ".jsonl"), row, on_row, arg);
}

static bool read_and_close(FILE *in, const char *name, row_fn on_row, void *arg, struct error *err)
{
    struct counter counter = {.on_row = on_row, .arg = arg};
    bool ok = read_any_format(in, &(struct row){.file = name, .err = err}, count_row, &counter);
    fclose(in);
    return ok && (counter.rows || error_invalid(err, "%s has no rows", name));
}

bool data_read_file(const char *path, row_fn on_row, void *arg, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_invalid(err, "%s is %s; give the path of a data file", path,
                             S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    FILE *in = fopen(path, "rbe");
    if (!in)
        return error_invalid(err, "cannot read %s: %s; check the path", path, strerror(errno));
    return read_and_close(in, path, on_row, arg, err);
}

bool data_read_stdin(row_fn on_row, void *arg, struct error *err)
{
    struct counter counter = {.on_row = on_row, .arg = arg};
    struct row row = {.file = "standard input", .counts_lines = true, .err = err};
    return json_rows_read(stdin, false, &row, count_row, &counter) &&
           (counter.rows || error_invalid(err, "%s has no rows", row.file));
}

bool data_read_text(const char *name, struct span text, row_fn on_row, void *arg, struct error *err)
{
    FILE *in = mem_check(fmemopen((char *)text.data, text.size, "r"));
    return read_and_close(in, name, on_row, arg, err);
}
