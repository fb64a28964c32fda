/* An MCP server's tools, in the form that a model sees. */
#include "base/text.h"
#include "envs/env_type.h"
#include "envs/services/jsonrpc.h"
#include "envs/services/mcp.h"
#include "envs/tool_source.h"

enum { MAX_PAGES = 100, MAX_TOOLS = 1000, MAX_ARGUMENT_BYTES = 1 << 20 };

static bool refuse_response(const struct mcp_client *client, const json_t *response,
                            const char *problem, struct error *err)
{
    struct buf text = {0};
    json_write(&text, response);
    service_refuse(&client->service, &(struct http_reply){.status = 200, .body = buf_span(&text)},
                   problem, err);
    buf_free(&text);
    return false;
}

/* `tools` is keyed by name. */
static bool add_page(json_t *tools, const json_t *page)
{
    for (size_t i = 0; i < json_array_size(page); i++) {
        const json_t *tool = json_array_get(page, i);
        const char *name = json_text_at(tool, "name");
        json_t *schema = json_object_get(tool, "inputSchema");
        if (!name || !json_is_object(schema))
            return false;
        json_object_set_new(tools, name,
                            json_pack("{ss s{ss ss* sO}}", "type", "function", "function", "name",
                                      name, "description", json_text_at(tool, "description"),
                                      "parameters", schema));
    }
    return json_is_array(page);
}

static bool fetch_pages(struct mcp_client *client, json_t *params, json_t *tools, struct error *err)
{
    for (int i = 0; i < MAX_PAGES && json_object_size(tools) <= MAX_TOOLS; i++) {
        json_t *response = mcp_request_and_wait(client, "tools/list", params, err);
        if (!response)
            return false;
        const json_t *result = json_object_get(response, "result");
        bool ok = add_page(tools, json_object_get(result, "tools")) ||
                  refuse_response(client, response, "did not list its tools", err);
        json_t *cursor = json_object_get(result, "nextCursor");
        bool is_last = !json_span(cursor).size;
        json_object_set(params, "cursor", cursor);
        json_decref(response);
        if (!ok || (is_last && json_object_size(tools) <= MAX_TOOLS))
            return ok;
    }
    return error_fail(err, "the MCP server at %s lists more than the limit of %d tools or %d pages",
                      client->service.url, MAX_TOOLS, MAX_PAGES);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A server may list its tools in another order each time, which must not make another run. */
static json_t *in_order_of_name(json_t *tools)
{
    const char *names[MAX_TOOLS], *name;
    size_t count = 0;
    json_t *tool, *list = mem_check(json_array());
    json_object_foreach (tools, name, tool)
        names[count++] = name;
    qsort((void *)names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        json_array_append(list, json_object_get(tools, names[i]));
    return list;
}

static json_t *list_tools(void *state, struct error *err)
{
    struct mcp_client *client = state;
    if (!service_check_key(&client->service, err))
        return NULL;
    json_t *params = json_object(), *tools = json_object();
    json_t *list = fetch_pages(client, params, tools, err) ? in_order_of_name(tools) : NULL;
    json_decref(params);
    json_decref(tools);
    return list;
}

/* A new object, or NULL if the model wrote none. */
static json_t *read_arguments(const struct tool_call *call)
{
    struct span text = text_trim(buf_span(&call->arguments));
    if (text.size > MAX_ARGUMENT_BYTES)
        return NULL;
    json_t *arguments = text.size ? json_parse(text, &(struct error){0}) : json_object();
    if (json_is_object(arguments))
        return arguments;
    json_decref(arguments);
    return NULL;
}

static void write_result(const json_t *result, struct buf *out)
{
    const json_t *content = json_object_get(result, "content");
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        const json_t *resource = json_object_get(part, "resource");
        const json_t *text = json_object_get(resource ? resource : part, "text");
        buf_add_text(out, i ? "\n" : "");
        if (json_is_string(text))
            buf_add_span(out, json_span(text));
        else
            buf_printf(out, "[%.*s left out]", SPAN_ARGS(json_span(json_object_get(part, "type"))));
    }
    const json_t *structured = json_object_get(result, "structuredContent");
    if (!out->size && json_is_object(structured))
        json_write(out, structured);
    if (!out->size && json_is_true(json_object_get(result, "isError")))
        buf_add_text(out, "The tool failed.");
}

/* A tool's own error is a result. Of the protocol's errors, only bad arguments are the model's
 * doing; the rest are the server's, and must not shape a reward. */
static bool read_outcome(const struct mcp_client *client, const json_t *response, struct buf *out,
                         struct error *err)
{
    const json_t *error = json_object_get(response, "error");
    if (!json_is_object(error))
        write_result(json_object_get(response, "result"), out);
    else if (json_number_value(json_object_get(error, "code")) == JSONRPC_INVALID_PARAMS)
        buf_add_span(out, json_span(json_object_get(error, "message")));
    else
        return refuse_response(client, response, "could not run a tool", err);
    service_blank_key(&client->service, out);
    return true;
}

static enum env_status call_tool(void *client, const struct tool_call *call,
                                 struct env_exchange *exchange, struct buf *result,
                                 struct error *err)
{
    json_t *arguments = read_arguments(call);
    if (!arguments) {
        tool_write_error(result, "The arguments must be a short, valid JSON object.");
        return ENV_DONE;
    }
    json_t *params =
        json_pack("{so so}", "name", json_of_span(buf_span(&call->name)), "arguments", arguments);
    json_t *response = NULL;
    enum env_status status = mcp_request(client, "tools/call", params, exchange, &response, err);
    if (status == ENV_DONE && !read_outcome(client, response, result, err))
        status = ENV_REFUSED;
    json_decref(response);
    json_decref(params);
    return status;
}

static bool open_client(void *client, struct fields *table,
                        __attribute__((unused)) const char *folder)
{
    mcp_open(client, table);
    return false;
}

static void close_client(void *client)
{
    service_free(&((struct mcp_client *)client)->service);
}

static bool thaw(void *client, __attribute__((unused)) struct span corpus, struct error *err)
{
    return service_check_key(&((struct mcp_client *)client)->service, err);
}

const struct tool_source_type MCP_TOOLS = {
    .name = "mcp",
    .state_size = sizeof(struct mcp_client),
    .open = open_client,
    .close = close_client,
    .list = list_tools,
    .call = call_tool,
    .thaw = thaw,
};
