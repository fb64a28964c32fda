/* The HTTP URLs that users give. */
#pragma once

#include "base/error.h"

/* Accepts an http:// or https:// URL with no password in it, and no key in its query. */
bool url_check(const char *url, struct error *err);

/* BASE/PATH, whether or not `base_url` ends with a slash. The caller frees it. */
char *url_join(const char *base_url, const char *path);

/* The caller frees these two, whose `url` has passed url_check. An address of IPv6 has no brackets.
 */
char *url_host(const char *url);
char *url_with_host(const char *url, const char *host);

bool url_has_host(const char *url, const char *host);
