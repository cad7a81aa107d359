#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <ranges>
#include <type_traits>
#include <vector>

// This header maps and filters a range into a vector, which C++20's ranges cannot do in one call.
namespace paceline::trace {

/// What `projection`, a function or a member, gives for each item, in order.
template <typename Range, typename Projection>
auto list_of(Range&& items, Projection projection) {
  std::vector<std::decay_t<std::invoke_result_t<Projection&, std::ranges::range_reference_t<Range>>>> list;
  list.reserve(std::size(items));
  for (auto&& item : items) list.push_back(std::invoke(projection, item));
  return list;
}

/// The items that pass the test, in order.
template <typename Item, typename Test>
std::vector<Item> those(const std::vector<Item>& items, Test test) {
  std::vector<Item> passed;
  std::ranges::copy_if(items, std::back_inserter(passed), test);
  return passed;
}

}  // namespace paceline::trace
