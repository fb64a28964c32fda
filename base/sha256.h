/* SHA-256, for fingerprints and downloads. */
#pragma once

#include "base/buf.h"

enum { SHA256_HEX_SIZE = 65 };

/* In lower-case hex. */
void sha256_of(struct span bytes, char hex[SHA256_HEX_SIZE]);

struct sha256;

struct sha256 *sha256_new(void);
void sha256_add(struct sha256 *hash, struct span bytes);

/* Writes the digest in lower-case hex, and frees `hash`. */
void sha256_finish(struct sha256 *hash, char hex[SHA256_HEX_SIZE]);
