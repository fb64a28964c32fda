/* A shim for toml++. */
#include <algorithm>
#include <cmath>
#include <jansson.h>
#include <memory>
#include <sstream>
#include <string>

#define TOML_MAX_NESTED_VALUES 32
#include <toml++/toml.h>

extern "C" {
#include "base/document.h"
}

namespace
{

constexpr int max_depth = 48;
/* Each value's line is kept under its whole path. */
constexpr size_t max_path_bytes = 4096;

[[noreturn]] void refuse(const char *what, size_t limit, const char *unit,
                         const toml::source_region &place)
{
    std::string text = what + (" the limit of " + std::to_string(limit)) + unit;
    throw toml::parse_error(text.c_str(), place);
}

/* The offset just after the string that opens at `at`. */
size_t end_of_string(std::string_view text, size_t at)
{
    const char quote = text[at];
    const size_t width = text.substr(at, 3) == std::string(3, quote) ? 3 : 1;
    const std::string closer(width, quote);
    for (at += width; at < text.size() && text.substr(at, width) != closer; at++)
        at += quote == '"' && text[at] == '\\';
    /* Quotes may stand right before the closing three. */
    return std::min(width == 1 ? at + 1 : text.find_first_not_of(quote, at), text.size());
}

/* toml++ recurses for each part of a dotted key, without limit, so they are counted first. */
void check_dotted_keys(std::string_view text)
{
    int dots = 0;
    for (size_t at = 0; at < text.size();) {
        const char c = text[at];
        if (c == '"' || c == '\'')
            at = end_of_string(text, at);
        else
            at = c == '#' ? text.find('\n', at) : at + 1;
        dots = c == '\n' || c == '=' || c == ',' ? 0 : dots + (c == '.');
        if (dots >= max_depth) {
            toml::source_region place{};
            place.begin.line = 1 + static_cast<toml::source_index>(
                                       std::count(text.begin(), text.begin() + at, '\n'));
            refuse("a key has more than", max_depth, " parts", place);
        }
    }
}

struct json_release {
    void operator()(json_t *value) const
    {
        json_decref(value);
    }
};
using owned_json = std::unique_ptr<json_t, json_release>;

json_t *convert(const toml::node &node, const std::string &path, int depth, json_t *lines)
{
    if (depth > max_depth)
        refuse("tables are nested beyond", max_depth, " levels", node.source());
    if (path.size() > max_path_bytes)
        refuse("a key and its tables' names are over", max_path_bytes, " bytes", node.source());
    json_object_set_new(lines, path.c_str(), json_integer(node.source().begin.line));

    if (const auto *table = node.as_table()) {
        owned_json object(json_object());
        for (const auto &[key, child] : *table) {
            std::string name(key.str());
            std::string child_path = path.empty() ? path : path + ".";
            child_path += name;
            json_object_set_new(object.get(), name.c_str(),
                                convert(child, child_path, depth + 1, lines));
        }
        return object.release();
    }
    if (const auto *array = node.as_array()) {
        owned_json list(json_array());
        for (const auto &child : *array) {
            std::string child_path = path + "[" + std::to_string(json_array_size(list.get())) + "]";
            json_array_append_new(list.get(), convert(child, child_path, depth + 1, lines));
        }
        return list.release();
    }
    if (const auto *text = node.as_string())
        return json_stringn(text->get().data(), text->get().size());
    if (const auto *integer = node.as_integer())
        return json_integer(integer->get());
    if (const auto *flag = node.as_boolean())
        return json_boolean(flag->get());
    if (const auto *real = node.as_floating_point()) {
        if (!std::isfinite(real->get()))
            throw toml::parse_error("numbers must be finite", node.source());
        return json_real(real->get());
    }
    std::ostringstream date;
    node.visit([&date](const auto &value) { date << value; });
    return json_string(date.str().c_str());
}

} // namespace

void document_parse(document *doc, span text, error *err)
{
    try {
        const std::string_view source(text.data, text.size);
        check_dotted_keys(source);
        doc->root = convert(toml::parse(source), "", 0, doc->lines);
    } catch (const toml::parse_error &why) {
        err->is_placed = true;
        error_set(err, ERROR_INVALID, "%s:%u: not valid UTF-8 TOML: %.255s", doc->path,
                  why.source().begin.line, why.what());
    }
}
