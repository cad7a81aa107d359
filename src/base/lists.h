#pragma once

#include <functional>
#include <iterator>
#include <string>
#include <type_traits>
#include <vector>

// This header makes one list from another.
namespace paceline {

/// Lists what `change`, a function or a member, gives for each item.
template <typename Items, typename Change>
auto mapped(const Items& items, const Change& change) {
  std::vector<std::decay_t<decltype(std::invoke(change, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(change, item));
  return results;
}

/// Lists the keys of a std::map.
template <typename Map>
std::vector<std::string> names_in(const Map& map) {
  return mapped(map, &Map::value_type::first);
}

}  // namespace paceline
