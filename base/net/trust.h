/* Which certificate authorities a TLS connection trusts. */
#pragma once

#include <curl/curl.h>

/* The first of `ca_file` (may be NULL), $SSL_CERT_FILE, libcurl's own bundle and the system's. */
void trust_set(CURL *easy, const char *ca_file);
