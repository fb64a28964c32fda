/* Reads each replica's /metrics once a second, on the event loop, and tells the balancer. */
#pragma once

#include "broker/balance/balancer.h"

struct load_reader;

/* The pointers are borrowed. */
struct load_reader_options {
    struct balancer *balancer;
    const char *const *headers; /* Ends with NULL, or is NULL. */
    const char *ca_file;        /* May be NULL. */
    void (*on_reading)(void *arg);
    void *arg;
};

struct load_reader *load_reader_new(const struct load_reader_options *options);

/* Accepts NULL. */
void load_reader_free(struct load_reader *reader);
