/* CURVE keys, kept in a folder as NAME.key (secret) and NAME.pub, each one line of Z85. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

enum { CURVE_KEY_BYTES = 32, CURVE_MAX_PEERS = 1024 };

struct curve_keys {
    uint8_t secret[CURVE_KEY_BYTES];
    uint8_t public[CURVE_KEY_BYTES];
    uint8_t peers[CURVE_MAX_PEERS][CURVE_KEY_BYTES];
    size_t peer_count;
};

/* Writes a new pair. Refuses to replace one. */
bool curve_generate(const char *folder, const char *name, struct error *err);

/* Reads the one file OWN*.key and every PEER*.pub. The caller frees the result. */
struct curve_keys *curve_load(const char *folder, const char *own, const char *peer,
                              struct error *err);

bool curve_knows_peer(const struct curve_keys *keys, struct span public_key);
