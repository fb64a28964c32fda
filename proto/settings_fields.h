/* The structures that the rows of settings.def declare. Use them through settings.h. */
#pragma once

#include <stdint.h>

#include "base/json.h"

enum { SETTINGS_MAX_SOURCES = 192, SETTINGS_MAX_GROUP = 1024 };

enum source_kind { SOURCE_TRAIN, SOURCE_EVAL, SOURCE_VAL, SOURCE_KINDS };

extern const char *const SOURCE_KIND_NAMES[SOURCE_KINDS + 1];

/* The C type of each setting_type. A setting that is unset is 0 or NULL. */
#define SETTING_FIELD(type, field, ...) SETTING_FIELD_##type field;
#define SETTING_FIELD_INT int64_t
#define SETTING_FIELD_U32 uint32_t
#define SETTING_FIELD_U64 uint64_t
#define SETTING_FIELD_COUNT json_t *
#define SETTING_FIELD_REAL double
#define SETTING_FIELD_FACTOR double
#define SETTING_FIELD_SECONDS uint64_t
#define SETTING_FIELD_BOOL bool
#define SETTING_FIELD_SWITCH json_t *
#define SETTING_FIELD_TEXT const char *
#define SETTING_FIELD_TEXTS json_t *
#define SETTING_FIELD_NUMBER json_t *
#define SETTING_FIELD_LIST json_t *
#define SETTING_FIELD_TABLE json_t *
#define SETTING_FIELD_ANY json_t *

/* One [[env]] or [[eval.env]], or the validation of an [[env]]. */
struct source {
    enum source_kind kind;
#define SOURCE SETTING_FIELD
#include "proto/settings.def"
};

struct round_plan {
    int64_t size; /* Groups in a round; 0 when there are no rounds. */
#define ROUNDS SETTING_FIELD
#include "proto/settings.def"
};

/* How to reach the inference servers. */
struct inference {
#define INFERENCE SETTING_FIELD
#include "proto/settings.def"
};

/* What the run's hash says beside the settings. It cannot be among them, as a worker of the first
 * release refuses settings with a key that it does not know. */
struct settings_origin {
    char run_id[33];         /* Empty until the run is stored. */
    bool has_first_defaults; /* The first release made the run, and it goes on as it was made. */
    bool is_bounded;         /* Unlike such a run, it is trimmed without being asked. */
    bool is_spread;          /* Format 2. */
    int64_t amendments;
};

struct settings {
    json_t *json; /* Owns every pointer below. */
    struct settings_origin origin;
#define RUN SETTING_FIELD
#include "proto/settings.def"
    struct inference inference;
    struct source sources[SETTINGS_MAX_SOURCES];
    size_t source_count;
    struct round_plan rounds[SOURCE_KINDS];
};
