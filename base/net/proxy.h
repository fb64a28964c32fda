/* The proxies that libcurl takes from the environment. */
#pragma once

#include <curl/curl.h>

/* Keeps a request for this machine away from any proxy, which would reach its own instead. */
void proxy_choose(CURL *easy, const char *url);

/* The variable that named the proxy of a transfer that has ended, or NULL if it had none. Its value
 * may hold a password. Before libcurl 8.7 it is always NULL. */
const char *proxy_variable_used(CURL *easy);
