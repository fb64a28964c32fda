#include "base/net/redis_url.h"

#include <curl/curl.h>

#include "base/text.h"

static char *decode(const char *text)
{
    char *decoded = mem_check(curl_easy_unescape(NULL, text, 0, NULL));
    char *copy = mem_strdup(decoded);
    curl_free(decoded);
    return copy;
}

/* A lone word before the @ is the password, as redis-cli reads it. */
static void read_credentials(struct redis_url *url, char *text)
{
    char *user = strchr(text, ':') ? strsep(&text, ":") : "";
    url->user = *user ? decode(user) : NULL;
    url->password = *text ? decode(text) : NULL;
}

static bool read_address(struct redis_url *url, const char *text, const char *default_port)
{
    const char *colon = strrchr(text, ':');
    bool has_port = colon && !strchr(colon, ']');
    int64_t port;
    if (!*text || colon == text || url->address_count == REDIS_MAX_HOSTS ||
        (has_port && !(text_to_int(span_of(colon + 1), &port) && port > 0 && port <= 65535)))
        return false;
    url->addresses[url->address_count++] = mem_printf("%s%s", text, has_port ? "" : default_port);
    return true;
}

static bool read_location(struct redis_url *url, char *text, bool sentinel)
{
    char *hosts = strsep(&text, "/");
    while (hosts)
        if (!read_address(url, strsep(&hosts, ","), sentinel ? ":26379" : ":6379"))
            return false;
    if (sentinel && text && *text)
        url->master = decode(strsep(&text, "/"));
    int64_t database = 0;
    if (text && *text && !(text_to_int(span_of(text), &database) && database >= 0))
        return false;
    url->database = (unsigned)database;
    return !sentinel || url->master;
}

static bool read_url(struct redis_url *url, char *text)
{
    static const char CA_OPTION[] = "ssl_ca_certs=";
    char *rest = strstr(text, "://");
    if (!rest)
        return false;
    *rest = '\0';
    rest += strlen("://");
    url->tls = text_starts_with(span_of(text), "rediss");
    if (!text_starts_with(span_of(text), "redis"))
        return false;
    const char *variant = text + strlen("redis") + url->tls;
    bool sentinel = strcmp(variant, "+sentinel") == 0;
    if (*variant && !sentinel)
        return false;

    char *at = strrchr(rest, '@');
    if (at) {
        *at = '\0';
        read_credentials(url, rest);
        rest = at + 1;
    }
    char *location = strsep(&rest, "?");
    if (rest && (!text_starts_with(span_of(rest), CA_OPTION) || strchr(rest, '&')))
        return false;
    url->ca_file = rest ? decode(rest + strlen(CA_OPTION)) : NULL;
    url->shown = mem_printf("%s://%s", text, location);
    return read_location(url, location, sentinel);
}

static void default_from(char **value, const char *variable)
{
    const char *given = getenv(variable);
    if (!*value && given && *given)
        *value = mem_strdup(given);
}

bool redis_url_parse(struct redis_url *url, const char *text, struct error *err)
{
    *url = (struct redis_url){0};
    char *scratch = mem_strdup(text);
    bool ok = read_url(url, scratch);
    free(scratch);
    if (!ok) {
        redis_url_free(url);
        return error_invalid(err, "the Redis URL is not valid; write it like "
                                  "redis://localhost:6379, rediss://USER:PASSWORD@HOST:PORT/DB, "
                                  "redis://HOST:PORT,HOST:PORT for a cluster, or "
                                  "redis+sentinel://HOST:PORT,HOST:PORT/MASTER");
    }
    default_from(&url->user, "REDIS_USERNAME");
    default_from(&url->password, "REDIS_PASSWORD");
    default_from(&url->ca_file, "REDIS_CA_FILE");
    return true;
}

bool redis_url_check(const char *text, struct error *err)
{
    struct redis_url url;
    bool ok = redis_url_parse(&url, text, err);
    redis_url_free(&url);
    return ok;
}

void redis_url_free(struct redis_url *url)
{
    for (size_t i = 0; i < url->address_count; i++)
        free(url->addresses[i]);
    free(url->shown);
    free(url->master);
    free(url->user);
    free(url->password);
    free(url->ca_file);
    *url = (struct redis_url){0};
}
