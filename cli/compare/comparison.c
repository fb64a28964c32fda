#include "cli/compare/comparison.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"

/* Sums in another order differ by less. */
static const double ROUNDING = 1e-9;

enum { MIN_NAME_WIDTH = 14, MAX_SHOWN_BYTES = 200 };

struct change {
    size_t place;
    double a, b;
};

/* Returns how many examples both have. The caller frees `*changes`. */
static size_t pair_up(const struct estimate *a, const struct estimate *b, size_t places,
                      struct change **changes)
{
    size_t count = 0;
    *changes = mem_new(places + 1, sizeof **changes);
    for (struct change c = {0}; c.place < places; c.place++)
        if (estimate_mean_of(a, c.place, &c.a) && estimate_mean_of(b, c.place, &c.b))
            (*changes)[count++] = c;
    return count;
}

static double gain_of(const struct change *c)
{
    return fabs(c->b - c->a) > ROUNDING ? c->b - c->a : 0;
}

/* Each example weighs the same, however many rollouts it has. NULL if there are none. */
static json_t *describe_difference(const struct estimate *a, const struct estimate *b,
                                   size_t places)
{
    struct change *changes;
    size_t count = pair_up(a, b, places, &changes);
    struct moments before = {0}, after = {0};
    struct estimate gain = {0};
    for (size_t i = 0; i < count; i++) {
        moments_add(&before, changes[i].a);
        moments_add(&after, changes[i].b);
        estimate_add(&gain, i, gain_of(&changes[i]));
    }
    struct interval i;
    json_t *described =
        count ? json_pack("{sf sf sf so? sI}", "a", before.mean, "b", after.mean, "difference",
                          gain.all.mean, "ci95",
                          estimate_interval(&gain, &i) ? json_pack("[ff]", i.low, i.high) : NULL,
                          "examples", (json_int_t)count)
              : NULL;
    estimate_free(&gain);
    free(changes);
    return described;
}

static int by_size(const void *left, const void *right)
{
    const struct change *l = left, *r = right;
    double x = fabs(gain_of(l)), y = fabs(gain_of(r));
    return x != y ? (x < y) - (x > y) : (l->place > r->place) - (l->place < r->place);
}

static json_t *describe_changes(const struct estimate *a, const struct estimate *b,
                                const struct roster *roster)
{
    struct change *changes;
    size_t count = pair_up(a, b, json_array_size(roster->list), &changes);
    qsort(changes, count, sizeof *changes, by_size);
    json_t *list = json_array();
    json_int_t better = 0, worse = 0;
    for (const struct change *c = changes; c < changes + count && gain_of(c); c++) {
        json_t *example = json_copy(json_array_get(roster->list, c->place));
        json_object_update_new(example, json_pack("{sf sf}", "a", c->a, "b", c->b));
        json_array_append_new(list, example);
        better += gain_of(c) > 0;
        worse += gain_of(c) < 0;
    }
    free(changes);
    return json_pack("{sI sI sI sI so}", "better", better, "worse", worse, "same",
                     (json_int_t)count - better - worse, "unpaired",
                     (json_int_t)(json_array_size(roster->list) - count), "changed", list);
}

static json_t *describe_side(const struct saved_eval *e)
{
    json_t *side =
        json_pack("{so? sI sI}", "path", json_string(e->path), "scored",
                  (json_int_t)e->scores.reward.all.count, "failed", (json_int_t)e->failed);
    static const char *const KEYS[] = {"env_id", "model", "env_args", "sampling_args"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        json_object_set(side, KEYS[i], json_object_get(e->metadata, KEYS[i]));
    return side;
}

json_t *comparison_make(const struct saved_eval *a, const struct saved_eval *b,
                        const struct roster *roster, struct error *err)
{
    size_t places = json_array_size(roster->list);
    json_t *reward = describe_difference(&a->scores.reward, &b->scores.reward, places);
    if (!reward) {
        error_invalid(err, "no example is scored in both; evaluate with the same -n and shuffle");
        return NULL;
    }
    json_t *metrics = json_object();
    for (size_t i = 0; i < a->scores.metric_count; i++) {
        const struct metric_estimate *m = &a->scores.metrics[i];
        const struct estimate *other = scores_metric(&b->scores, m->name);
        if (other)
            json_object_set_new(metrics, m->name, describe_difference(&m->values, other, places));
    }
    json_t *comparison = json_pack("{so so so so}", "a", describe_side(a), "b", describe_side(b),
                                   "reward", reward, "metrics", metrics);
    json_object_update_new(comparison,
                           describe_changes(&a->scores.reward, &b->scores.reward, roster));
    return comparison;
}

/* Outside text, which must not drive the terminal. */
static void print_value(const char *before, const json_t *value)
{
    struct buf text = {0};
    char printable[MAX_SHOWN_BYTES + 1];
    json_write_as_text(&text, value);
    text_copy_printable(printable, sizeof printable, buf_span(&text));
    printf("%s%s", before, printable);
    buf_free(&text);
}

static void print_side(const char *label, json_t *side, const json_t *other)
{
    print_value(label, json_object_get(side, "path"));
    printf("\n   %.0f rollouts scored, %.0f failed\n", json_number_at(side, "scored"),
           json_number_at(side, "failed"));
    const char *key;
    json_t *value;
    json_object_foreach (side, key, value) {
        if (json_is_number(value) || strcmp(key, "path") == 0 ||
            json_same(value, json_object_get(other, key)))
            continue;
        printf("   %s", key);
        print_value(": ", value);
        putchar('\n');
    }
}

static void print_difference(int width, const char *name, const json_t *d, double examples)
{
    char printable[MAX_SHOWN_BYTES + 1];
    text_copy_printable(printable, sizeof printable, span_of(name));
    printf("  %-*s %9.3f %9.3f %+9.3f", width, printable, json_number_at(d, "a"),
           json_number_at(d, "b"), json_number_at(d, "difference"));
    const json_t *interval = json_object_get(d, "ci95");
    if (json_is_array(interval))
        printf("   %+.3f to %+.3f", json_number_value(json_array_get(interval, 0)),
               json_number_value(json_array_get(interval, 1)));
    if (json_number_at(d, "examples") < examples)
        printf("  (in %.0f examples)", json_number_at(d, "examples"));
    putchar('\n');
}

static const char *verdict_of(const json_t *reward)
{
    const json_t *interval = json_object_get(reward, "ci95");
    if (json_number_value(json_array_get(interval, 0)) > 0)
        return "B has the higher reward.";
    if (json_number_value(json_array_get(interval, 1)) < 0)
        return "A has the higher reward.";
    return "These examples show no clear difference in reward.";
}

static void print_changes(const json_t *changed, size_t shown)
{
    size_t count = json_array_size(changed);
    if (count && shown)
        printf("\n%9s %9s %9s\n", "Example", "A", "B");
    for (size_t i = 0; i < count && i < shown; i++) {
        const json_t *c = json_array_get(changed, i);
        printf("%9.0f %9.3f %9.3f", json_number_at(c, "example_id"), json_number_at(c, "a"),
               json_number_at(c, "b"));
        print_value("   ", json_object_get(c, "question"));
        putchar('\n');
    }
    if (shown && count > shown)
        printf("and %zu more; -n -1 lists them all\n", count - shown);
}

void comparison_print(json_t *c, size_t shown)
{
    json_t *a = json_object_get(c, "a"), *b = json_object_get(c, "b"), *difference;
    const json_t *reward = json_object_get(c, "reward");
    double examples = json_number_at(reward, "examples");
    print_side("A: ", a, b);
    print_side("B: ", b, a);
    int width = MIN_NAME_WIDTH;
    const char *name;
    json_object_foreach (json_object_get(c, "metrics"), name, difference)
        width = (int)strlen(name) > width && strlen(name) <= MAX_SHOWN_BYTES ? (int)strlen(name)
                                                                             : width;
    printf("\n%*s %9s %9s %9s   95%% interval\n", width + 2, "", "A", "B", "B - A");
    print_difference(width, "reward", reward, examples);
    json_object_foreach (json_object_get(c, "metrics"), name, difference)
        print_difference(width, name, difference, examples);
    printf(
        "\n%s\nOf the %.0f that both have, %.0f are better in B, %.0f worse and %.0f the same.\n",
        verdict_of(reward), examples, json_number_at(c, "better"), json_number_at(c, "worse"),
        json_number_at(c, "same"));
    if (json_number_at(c, "unpaired"))
        printf("%.0f more are scored in only one, and are left out.\n",
               json_number_at(c, "unpaired"));
    print_changes(json_object_get(c, "changed"), shown);
}
