#include "worker/model/weights.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

struct weights weights_labelled(const char *run_id, uint64_t generation, uint64_t version)
{
    struct weights w = {.version = version};
    snprintf(w.prefix, sizeof w.prefix, "rollq-%s-%" PRIu64 "-", run_id, generation);
    return w;
}

static bool is_recent(const struct weights *w, const char *label)
{
    size_t length = strlen(w->prefix);
    if (strncmp(label, w->prefix, length) != 0)
        return false;
    const char *digits = label + length;
    return *digits && !digits[strspn(digits, "0123456789")] &&
           strtoull(digits, NULL, 10) >= w->version;
}

bool weights_sampled(const struct weights *w, const struct reply *reply, struct error *why)
{
    bool is_empty = reply->finish == FINISH_ABORTED && !reply_output_tokens(reply);
    if (!weights_are_labelled(w) || is_empty)
        return true;
    const struct buf *labels = &reply->weight_labels;
    size_t at = 0;
    while (at < labels->size && is_recent(w, labels->data + at))
        at += strlen(labels->data + at) + 1;
    if (labels->size && at == labels->size)
        return true;
    char found[sizeof w->prefix + 16];
    text_copy_printable(found, sizeof found, span_of(labels->size ? labels->data + at : ""));
    error_set(why, ERROR_FAILED,
              "its weights are labelled \"%s\", not \"%s%" PRIu64
              "\"; it needs the trainer, whose load_weights() gives it them",
              found, w->prefix, w->version);
    return false;
}

bool weights_include(const struct weights *w, const struct weights *wanted)
{
    return !weights_are_labelled(wanted) ||
           (strcmp(w->prefix, wanted->prefix) == 0 && w->version >= wanted->version);
}
