#include "base/sha256.h"

#include <openssl/evp.h>
#include <stdio.h>

struct sha256 *sha256_new(void)
{
    EVP_MD_CTX *context = mem_check(EVP_MD_CTX_new());
    EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    return (struct sha256 *)context;
}

void sha256_add(struct sha256 *hash, struct span bytes)
{
    EVP_DigestUpdate((EVP_MD_CTX *)hash, bytes.data, bytes.size);
}

void sha256_finish(struct sha256 *hash, char hex[SHA256_HEX_SIZE])
{
    unsigned char digest[SHA256_HEX_SIZE / 2];
    EVP_DigestFinal_ex((EVP_MD_CTX *)hash, digest, NULL);
    EVP_MD_CTX_free((EVP_MD_CTX *)hash);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
}

void sha256_of(struct span bytes, char hex[SHA256_HEX_SIZE])
{
    struct sha256 *hash = sha256_new();
    sha256_add(hash, bytes);
    sha256_finish(hash, hex);
}
