/* Any text, as a tool's arguments or its name, must get valid JSON back. */
#include "base/text.h"
#include "tests/fuzz/fixture.h"

static void call(struct env *env, struct span name, struct span arguments)
{
    struct message message = {0};
    struct tool_call *tool_call = message_add_call(&message);
    buf_add_span(&tool_call->name, name);
    buf_add_span(&tool_call->arguments, arguments);
    struct buf result = {0};
    struct error err;
    REQUIRE(env_call_tool(&(struct episode){.env = env}, tool_call, &result, &err) == ENV_DONE);
    json_t *parsed = json_parse(buf_span(&result), &err);
    REQUIRE(parsed);
    json_decref(parsed);
    buf_free(&result);
    message_free(&message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const TOOLS[] = {"search_abstracts", "get_abstract", "get_mesh_terms"};
    static struct sample bio;
    sample_load(&bio, "bio-search-l2", "{}");
    struct span text = {(const char *)data, size};
    if (!text_is_utf8(text))
        return 0;
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++)
        call(bio.env, span_of(TOOLS[i]), text);
    call(bio.env, text, span_of("{}"));
    return 0;
}
