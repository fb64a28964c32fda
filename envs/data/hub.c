/* A file is in the cache only once it is whole and checked: it is written under a draft name and
 * renamed. A lock lets one process download while the others wait, and lets the draft have a fixed
 * name, so that a killed download leaves nothing that the next does not replace.
 *
 * Parquet is kept as JSON Lines, so that later starts need no duckdb. */
#include "envs/data/hub.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/net/url.h"
#include "base/text.h"
#include "envs/data/download.h"
#include "envs/data/duckdb.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_parquet(const struct hub_file *file)
{
    return text_ends_with(span_of(file->path), ".parquet");
}

/* The names become part of a path in the cache, which they must not leave. */
static bool check_name(const char *name, struct error *err)
{
    char *wrapped = mem_printf("/%s/", name);
    bool plain = !strstr(wrapped, "/../") && !strstr(wrapped, "/./") && !strstr(wrapped, "//");
    free(wrapped);
    return plain || error_invalid(err, "\"%s\" is not a name on the Hub; check its slashes", name);
}

static void add_escaped(struct buf *out, struct span text)
{
    char *escaped = mem_check(curl_easy_escape(NULL, text.data, (int)text.size));
    buf_add_text(out, escaped);
    curl_free(escaped);
}

static void add_url_path(struct buf *url, const char *path)
{
    while (*path) {
        struct span step = {path, strcspn(path, "/")};
        buf_add_text(url, "/");
        add_escaped(url, step);
        path += step.size + (path[step.size] ? 1 : 0);
    }
}

static bool write_url(struct buf *url, const struct hub_file *file, struct error *err)
{
    const char *endpoint = variable("HF_ENDPOINT");
    if (endpoint && !url_check(endpoint, err))
        return error_prefix(err, "HF_ENDPOINT");
    buf_add_text(url, endpoint ? endpoint : "https://huggingface.co");
    while (text_ends_with(buf_span(url), "/"))
        buf_truncate(url, url->size - 1);
    buf_add_text(url, "/datasets");
    add_url_path(url, file->repo);
    buf_add_text(url, "/resolve/");
    add_escaped(url, span_of(file->revision));
    add_url_path(url, file->path);
    return true;
}

static bool write_cache_path(struct buf *path, const struct hub_file *file, struct error *err)
{
    if (variable("XDG_CACHE_HOME"))
        buf_add_text(path, variable("XDG_CACHE_HOME"));
    else if (variable("HOME"))
        buf_printf(path, "%s/.cache", variable("HOME"));
    else
        return error_invalid(err, "there is no cache folder; set XDG_CACHE_HOME, or give `data`");
    buf_printf(path, "/rollq/datasets/%s/", file->repo);
    /* By hash where there is one, so that a changed pin never meets a stale file. */
    add_escaped(path, span_of(file->sha256 ? file->sha256 : file->revision));
    buf_printf(path, "/%s%s", file->path, is_parquet(file) ? ".jsonl" : "");
    return true;
}

static bool read_token(struct buf *token, struct error *err)
{
    const char *given = variable("HF_TOKEN");
    buf_add_span(token, text_trim(span_of(given ? given : "")));
    return !strpbrk(buf_text(token), "\r\n") ||
           error_invalid(err, "HF_TOKEN has a line break in it; set it to the token alone");
}

static bool download_file(const struct hub_file *file, FILE *out, struct error *err)
{
    struct buf url = {0}, token = {0};
    bool ok = write_url(&url, file, err) && read_token(&token, err);
    if (ok) {
        struct download download = {.url = url.data,
                                    .label = file->repo,
                                    .token = token.size ? token.data : NULL,
                                    .sha256 = file->sha256};
        ok = download_to(&download, out, err) ||
             error_fail(err,
                        "cannot download %s: %s; try again, or set the argument `data` to a "
                        "local copy",
                        url.data, err->text);
    }
    buf_free(&url);
    buf_free(&token);
    return ok;
}

static bool refuse_cache(const char *path, struct error *err)
{
    return error_fail(err, "cannot write %s: %s; set XDG_CACHE_HOME, or give the argument `data`",
                      path, strerror(errno));
}

static bool download_and_convert(const struct hub_file *file, const char *cached, FILE *out,
                                 struct error *err)
{
    char *path = mem_printf("%s.download", cached);
    FILE *parquet = fopen(path, "w+be");
    bool ok = parquet || refuse_cache(path, err);
    unlink(path);
    free(path);
    if (!ok)
        return false;
    ok = download_file(file, parquet, err) &&
         (duckdb_copy(parquet, file->path, DUCKDB_READ_PARQUET, out, err) ||
          error_prefix(err, "the download from %s, which the argument `data` can replace",
                       file->repo));
    fclose(parquet);
    return ok;
}

static bool store(const struct hub_file *file, const char *cached, struct error *err)
{
    char *draft = mem_printf("%s.draft", cached);
    unlink(draft); /* The duckdb of a killed process may still be writing to the old one. */
    FILE *out = fopen(draft, "wbe");
    bool ok = out || refuse_cache(draft, err);
    if (out) {
        ok = is_parquet(file) ? download_and_convert(file, cached, out, err)
                              : download_file(file, out, err);
        if (ok && (fsync(fileno(out)) != 0 || rename(draft, cached) != 0))
            ok = refuse_cache(cached, err);
        fclose(out);
        unlink(draft);
    }
    free(draft);
    return ok;
}

/* The wait for the lock is bounded by the limits on the holder's download. */
static bool store_under_lock(const struct hub_file *file, const char *cached, struct error *err)
{
    char *folder = file_folder_of(cached);
    char *lock_path = mem_printf("%s.lock", cached);
    bool ok = file_make_folders(folder, err) ||
              error_fail(err, "%s; set XDG_CACHE_HOME, or give the argument `data`", err->text);
    int lock = ok ? open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (lock >= 0) {
        if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            log_info("waiting for another process that is downloading %s", file->repo);
            ok = flock(lock, LOCK_EX) == 0 || refuse_cache(lock_path, err);
        }
        ok = ok && (access(cached, F_OK) == 0 || store(file, cached, err));
        close(lock);
    } else if (ok) {
        ok = refuse_cache(lock_path, err);
    }
    free(lock_path);
    free(folder);
    return ok;
}

char *hub_fetch(const struct hub_file *file, struct error *err)
{
    struct hub_file named = *file;
    named.revision = file->revision ? file->revision : "main";
    struct buf cached = {0};
    bool ok = check_name(named.repo, err) && check_name(named.revision, err) &&
              check_name(named.path, err) && write_cache_path(&cached, &named, err) &&
              (access(cached.data, F_OK) == 0 || store_under_lock(&named, cached.data, err));
    if (!ok)
        buf_free(&cached);
    return cached.data;
}
