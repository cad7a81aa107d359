#include "report/compare/matching.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::report {
namespace {

std::string names_text(const Side& side) {
  std::vector<std::string> names;
  names.reserve(side.cases.size());
  for (const CaseSample& each : side.cases) names.push_back(each.name);
  return names.empty() ? "no trials" : printable(some_names(names));
}

/// A sweep that numbers its points numbers them anew when its lists change. Null where several are alike.
std::map<std::string, const CaseSample*> numbered_points(const Side& side) {
  std::map<std::string, const CaseSample*> points;
  for (const CaseSample& each : side.cases) {
    const std::string stem = each.name.substr(0, each.name.find_last_not_of("0123456789") + 1);
    if (stem == each.name || params_text(each).empty()) continue;
    const auto [entry, is_new] = points.emplace(stem + "\n" + params_text(each), &each);
    if (!is_new) entry->second = nullptr;
  }
  return points;
}

}  // namespace

std::vector<CasePair> pair_cases(const Side& before, const Side& after) {
  std::map<const CaseSample*, const CaseSample*> partners;
  std::map<std::string, const CaseSample*> unpaired;
  for (const CaseSample& each : after.cases) unpaired[after.is_logs ? before.baseline : each.name] = &each;
  const auto points = numbered_points(after);
  for (const auto& [key, point] : numbered_points(before)) {
    const auto found = points.find(key);
    if (point == nullptr || found == points.end() || found->second == nullptr) continue;
    partners[point] = found->second;
    unpaired.erase(found->second->name);
  }
  std::vector<CasePair> pairs;
  std::set<const CaseSample*> taken;
  for (const CaseSample& each : before.cases) {
    const CaseSample* partner = partners[&each];
    const auto named = unpaired.find(before.is_logs ? after.baseline : each.name);
    if (partner == nullptr && named != unpaired.end()) partner = named->second;
    if (partner != nullptr) taken.insert(partner);
    pairs.emplace_back(&each, partner);
  }
  if (taken.empty()) {
    throw InputError(fmt::format("the two have no case in common: A has {}, and B has {}", names_text(before),
                                 names_text(after)));
  }
  for (const CaseSample& each : after.cases) {
    if (!taken.contains(&each)) pairs.emplace_back(nullptr, &each);
  }
  return pairs;
}

std::string params_text(const CaseSample& sample) {
  constexpr std::string_view kPrefix = "params.";
  std::vector<std::string> parts;
  for (const auto& [name, value] : sample.settings) {
    if (name.starts_with(kPrefix)) parts.push_back(name.substr(kPrefix.size()) + "=" + value);
  }
  return join(parts, ", ");
}

bool differs_by_sizes(const std::string& metric, const CaseSample& a, const CaseSample& b) {
  if (a.sizes.empty() || b.sizes.empty() || !may_depend_on_sizes(metric)) return false;
  const std::set<std::int64_t>& first = *a.sizes.begin();
  const auto differs = [&](const std::set<std::int64_t>& sizes) {
    // Small messages give the least latency and the most messages, and large ones the most bandwidth.
    if (metric == "min_latency_us" || metric == "peak_messages_per_s")
      return *sizes.begin() != *first.begin();
    if (metric.find("peak_") != std::string::npos) return *sizes.rbegin() != *first.rbegin();
    return sizes != first;
  };
  return std::ranges::any_of(a.sizes, differs) || std::ranges::any_of(b.sizes, differs);
}

std::string sizes_text(const CaseSample& sample) {
  std::vector<std::string> ranges;
  ranges.reserve(sample.sizes.size());
  for (const auto& sizes : sample.sizes) {
    ranges.push_back(fmt::format("{} from {} to {} bytes", count_of(std::ssize(sizes), "size"),
                                 *sizes.begin(), *sizes.rbegin()));
  }
  return some_names(ranges, " or ");
}

}  // namespace paceline::report
