/* A shim for simdjson, which makes jansson's values of rows that are too bulky for its own lexer.
 */
#include <jansson.h>
#include <simdjson.h>

extern "C" {
#include "base/json.h"
}

namespace
{

namespace dom = simdjson::dom;

json_t *tree_of(dom::element element, int depth);

json_t *discard(json_t *value)
{
    json_decref(value);
    return nullptr;
}

json_t *tree_of_list(dom::array items, int depth)
{
    json_t *list = json_array();
    for (dom::element item : items)
        if (json_array_append_new(list, tree_of(item, depth)) != 0)
            return discard(list);
    return list;
}

json_t *tree_of_object(dom::object members, int depth)
{
    json_t *object = json_object();
    for (auto [key, value] : members)
        if (key.find('\0') != std::string_view::npos ||
            json_object_setn_new_nocheck(object, key.data(), key.size(), tree_of(value, depth)) !=
                0)
            return discard(object);
    return object;
}

json_t *tree_of(dom::element element, int depth)
{
    switch (element.type()) {
    case dom::element_type::ARRAY:
        return depth < JSON_MAX_DEPTH ? tree_of_list(dom::array(element), depth + 1) : nullptr;
    case dom::element_type::OBJECT:
        return depth < JSON_MAX_DEPTH ? tree_of_object(dom::object(element), depth + 1) : nullptr;
    case dom::element_type::STRING:
        return json_stringn_nocheck(std::string_view(element).data(),
                                    std::string_view(element).size());
    case dom::element_type::INT64:
        return json_integer(int64_t(element));
    case dom::element_type::DOUBLE:
        return json_real(double(element));
    case dom::element_type::BOOL:
        return json_boolean(bool(element));
    case dom::element_type::NULL_VALUE:
        return json_null();
    default: /* An integer that jansson cannot hold. */
        return nullptr;
    }
}

} // namespace

json_t *json_parse_quickly(span text)
{
    dom::parser parser;
    dom::element root;
    return parser.parse(text.data, text.size).get(root) ? nullptr : tree_of(root, 0);
}
