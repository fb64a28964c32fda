#include "proto/figures.h"

#include <math.h>

#include "base/pack.h"
#include "base/text.h"

#define METRIC_PREFIX "metrics/"

/* So that no sum of them overflows, which JSON could not hold. */
static const double LARGEST = 1e100;

static const char *const NAMES[FIGURES] = {
    "reward",      "correctness",  "truncated",     "unparsed",     "out_of_turns",
    "turns",       "input_tokens", "output_tokens", "length_share", "logprob",
    "tool_errors", "same_answer",  "same_reply",    "signal",       "all_right",
    "all_wrong",   "staleness",    "filtered",      "expired",      "failed"};

void figures_free(struct figures *f)
{
    for (size_t i = 0; i < f->metric_count; i++)
        free(f->metrics[i].name);
    free(f->metrics);
    *f = (struct figures){0};
}

static void add(struct mean *to, struct mean more)
{
    if (more.count >= 1 && more.count < LARGEST && fabs(more.sum) < LARGEST) {
        to->sum += more.sum;
        to->count += more.count;
    }
}

void figures_add_metric(struct figures *f, struct span name, struct mean mean)
{
    size_t at = 0;
    while (at < f->metric_count && !span_is(name, f->metrics[at].name))
        at++;
    if (at == f->metric_count) {
        if (at == FIGURES_MAX_METRICS || !text_is_utf8(name))
            return;
        f->metrics = mem_grow(f->metrics, at, &f->capacity, sizeof *f->metrics);
        f->metrics[f->metric_count++] = (struct named_mean){.name = span_dup(name)};
    }
    add(&f->metrics[at].mean, mean);
}

void figures_add(struct figures *f, const struct figures *more)
{
    for (int i = 0; i < FIGURES; i++)
        add(&f->of[i], more->of[i]);
    for (size_t i = 0; i < more->metric_count; i++)
        figures_add_metric(f, span_of(more->metrics[i].name), more->metrics[i].mean);
}

static void pack_mean(msgpack_packer *p, struct mean mean)
{
    if (mean.sum >= 0 && mean.sum <= UINT32_MAX && mean.sum == floor(mean.sum))
        msgpack_pack_uint64(p, (uint64_t)mean.sum);
    else
        msgpack_pack_double(p, mean.sum);
    msgpack_pack_uint64(p, (uint64_t)mean.count);
}

/* [[sum, count, ...], [name, sum, count, ...]] */
void figures_pack(const struct figures *f, struct buf *out)
{
    msgpack_packer p = pack_into(out);
    msgpack_pack_array(&p, 2);
    msgpack_pack_array(&p, 2 * (size_t)FIGURES);
    for (int i = 0; i < FIGURES; i++)
        pack_mean(&p, f->of[i]);
    msgpack_pack_array(&p, 3 * f->metric_count);
    for (size_t i = 0; i < f->metric_count; i++) {
        pack_text(&p, f->metrics[i].name);
        pack_mean(&p, f->metrics[i].mean);
    }
}

static double number_of(const msgpack_object *o)
{
    if (o->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        return (double)o->via.u64;
    return o->type == MSGPACK_OBJECT_FLOAT64 ? o->via.f64 : NAN;
}

static msgpack_object_array items_of(const msgpack_object *o)
{
    return o->type == MSGPACK_OBJECT_ARRAY ? o->via.array : (msgpack_object_array){0};
}

void figures_add_packed(struct figures *f, struct span packed)
{
    msgpack_unpacked unpacked;
    if (pack_parse(packed, &unpacked) && items_of(&unpacked.data).size >= 2) {
        const msgpack_object *parts = unpacked.data.via.array.ptr;
        msgpack_object_array fixed = items_of(&parts[0]), named = items_of(&parts[1]);
        for (size_t i = 0; i < FIGURES && 2 * i + 1 < fixed.size; i++)
            add(&f->of[i],
                (struct mean){number_of(&fixed.ptr[2 * i]), number_of(&fixed.ptr[2 * i + 1])});
        for (size_t i = 0; i + 2 < named.size; i += 3) {
            const msgpack_object *o = &named.ptr[i];
            if (o->type == MSGPACK_OBJECT_STR)
                figures_add_metric(f, (struct span){o->via.str.ptr, o->via.str.size},
                                   (struct mean){number_of(o + 1), number_of(o + 2)});
        }
    }
    msgpack_unpacked_destroy(&unpacked);
}

static json_t *describe(const struct figures *f, json_t *(*value_of)(struct mean))
{
    json_t *object = json_object();
    for (int i = 0; i < FIGURES; i++)
        if (f->of[i].count)
            json_object_set_new(object, NAMES[i], value_of(f->of[i]));
    for (const struct named_mean *m = f->metrics; m && m < f->metrics + f->metric_count; m++) {
        char *name = mem_printf(METRIC_PREFIX "%s", m->name);
        if (m->mean.count)
            json_object_set_new(object, name, value_of(m->mean));
        free(name);
    }
    return object;
}

static json_t *as_pair(struct mean mean)
{
    return json_pack("[ff]", mean.sum, mean.count);
}

static json_t *as_mean(struct mean mean)
{
    return json_real(mean.sum / mean.count);
}

json_t *figures_to_json(const struct figures *f)
{
    return describe(f, as_pair);
}

json_t *figures_means(const struct figures *f)
{
    return describe(f, as_mean);
}

static struct mean mean_of(const json_t *pair)
{
    return (struct mean){json_number_value(json_array_get(pair, 0)),
                         json_number_value(json_array_get(pair, 1))};
}

void figures_add_json(struct figures *f, json_t *stored)
{
    for (int i = 0; i < FIGURES; i++)
        add(&f->of[i], mean_of(json_object_get(stored, NAMES[i])));
    const char *name;
    json_t *pair;
    json_object_foreach (stored, name, pair)
        if (text_starts_with(span_of(name), METRIC_PREFIX))
            figures_add_metric(f, span_of(name + strlen(METRIC_PREFIX)), mean_of(pair));
}
