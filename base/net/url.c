#include "base/net/url.h"

#include <curl/curl.h>
#include <strings.h>

#include "base/text.h"

static bool has_part(CURLU *parsed, CURLUPart part, const char *const *accepted)
{
    char *value;
    if (curl_url_get(parsed, part, &value, 0) != CURLUE_OK)
        return false;
    bool found = !accepted;
    for (; accepted && *accepted; accepted++)
        found |= strcasecmp(value, *accepted) == 0;
    curl_free(value);
    return found;
}

static bool query_names_secret(const char *url)
{
    static const char *const WORDS[] = {"key", "token", "secret", "pass", "sig", "auth", "code="};
    const char *query = strchr(url, '?');
    for (size_t i = 0; query && i < COUNT_OF(WORDS); i++)
        if (strcasestr(query, WORDS[i]))
            return true;
    return false;
}

bool url_check(const char *url, struct error *err)
{
    CURLU *parsed = mem_check(curl_url());
    bool ok = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
              has_part(parsed, CURLUPART_SCHEME, (const char *[]){"http", "https", NULL});
    bool has_user = ok ? has_part(parsed, CURLUPART_USER, NULL) : strchr(url, '@') != NULL;
    curl_url_cleanup(parsed);
    if (has_user || query_names_secret(url))
        return error_invalid(err, "a URL holds a password or a key, which would reach logs; "
                                  "put the secret in an environment variable instead");
    return ok ||
           error_invalid(err, "\"%s\" is not a URL; write it like http://localhost:8000/v1", url);
}

char *url_join(const char *base_url, const char *path)
{
    struct span base = {base_url, strcspn(base_url, "?")};
    const char *query = base_url + base.size;
    while (text_ends_with(base, "/"))
        base.size--;
    /* A path that begins with a slash sits beside /v1, not under it. */
    if (path[0] == '/' && text_ends_with(base, "/v1"))
        base.size -= strlen("/v1");
    return mem_printf("%.*s%s%s%s", SPAN_ARGS(base), path[0] == '/' ? "" : "/", path, query);
}

static char *part_of(CURLU *parsed, CURLUPart part)
{
    char *value = NULL;
    curl_url_get(parsed, part, &value, 0);
    char *copy = mem_strdup(value ? value : "");
    curl_free(value);
    curl_url_cleanup(parsed);
    return copy;
}

char *url_host(const char *url)
{
    CURLU *parsed = mem_check(curl_url());
    curl_url_set(parsed, CURLUPART_URL, url, 0);
    char *host = part_of(parsed, CURLUPART_HOST);
    if (host[0] == '[') {
        size_t length = strlen(host) - 2;
        memmove(host, host + 1, length);
        host[length] = 0;
    }
    return host;
}

char *url_with_host(const char *url, const char *host)
{
    CURLU *parsed = mem_check(curl_url());
    char *written = strchr(host, ':') ? mem_printf("[%s]", host) : mem_strdup(host);
    curl_url_set(parsed, CURLUPART_URL, url, 0);
    curl_url_set(parsed, CURLUPART_HOST, written, 0);
    free(written);
    return part_of(parsed, CURLUPART_URL);
}

bool url_has_host(const char *url, const char *host)
{
    CURLU *parsed = mem_check(curl_url());
    bool found = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                 has_part(parsed, CURLUPART_HOST, (const char *[]){host, NULL});
    curl_url_cleanup(parsed);
    return found;
}
