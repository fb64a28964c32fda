#include "envs/custom/skipped_rows.h"

#include "base/file.h"
#include "base/log.h"

enum { MAX_NAMED = 10 };

void skipped_rows_add(struct skipped_rows *skipped, const struct row *row)
{
    if (skipped->count++ < MAX_NAMED)
        buf_printf(&skipped->places, "%s%s%s%zu", skipped->places.size ? ", " : "",
                   file_name_of(row->file), row->counts_lines ? ":" : " row ", row->number);
}

void skipped_rows_report(struct skipped_rows *skipped, const char *env_name, const char *reason)
{
    if (skipped->count)
        log_warning("%s: skipped %zu row%s %s: %s%s", env_name, skipped->count,
                    skipped->count == 1 ? "" : "s", reason, buf_text(&skipped->places),
                    skipped->count > MAX_NAMED ? ", ..." : "");
    buf_free(&skipped->places);
    skipped->count = 0;
}
