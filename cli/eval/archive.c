#include "cli/eval/archive.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/rng.h"
#include "cli/eval/metadata.h"
#include "cli/eval/replay.h"

static char *results_path(const char *folder)
{
    return file_resolve(folder, "results.jsonl");
}

static char *runs_folder(const char *root, const struct plan *plan)
{
    struct buf path = {0};
    buf_printf(&path, "%s/evals/%s--", root, env_name(plan->env));
    for (const char *c = plan->model; *c; c++)
        buf_add_span(&path, *c == '/' ? span_of("--") : (struct span){c, 1});
    return path.data;
}

static bool hold_folder(struct archive *a, struct error *err)
{
    a->lock = fopen(a->folder, "re");
    if (!a->lock)
        return error_invalid(err, "cannot open %s: %s; check the path", a->folder, strerror(errno));
    /* Some network file systems have no locks, and are used without. */
    if (flock(fileno(a->lock), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_fail(err, "another `rollq eval` is writing to %s; wait for it or stop it",
                          a->folder);
    return true;
}

static bool refuse_write(const struct archive *a, struct error *err)
{
    return error_fail(err, "cannot write the results in %s: %s", a->folder, strerror(errno));
}

static bool open_results(struct archive *a, struct error *err)
{
    char *path = results_path(a->folder);
    a->results = fopen(path, "ae");
    bool ok = a->results || refuse_write(a, err);
    free(path);
    return ok;
}

bool archive_create(struct archive *a, const char *root, const struct plan *plan, struct error *err)
{
    char *runs = runs_folder(root, plan);
    a->folder = mem_printf("%s/%08" PRIx32, runs, (uint32_t)rng_entropy());
    free(runs);
    return file_make_folders(a->folder, err) && hold_folder(a, err) && open_results(a, err);
}

/* The old file stays as it is until the new one is whole and on the disk. */
static bool keep_scored(struct archive *a, struct tally *tally, struct error *err)
{
    char *path = results_path(a->folder), *draft = mem_printf("%s.new", path);
    a->results = fopen(draft, "we");
    bool ok = a->results ? replay_results(path, tally, a->results, err) : refuse_write(a, err);
    if (ok && (fflush(a->results) != 0 || ferror(a->results) || fsync(fileno(a->results)) != 0 ||
               rename(draft, path) != 0))
        ok = refuse_write(a, err);
    if (!ok)
        unlink(draft);
    free(draft);
    free(path);
    return ok;
}

bool archive_resume(struct archive *a, const char *path, struct tally *tally, struct error *err)
{
    struct stat facts;
    bool is_file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
    a->folder = is_file ? file_folder_of(path) : mem_strdup(path);
    return hold_folder(a, err) &&
           metadata_check(a->folder, tally->plan, &a->earlier_seconds, err) &&
           keep_scored(a, tally, err);
}

/* Damaged results count as unfinished, so that resuming names the damage. */
static bool is_unfinished(const char *folder, const char *results, const struct plan *plan)
{
    struct error why = {0};
    double seconds;
    if (!metadata_check(folder, plan, &seconds, &why))
        return false;
    struct tally tally;
    tally_init(&tally, plan);
    replay_results(results, &tally, NULL, &why);
    bool unfinished = tally_scored(&tally) < plan_rollouts(plan);
    tally_free(&tally);
    return unfinished;
}

char *archive_find_unfinished(const char *root, const struct plan *plan)
{
    char *runs = runs_folder(root, plan), *newest = NULL;
    double newest_time = -1;
    DIR *listing = opendir(runs);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char *folder = file_resolve(runs, entry->d_name), *results = results_path(folder);
        struct stat facts;
        double time = stat(results, &facts) == 0
                          ? (double)facts.st_mtim.tv_sec + 1e-9 * (double)facts.st_mtim.tv_nsec
                          : -1;
        if (time > newest_time && is_unfinished(folder, results, plan)) {
            free(newest);
            newest = mem_strdup(folder);
            newest_time = time;
        }
        free(results);
        free(folder);
    }
    if (listing)
        closedir(listing);
    free(runs);
    return newest;
}

bool archive_append(struct archive *a, const json_t *output, struct error *err)
{
    struct buf line = {0};
    json_write(&line, output);
    buf_add_text(&line, "\n");
    bool written = fwrite(line.data, 1, line.size, a->results) == line.size;
    bool ok = (written && fflush(a->results) == 0) || refuse_write(a, err);
    buf_free(&line);
    return ok;
}

void archive_close(struct archive *a)
{
    if (a->results)
        fclose(a->results);
    if (a->lock)
        fclose(a->lock);
    free(a->folder);
}
