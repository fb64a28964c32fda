/* A shim for toml++. */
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

/* Dotted keys nest without limit in toml++, so the depth is checked here too. */
constexpr int max_depth = 48;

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
        throw toml::parse_error("tables are nested too deeply", node.source());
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
        doc->root = convert(toml::parse(std::string_view(text.data, text.size)), "", 0, doc->lines);
    } catch (const toml::parse_error &why) {
        err->is_placed = true;
        error_set(err, ERROR_INVALID, "%s:%u: not valid UTF-8 TOML: %.255s", doc->path,
                  why.source().begin.line, why.what());
    }
}
