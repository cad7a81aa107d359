#include "base/host_ranges.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

constexpr std::size_t kLongestName = 255;

[[noreturn]] void refuse(std::string_view text, const std::string& why) {
  throw InputError("\"" + printable(shortened(text, 60)) + "\" " + why);
}

void check_count(std::string_view text, std::size_t count) {
  if (count > kMaxHosts) refuse(text, "has more hosts than the limit of " + std::to_string(kMaxHosts));
}

bool is_index(std::string_view text) {
  return !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string padded(int number, std::size_t width) {
  const std::string digits = std::to_string(number);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

/// From what stands between two brackets.
std::vector<std::string> expand_numbers(std::string_view ranges) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(ranges, ',')) {
    const auto ends = split(range, '-');
    const std::string_view first = trim(ends.front());
    const std::string_view last = trim(ends.back());
    if (ends.size() > 2 || !is_index(first) || !is_index(last)) refuse(range, "is not a range such as 01-08");
    const int from = std::stoi(std::string(first));
    const int to = std::stoi(std::string(last));
    if (from > to) refuse(range, "counts downwards");
    check_count(ranges, numbers.size() + to - from + 1);
    for (int number = from; number <= to; ++number) numbers.push_back(padded(number, first.size()));
  }
  return numbers;
}

/// Takes one pattern off the front of `rest`.
std::vector<std::string> take_pattern(std::string_view& rest) {
  const std::string_view whole = rest;
  std::vector<std::string> names = {""};
  for (;;) {
    const std::size_t mark = std::min(rest.find_first_of("[], \t\r\n"), rest.size());
    if (names.back().size() + mark > kLongestName) refuse(whole, "is too long for a host's name");
    for (std::string& name : names) name += rest.substr(0, mark);
    rest.remove_prefix(mark);
    if (rest.starts_with(']')) refuse(whole, "has a ] with no [");
    if (!rest.starts_with('[')) return names;
    const std::size_t close = rest.find(']');
    if (close == std::string_view::npos) refuse(whole, "has a [ with no ]; in YAML, put it in quotes");
    const std::vector<std::string> numbers = expand_numbers(rest.substr(1, close - 1));
    check_count(whole, names.size() * numbers.size());
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
}

}  // namespace

std::vector<std::string> expand_hosts(std::string_view list) {
  std::vector<std::string> hosts;
  for (std::string_view rest = list; !rest.empty(); rest.remove_prefix(rest.empty() ? 0 : 1)) {
    for (std::string& name : take_pattern(rest)) {
      if (!name.empty()) hosts.push_back(std::move(name));
    }
    check_count(list, hosts.size());
  }
  return hosts;
}

std::string compress_hosts(const std::vector<std::string>& hosts) {
  // Shorter numbers come first, so that 9 is next to 10, and 09 is too.
  std::map<std::string, std::set<std::pair<std::size_t, std::string>>> numbers_by_stem;
  std::set<std::string> patterns;
  for (const std::string& host : hosts) {
    const std::string digits = host.substr(host.find_last_not_of("0123456789") + 1);
    if (is_index(digits)) {
      numbers_by_stem[host.substr(0, host.size() - digits.size())].emplace(digits.size(), digits);
    } else {
      patterns.insert(host);
    }
  }
  for (const auto& [stem, numbers] : numbers_by_stem) {
    std::vector<std::string> ranges;
    std::string first;
    std::string expected;
    for (const auto& [width, digits] : numbers) {
      if (digits == expected) {
        ranges.back() = join({first, digits}, "-");
      } else {
        first = ranges.emplace_back(digits);
      }
      expected = padded(std::stoi(digits) + 1, first.size());
    }
    patterns.insert(numbers.size() == 1 ? stem + first : stem + "[" + join(ranges, ",") + "]");
  }
  return join({patterns.begin(), patterns.end()}, ",");
}

}  // namespace paceline
