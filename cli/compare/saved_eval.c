#include "cli/compare/saved_eval.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/document.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/eval/output.h"
#include "cli/eval/results.h"

enum { QUESTION_BYTES = 60 };

struct reading {
    struct saved_eval *eval;
    struct roster *roster;
};

static json_t *question_of(const json_t *output)
{
    const json_t *prompt = json_object_get(output, "prompt");
    const json_t *last = json_array_get(prompt, json_array_size(prompt) - 1);
    char text[QUESTION_BYTES + 1];
    text_copy_printable(text, sizeof text,
                        text_trim(json_span(last ? json_object_get(last, "content") : prompt)));
    return json_string(text);
}

/* vf-eval leaves an empty answer out. */
static json_t *answer_of(const json_t *output)
{
    struct buf text = {0};
    const json_t *answer = json_object_get(output, "answer");
    json_write_as_text(&text, json_is_null(answer) ? NULL : answer);
    json_t *copy = json_of_span(buf_span(&text));
    buf_free(&text);
    return copy;
}

static bool find_place(struct roster *r, const json_t *output, size_t *place, struct error *err)
{
    json_int_t id = json_integer_at(output, "example_id");
    char *key = mem_printf("%" JSON_INTEGER_FORMAT, id);
    json_t *answer = answer_of(output);
    if (!json_object_get(r->places, key)) {
        json_object_set_new(r->places, key, json_integer((json_int_t)json_array_size(r->list)));
        json_array_append_new(r->list, json_pack("{sI sO so}", "example_id", id, "answer", answer,
                                                 "question", question_of(output)));
    }
    *place = (size_t)json_integer_at(r->places, key);
    bool ok = json_equal(answer, json_object_get(json_array_get(r->list, *place), "answer")) ||
              error_invalid(err,
                            "example %s has another answer than before; compare evaluations "
                            "of the same data",
                            key);
    json_decref(answer);
    free(key);
    return ok;
}

static bool take_output(void *arg, json_t *output, __attribute__((unused)) struct span line,
                        struct error *err)
{
    struct reading *r = arg;
    size_t place;
    if (!json_is_integer(json_object_get(output, "example_id")))
        return error_invalid(err, "`example_id` must be a number; give what `rollq eval -s` saved");
    if (output_failed(output)) {
        r->eval->failed++;
        return true;
    }
    if (!json_is_number(json_object_get(output, "reward")))
        return error_invalid(err, "`reward` must be a number");
    if (!find_place(r->roster, output, &place, err))
        return false;
    scores_add(&r->eval->scores, place, output);
    return true;
}

static bool read_metadata(struct saved_eval *e, const char *path, struct error *err)
{
    struct buf text = {0};
    if (access(path, F_OK) == 0 && file_read(path, DOCUMENT_MAX_BYTES, &text, err) &&
        !(e->metadata = json_parse(text_without_bom(buf_span(&text)), err)))
        error_prefix(err, "cannot compare %s", path);
    buf_free(&text);
    return !err->kind;
}

bool saved_eval_read(struct saved_eval *e, const char *path, struct roster *roster,
                     struct error *err)
{
    struct stat facts;
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    char *folder = is_folder ? mem_strdup(path) : file_folder_of(path);
    char *metadata = file_resolve(folder, "metadata.json");
    char *results = is_folder || text_ends_with(span_of(path), "metadata.json")
                        ? file_resolve(folder, "results.jsonl")
                        : mem_strdup(path);
    e->path = path;
    bool ok =
        results_read(results, "compare", take_output, &(struct reading){e, roster}, err) &&
        read_metadata(e, metadata, err) &&
        (e->scores.reward.all.count || error_invalid(err, "%s has no scored rollout", results));
    free(results);
    free(metadata);
    free(folder);
    return ok;
}

void saved_eval_free(struct saved_eval *e)
{
    json_decref(e->metadata);
    scores_free(&e->scores);
}
