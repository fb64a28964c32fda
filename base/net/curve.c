#include "base/net/curve.h"

#include <dirent.h>
#include <unistd.h>
#include <zmq.h>

#include "base/file.h"
#include "base/text.h"

#define NO_CURVE "this ZeroMQ library was built without CURVE; use one with it"

enum { Z85_LENGTH = 40, MAX_KEY_FILE_BYTES = 4096 };

static bool write_key(const char *path, const char *key, unsigned mode, struct error *err)
{
    char *line = mem_printf("%s\n", key);
    bool ok = file_write(path, span_of(line), mode, err);
    free(line);
    return ok;
}

bool curve_generate(const char *folder, const char *name, struct error *err)
{
    char public[Z85_LENGTH + 1], secret[Z85_LENGTH + 1];
    if (zmq_curve_keypair(public, secret) != 0)
        return error_fail(err, NO_CURVE);
    char *secret_path = mem_printf("%s/%s.key", folder, name);
    char *public_path = mem_printf("%s/%s.pub", folder, name);
    bool ok =
        access(secret_path, F_OK) != 0 ||
        error_invalid(err, "%s exists; delete it first, or choose another folder", secret_path);
    ok = ok && file_make_folders(folder, err) && write_key(public_path, public, 0644, err) &&
         write_key(secret_path, secret, 0600, err);
    free(secret_path);
    free(public_path);
    return ok;
}

static bool read_key(const char *path, uint8_t *key, struct error *err)
{
    struct buf contents = {0};
    bool ok = file_read(path, MAX_KEY_FILE_BYTES, &contents, err);
    char *text = span_dup(text_trim(buf_span(&contents)));
    if (ok && (strlen(text) != Z85_LENGTH || !zmq_z85_decode(key, text)))
        ok = error_invalid(err, "%s does not hold a key; make keys with `rollq keygen`", path);
    free(text);
    buf_free(&contents);
    return ok;
}

/* Returns how many keys were read, or 0 with `err` set. */
static size_t read_keys(const char *folder, const char *prefix, const char *suffix,
                        uint8_t (*keys)[CURVE_KEY_BYTES], size_t limit, struct error *err)
{
    DIR *listing = opendir(folder);
    size_t count = 0;
    bool ok = true;
    for (struct dirent *entry; ok && listing && (entry = readdir(listing));) {
        struct span name = span_of(entry->d_name);
        if (!text_starts_with(name, prefix) || !text_ends_with(name, suffix))
            continue;
        char *path = mem_printf("%s/%s", folder, entry->d_name);
        ok = count < limit
                 ? read_key(path, keys[count++], err)
                 : error_invalid(err, "%s may hold at most %zu %s*%s; move the others elsewhere",
                                 folder, limit, prefix, suffix);
        free(path);
    }
    if (listing)
        closedir(listing);
    if (ok && !count)
        error_set(err, ERROR_INVALID,
                  "there is no %s%s in %s; copy it from where the keys were made, or if there are "
                  "none yet, make them with `rollq keygen %s`",
                  prefix, suffix, folder, folder);
    return ok ? count : 0;
}

static bool derive_public(struct curve_keys *keys, struct error *err)
{
    char secret[Z85_LENGTH + 1], public[Z85_LENGTH + 1];
    if (zmq_curve_public(public, zmq_z85_encode(secret, keys->secret, CURVE_KEY_BYTES)) != 0)
        return error_fail(err, NO_CURVE);
    zmq_z85_decode(keys->public, public);
    return true;
}

struct curve_keys *curve_load(const char *folder, const char *own, const char *peer,
                              struct error *err)
{
    struct curve_keys *keys = mem_new(1, sizeof *keys);
    if (read_keys(folder, own, ".key", &keys->secret, 1, err))
        keys->peer_count = read_keys(folder, peer, ".pub", keys->peers, CURVE_MAX_PEERS, err);
    if (keys->peer_count && derive_public(keys, err))
        return keys;
    free(keys);
    return NULL;
}

bool curve_knows_peer(const struct curve_keys *keys, struct span public_key)
{
    for (size_t i = 0; i < keys->peer_count; i++)
        if (span_equal(public_key, (struct span){(const char *)keys->peers[i], CURVE_KEY_BYTES}))
            return true;
    return false;
}
