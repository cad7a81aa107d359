#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <string>
#include <type_traits>
#include <vector>

// This header makes one list from another.
namespace paceline {

/// Lists what `change`, a function or a member, gives for each item.
template <typename Items, typename Change>
auto mapped(Items&& items, const Change& change) {
  std::vector<std::decay_t<decltype(std::invoke(change, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (auto&& item : items) results.push_back(std::invoke(change, item));
  return results;
}

/// Lists the items that pass the test, in order.
template <typename Item, typename Test>
std::vector<Item> those(const std::vector<Item>& items, Test test) {
  std::vector<Item> passed;
  std::ranges::copy_if(items, std::back_inserter(passed), test);
  return passed;
}

/// Adds the items of another list at the end.
template <typename Item, typename Items = std::vector<Item>>
void extend(std::vector<Item>& list, const Items& more) {
  list.insert(list.end(), more.begin(), more.end());
}

/// Lists the keys of a std::map.
template <typename Map>
std::vector<std::string> names_in(const Map& map) {
  return mapped(map, &Map::value_type::first);
}

}  // namespace paceline
