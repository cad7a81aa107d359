#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/errors.h"
#include "base/field.h"
#include "base/lists.h"

// These functions read and write the shapes that many keys of a job or an experiment share.
namespace paceline {

/// These three give an empty list when `map` lacks the key.
inline std::vector<Field> items_at(const Field& map, std::string_view key) {
  return map.find(key) ? map.at(key).items() : std::vector<Field>{};
}
inline std::vector<Field> entries_at(const Field& map, std::string_view key) {
  return map.find(key) ? map.at(key).entries() : std::vector<Field>{};
}
inline std::vector<std::string> texts_at(const Field& map, std::string_view key) {
  return map.find(key) ? map.at(key).texts() : std::vector<std::string>{};
}

/// Returns a list's items, or else the field as the only item.
inline std::vector<Field> one_or_more(const Field& field) {
  return field.value().is_list() ? field.items() : std::vector{field};
}

/// Returns `parse(input)`, and puts the field's place before the message of any InputError.
template <typename Input, typename Parse>
auto parse_at(const Field& field, const Input& input, Parse parse) {
  try {
    return parse(input);
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

/// Returns a list with the `to_value` of each item.
template <typename Items>
Value list_value(const Items& items) {
  return mapped(items, [](const auto& item) { return to_value(item); });
}

template <typename Map>
Value map_value(const Map& map) {
  return Value::map(mapped(map, [](const auto& each) { return Value::Entry{each.first, each.second}; }));
}

}  // namespace paceline
