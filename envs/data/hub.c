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
#include "envs/data/shards.h"

enum { MAX_TOKEN_BYTES = 16384 };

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

/* Where `hf auth login` keeps its token. The caller frees the result. */
static char *login_path(void)
{
    static const struct {
        const char *variable, *rest;
    } PLACES[] = {{"HF_TOKEN_PATH", ""},
                  {"HF_HOME", "/token"},
                  {"XDG_CACHE_HOME", "/huggingface/token"},
                  {"HOME", "/.cache/huggingface/token"}};
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        const char *start = variable(PLACES[i].variable), *home = variable("HOME");
        if (start && home && text_starts_with(span_of(start), "~/"))
            return mem_printf("%s%s%s", home, start + 1, PLACES[i].rest);
        if (start)
            return mem_printf("%s%s", start, PLACES[i].rest);
    }
    return NULL;
}

static bool may_use_login(void)
{
    static const char *const YES[] = {"1", "on", "yes", "true"};
    const char *disabled = variable("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    for (size_t i = 0; disabled && i < COUNT_OF(YES); i++)
        if (text_equal_any_case(span_of(disabled), span_of(YES[i])))
            return false;
    return !variable("HF_TOKEN");
}

/* A login that cannot be read is none, since public data needs none. */
static void read_login(struct buf *token)
{
    char *path = login_path();
    struct buf text = {0};
    if (path && file_read(path, MAX_TOKEN_BYTES, &text, &(struct error){0}))
        buf_add_span(token, text_trim(buf_span(&text)));
    if (strpbrk(buf_text(token), "\r\n"))
        buf_free(token);
    buf_free(&text);
    free(path);
}

static bool read_token(struct buf *token, struct error *err)
{
    const char *given = variable("HF_TOKEN");
    if (given)
        buf_add_span(token, text_trim(span_of(given)));
    else if (may_use_login())
        read_login(token);
    return !strpbrk(buf_text(token), "\r\n") ||
           error_invalid(err, "HF_TOKEN has a line break in it; set it to the token alone");
}

static bool download_or_explain(struct download download, FILE *out, struct error *err)
{
    long status;
    struct error why = {0};
    bool ok = download_to(&download, out, &status, &why);
    /* A login that has expired must not keep anyone from public data. */
    if (!ok && (status == 401 || status == 403) && download.token && may_use_login()) {
        download.token = NULL;
        ok = download_to(&download, out, &status, &why);
    }
    if (ok)
        return true;
    err->is_absent = status == 404;
    return error_fail(
        err, "cannot download %s: %s; try again, or set the argument `data` to a local copy",
        download.url, why.text);
}

static bool download_file(const struct hub_file *file, FILE *out, struct error *err)
{
    struct buf url = {0}, token = {0};
    bool ok = write_url(&url, file, err) && read_token(&token, err) &&
              download_or_explain((struct download){.url = url.data,
                                                    .label = file->repo,
                                                    .token = token.size ? token.data : NULL,
                                                    .sha256 = file->sha256},
                                  out, err);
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

/* Their number is not in their names, so the first that the Hub lacks is the end. */
static bool fetch_later_shards(const struct hub_file *first, struct error *err)
{
    struct error why = {0};
    for (int index = 1; index < SHARDS_MAX && !why.kind; index++) {
        struct hub_file shard = *first;
        char *name = shards_converted_name(first->path, index);
        shard.path = name;
        free(hub_fetch(&shard, &why));
        free(name);
    }
    if (!why.kind || why.is_absent)
        return true;
    *err = why;
    return false;
}

static void leave_marker(const char *path)
{
    char *folder = file_folder_of(path);
    if (file_make_folders(folder, &(struct error){0}))
        file_write(path, span_of(""), 0644, &(struct error){0});
    free(folder);
}

/* A first shard with neither marker was cached by itself, and has to stay usable offline. */
static bool complete_shards(const struct hub_file *first, const char *unfinished,
                            const char *complete, struct error *err)
{
    if (access(complete, F_OK) == 0)
        return true;
    if (fetch_later_shards(first, err)) {
        leave_marker(complete);
        unlink(unfinished);
        return true;
    }
    if (access(unfinished, F_OK) == 0)
        return false;
    log_warning("using the cached shards of %s, which may not be all: %s", first->repo, err->text);
    *err = (struct error){0};
    return true;
}

char *hub_fetch_shards(const struct hub_file *first, struct error *err)
{
    struct buf cached = {0};
    if (!shards_is_first_converted(first->path))
        return hub_fetch(first, err);
    if (!write_cache_path(&cached, first, err))
        return NULL;
    char *unfinished = mem_printf("%s.unfinished", cached.data);
    char *complete = mem_printf("%s.complete", cached.data);
    if (access(cached.data, F_OK) != 0) {
        unlink(complete);
        leave_marker(unfinished);
    }
    char *path = hub_fetch(first, err);
    if (!path || !complete_shards(first, unfinished, complete, err))
        buf_free(&cached);
    free(path);
    free(complete);
    free(unfinished);
    return cached.data;
}
