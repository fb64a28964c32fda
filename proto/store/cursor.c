#include "proto/store/cursor.h"

#include <stdio.h>

struct field_name {
    char text[32];
};

static struct field_name name_of(const char *prefix, size_t source)
{
    struct field_name name;
    snprintf(name.text, sizeof name.text, "%s%zu", prefix, source);
    return name;
}

struct cursor cursor_parse(const redisReply *hash)
{
    struct cursor cursor;
    for (size_t i = 0; i < SETTINGS_MAX_SOURCES; i++) {
        cursor.drawn[i] = resp_int(resp_field(hash, name_of("", i).text), -1);
        cursor.first[i] = resp_int(resp_field(hash, name_of("first:", i).text), -1);
        cursor.skipped[i] = resp_int(resp_field(hash, name_of("skipped:", i).text), -1);
        cursor.mix_start[i] = resp_int(resp_field(hash, name_of("mix_start:", i).text), -1);
    }
    for (int kind = 0; kind < SOURCE_KINDS; kind++)
        cursor.position[kind] = resp_int(resp_field(hash, SOURCE_KIND_NAMES[kind]), -1);
    return cursor;
}

json_t *cursor_fields(const struct cursor *cursor, const struct settings *s, bool whole)
{
    json_t *fields = json_object();
    for (size_t i = 0; i < s->source_count; i++) {
        json_object_set_new(fields, name_of("", i).text, json_integer(cursor->drawn[i]));
        if (cursor->skipped[i])
            json_object_set_new(fields, name_of("skipped:", i).text,
                                json_integer(cursor->skipped[i]));
        if (!whole)
            continue;
        json_object_set_new(fields, name_of("first:", i).text, json_integer(cursor->first[i]));
        json_object_set_new(fields, name_of("mix_start:", i).text,
                            json_integer(cursor->mix_start[i]));
    }
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++)
        json_object_set_new(fields, SOURCE_KIND_NAMES[kind], json_integer(cursor->position[kind]));
    return fields;
}
