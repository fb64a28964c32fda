#include "worker/model/access.h"

#include <inttypes.h>
#include <strings.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"

enum {
    FILES_FOR_OTHER_USES = 64,
    ROLLOUT_BYTES = 512 * 1024, /* With those of its group that have ended, and room to spare. */
    MAX_CAPACITY = 10000,       /* Beyond it, Linux is slow to find a port for one server. */
};

static bool is_one_line(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ')
            return false;
    return true;
}

char **access_headers(const char *key_variable, const char *const *extra, struct error *err)
{
    /* A key read from a file often ends with a newline. */
    const char *value = getenv(key_variable);
    struct span key = text_trim(span_of(value ? value : ""));
    if (!is_one_line(key)) {
        error_set(err, ERROR_INVALID, "$%s holds more than one line; set it to the key alone",
                  key_variable);
        return NULL;
    }
    size_t count = 0;
    for (; extra && extra[count]; count++) {
        if (!is_one_line(span_of(extra[count])) || !strchr(extra[count], ':')) {
            error_set(err, ERROR_INVALID, "a header must be one line, written \"Name: value\"");
            return NULL;
        }
    }
    char **headers = mem_new(count + 2, sizeof *headers);
    bool authorized = false;
    for (size_t i = 0; i < count; i++) {
        headers[i] = mem_strdup(extra[i]);
        authorized |= strncasecmp(extra[i], "Authorization:", strlen("Authorization:")) == 0;
    }
    if (key.size && !authorized)
        headers[count] = mem_printf("Authorization: Bearer %.*s", SPAN_ARGS(key));
    return headers;
}

void access_free_headers(char **headers)
{
    for (char **line = headers; line && *line; line++)
        free(*line);
    free(headers);
}

void access_add_remedy(struct error *why, const struct http_reply *reply, const char *key_variable)
{
    /* An unset "variable" with an odd name may be the key itself, given in the name's place. */
    bool plain_name = !key_variable[strspn(key_variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
    if (reply->untrusted)
        error_set(why, ERROR_FAILED,
                  "%s; name its certificate authority with --ca-file, or ca_file in a run file",
                  why->text);
    else if (getenv(key_variable))
        error_set(why, ERROR_FAILED, "%s; check the API key in $%s", why->text, key_variable);
    else if (plain_name)
        error_set(why, ERROR_FAILED, "%s; put the API key in $%s, which is not set", why->text,
                  key_variable);
    else
        error_set(why, ERROR_FAILED,
                  "%s; the key's variable is not set (give its name, not the key itself)",
                  why->text);
}

/* Each rollout has a connection; idle ones and the multi handles add up to half as many. */
static uint64_t rollouts_within(uint64_t files)
{
    return files > FILES_FOR_OTHER_USES + 2 ? (files - FILES_FOR_OTHER_USES) * 2 / 3 : 1;
}

size_t access_capacity(void)
{
    uint64_t bytes = uv_get_total_memory(), allowed = uv_get_constrained_memory();
    uint64_t by_memory = (allowed && allowed < bytes ? allowed : bytes) / ROLLOUT_BYTES;
    uint64_t by_files = rollouts_within(loop_raise_file_limit());
    uint64_t capacity = by_memory < by_files ? by_memory : by_files;
    return capacity < MAX_CAPACITY ? capacity : MAX_CAPACITY;
}

size_t access_fit_concurrency(size_t wanted)
{
    uint64_t files = loop_raise_file_limit(), possible = rollouts_within(files);
    if (wanted <= possible)
        return wanted;
    log_warning("the limit of %" PRIu64 " open files allows %" PRIu64 " rollouts at once, not %zu; "
                "raise it with `ulimit -n`",
                files, possible, wanted);
    return possible;
}
