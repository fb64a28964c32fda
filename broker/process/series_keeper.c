#include "broker/process/series_keeper.h"

#include "base/log.h"
#include "proto/store/diagnosis.h"

enum { FOLD_MS = 500, DIAGNOSIS_MS = 2000 };

static void tell(struct series_keeper *k, const json_t *finding)
{
    const char *kind = json_text_at(finding, "kind"), *env = json_text_at(finding, "env");
    char *key = mem_printf("%s %s %s", json_text_at(finding, "finding"), kind, env);
    if (!k->told)
        k->told = json_object();
    if (!json_object_get(k->told, key))
        log_warning("%s (%s): %s", env, kind, json_text_at(finding, "text"));
    json_object_set_new(k->told, key, json_true());
    free(key);
}

static void on_rows(void *arg, __attribute__((unused)) bool has_more)
{
    struct series_keeper *k = arg;
    k->is_busy = false;
    json_decref(k->findings);
    k->findings = diagnosis_make(&k->rows, k->owner->settings);
    series_rows_free(&k->rows);
    for (size_t i = 0; i < json_array_size(k->findings); i++)
        tell(k, json_array_get(k->findings, i));
}

static void on_folded(void *arg, bool has_more)
{
    struct series_keeper *k = arg;
    k->is_busy = has_more;
    k->needs_diagnosis = true;
    if (has_more)
        owner_fold(k->owner, k->full_step, on_folded, k);
}

void series_keeper_note(struct series_keeper *k)
{
    k->has_news = true;
}

void series_keeper_reset(struct series_keeper *k)
{
    series_rows_free(&k->rows);
    json_decref(k->findings);
    k->findings = NULL;
    k->is_busy = false;
    k->has_news = true;
}

bool series_keeper_tick(struct series_keeper *k, int64_t full_step, bool hurry, uint64_t now_ms)
{
    if (k->is_busy)
        return false;
    k->full_step = full_step;
    if (k->has_news && (hurry || now_ms >= k->fold_ms)) {
        k->fold_ms = now_ms + FOLD_MS;
        k->has_news = false;
        k->is_busy = true;
        owner_fold(k->owner, full_step, on_folded, k);
    } else if (k->needs_diagnosis && (hurry || now_ms >= k->diagnosis_ms)) {
        k->diagnosis_ms = now_ms + DIAGNOSIS_MS;
        k->needs_diagnosis = false;
        k->is_busy = true;
        struct run_header run = k->owner->claimed;
        run.series_start = k->start_step > run.series_start ? k->start_step : run.series_start;
        diagnosis_want(&k->rows, k->owner->settings, &run, full_step);
        owner_fetch_series(k->owner, &k->rows, on_rows, k);
    }
    return !k->is_busy && !k->has_news && !k->needs_diagnosis;
}

void series_keeper_free(struct series_keeper *k)
{
    series_rows_free(&k->rows);
    json_decref(k->findings);
    json_decref(k->told);
}
