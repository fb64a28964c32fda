#include "base/net/proxy.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/net/url.h"
#include "base/text.h"

/* In libcurl's order. */
static const char *variable_for(const char *url)
{
    static const char *const PLAIN[] = {"http_proxy", "all_proxy", "ALL_PROXY", NULL};
    static const char *const SECURE[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                         NULL};
    const char *const *name = strncasecmp(url, "https:", strlen("https:")) == 0 ? SECURE : PLAIN;
    for (; *name; name++) {
        const char *value = getenv(*name);
        if (value && *value)
            break;
    }
    return *name;
}

static bool is_this_machine(const char *url)
{
    char *host = url_host(url);
    struct in_addr v4;
    bool is_local = inet_pton(AF_INET, host, &v4) == 1
                        ? !v4.s_addr || ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                        : strcmp(host, "::1") == 0 || strcasecmp(host, "localhost") == 0 ||
                              text_ends_with(span_of(host), ".localhost");
    free(host);
    return is_local;
}

void proxy_choose(CURL *easy, const char *url)
{
    curl_easy_setopt(easy, CURLOPT_PROXY, variable_for(url) && is_this_machine(url) ? "" : NULL);
}

const char *proxy_variable_used(CURL *easy)
{
    long was_used = 0;
    char *url = NULL;
#if CURL_AT_LEAST_VERSION(8, 7, 0)
    curl_easy_getinfo(easy, CURLINFO_USED_PROXY, &was_used);
#endif
    curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &url);
    return was_used && url ? variable_for(url) : NULL;
}
