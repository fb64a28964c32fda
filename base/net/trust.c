#include "base/net/trust.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const SYSTEM_BUNDLES[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora, RHEL, Amazon Linux */
    "/etc/ssl/ca-bundle.pem",             /* SUSE */
    NULL,
};

/* libcurl knows one path, fixed when it was built, and a packaged copy has left that behind. */
static const char *missing_bundle_replacement(CURL *easy)
{
    char *own = NULL;
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &own);
    if (!own || access(own, R_OK) == 0)
        return NULL;
    const char *const *bundle = SYSTEM_BUNDLES;
    while (*bundle && access(*bundle, R_OK) != 0)
        bundle++;
    return *bundle;
}

void trust_set(CURL *easy, const char *ca_file)
{
    const char *path = ca_file ? ca_file : getenv("SSL_CERT_FILE");
    if (!path || !*path)
        path = missing_bundle_replacement(easy);
    if (path)
        curl_easy_setopt(easy, CURLOPT_CAINFO, path);
}
