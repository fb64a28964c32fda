#include "envs/services/mcp_modern.h"

#include <ctype.h>
#include <openssl/evp.h>

#include "base/text.h"
#include "envs/services/jsonrpc.h"

#define REVISION "2026-07-28"
#define META "io.modelcontextprotocol/"
#define BASE64_OPENING "=?base64?"

enum { HEADER_MISMATCH = -32020, UNSUPPORTED_VERSION = -32022 };

bool mcp_refuses_handshake(const json_t *error)
{
    double code = json_number_at(error, "code");
    return code == UNSUPPORTED_VERSION || code == HEADER_MISMATCH ||
           code == JSONRPC_INVALID_REQUEST || code == JSONRPC_UNKNOWN_METHOD ||
           code == JSONRPC_INVALID_PARAMS;
}

bool mcp_is_tool_call(const char *method)
{
    return strcmp(method, "tools/call") == 0;
}

json_t *mcp_modern_params(json_t *params)
{
    json_t *copy = mem_check(json_copy(params));
    json_object_set_new(copy, "_meta",
                        json_pack("{ss s{} s{ss ss}}", META "protocolVersion", REVISION,
                                  META "clientCapabilities", META "clientInfo", "name", "rollq",
                                  "version", "1"));
    return copy;
}

static bool is_plain(struct span value)
{
    for (size_t i = 0; i < value.size; i++)
        if (value.data[i] < ' ' || value.data[i] > '~')
            return false;
    return value.size && text_trim(value).size == value.size &&
           !text_starts_with(value, BASE64_OPENING);
}

static void write_header(struct buf *out, const char *prefix, const char *name, struct span value)
{
    buf_printf(out, "%s%s: ", prefix, name);
    if (is_plain(value)) {
        buf_add_span(out, value);
    } else {
        buf_add_text(out, BASE64_OPENING);
        EVP_EncodeBlock(buf_extend(out, (value.size + 2) / 3 * 4),
                        (const unsigned char *)value.data, (int)value.size);
        buf_add_text(out, "?=");
    }
    buf_add(out, "", 1);
}

/* So that a server's schema cannot add a header of another name. */
static bool is_token(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("!#$%&'*+-.^_`|~", *c))
            return false;
    return *name;
}

static void mirror_arguments(struct buf *out, const json_t *schema, const json_t *value)
{
    const char *name = json_text_at(schema, "x-mcp-header");
    if (name && is_token(name) &&
        (json_is_string(value) || json_is_number(value) || json_is_boolean(value))) {
        struct buf text = {0};
        json_write_as_text(&text, value);
        write_header(out, "Mcp-Param-", name, buf_span(&text));
        buf_free(&text);
    }
    const char *key;
    json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), key, property)
        mirror_arguments(out, property, json_object_get(value, key));
}

void mcp_write_modern_headers(struct buf *out, const char *method, const json_t *params,
                              const json_t *schema)
{
    write_header(out, "MCP-", "Protocol-Version", span_of(REVISION));
    write_header(out, "Mcp-", "Method", span_of(method));
    if (json_object_get(params, "name"))
        write_header(out, "Mcp-", "Name", json_span(json_object_get(params, "name")));
    mirror_arguments(out, schema, json_object_get(params, "arguments"));
}
