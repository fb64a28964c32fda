/* The sockets that libcurl waits on, in one epoll set that the loop watches as one descriptor.
 *
 * libcurl gives up a connection after every reply and asks for it again with the next request.
 * Telling the kernel each time is a tenth of a short request's CPU, so an idle connection stays in
 * the set until it is closed or has news. */
#pragma once

#include <curl/curl.h>

struct socket_set;

/* `on_ready` gets the socket's owner, and CURL_CSELECT_* flags. */
struct socket_set *socket_set_new(void (*on_ready)(void *owner, curl_socket_t fd, int flags));

/* Clean up every multi handle first. */
void socket_set_free(struct socket_set *set);

/* Has `easy` tell the set when it opens and closes connections. */
void socket_set_adopt(struct socket_set *set, CURL *easy);

/* For libcurl's socket callback. `what` is one of CURL_POLL_*. */
void socket_set_watch(struct socket_set *set, curl_socket_t fd, int what, void *owner);
