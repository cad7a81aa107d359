#include "logs/scan/prefixes.h"

#include <algorithm>
#include <limits>

#include "logs/scan/numbers.h"

namespace paceline::logs {
namespace {

constexpr std::size_t kLongestPrefix = 160;
constexpr auto kNowhere = std::string_view::npos;

/// In `shape`, '0' stands for any digit.
bool has_shape(std::string_view text, std::string_view shape) {
  const auto fits = [](char wanted, char c) { return wanted == '0' ? is_digit(c) : c == wanted; };
  return text.size() >= shape.size() && std::equal(shape.begin(), shape.end(), text.begin(), fits);
}

std::optional<int> small_number(std::string_view word) {
  const std::optional<std::int64_t> number = whole_number(word);
  if (!number || *number > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(*number);
}

void keep_first(std::optional<int>& known, std::optional<int> found) {
  if (!known) known = found;
}

/// `[rank47]:`, `[rank-7/8]`, `[default7]:`, `[1,0]<stdout>:`, and any other brackets.
bool take_brackets(std::string_view& text, Origin& origin) {
  const std::size_t close = text.starts_with('[') ? text.substr(0, kLongestPrefix).find(']') : kNowhere;
  if (close == kNowhere) return false;
  std::string_view inside = text.substr(1, close - 1);
  text.remove_prefix(close + 1);
  if (skip(text, "<stdout>") || skip(text, "<stderr>")) {
    keep_first(origin.rank, small_number(inside.substr(inside.rfind(',') + 1)));
  } else if (skip(inside, "rank")) {
    inside.remove_prefix(std::min(inside.size(), inside.find_first_not_of("-:= ")));
    // torchrun's prefix can be named "rank" too but counts within a node, and PyTorch's own comes after it.
    if (const std::optional<int> rank = small_number(inside.substr(0, inside.find('/')))) origin.rank = rank;
  } else if (skip(inside, "default")) {
    keep_first(origin.local_rank, small_number(inside));
  }
  return true;
}

/// Ray, SkyPilot and vLLM: `(pretraining, pid=4112)`.
bool take_process_label(std::string_view& text) {
  const std::size_t close = text.starts_with('(') ? text.substr(0, kLongestPrefix).find(')') : kNowhere;
  if (close == kNowhere || text.substr(0, close).find("pid=") == kNowhere) return false;
  text.remove_prefix(close + 1);
  return true;
}

bool take_time(std::string_view& text) {
  const bool date = has_shape(text, "0000-00-00") || has_shape(text, "00:00:00");
  if (date) text.remove_prefix(std::min(text.size(), text.find_first_not_of("0123456789-:.,+TZ")));
  return date || skip(text, "stdout F") || skip(text, "stderr F") || skip(text, "stdout P") ||
         skip(text, "stderr P");
}

/// srun's `55:`, pdsh's `node7:` and Compose's `worker-1 |`.
bool take_label(std::string_view& text, Origin& origin) {
  const auto in_name = [](char c) { return is_digit(c) || is_letter(c) || c == '-' || c == '.' || c == '_'; };
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, in_name));
  if (name.empty()) return false;
  std::string_view rest = text.substr(name.size());
  if (skip(rest, ":")) {
    if (!rest.empty() && !is_blank(rest.front())) return false;
  } else if (rest = without_leading_blanks(rest); !skip(rest, "| ")) {
    return false;
  }

  const bool numbered =
      std::ranges::any_of(name, is_digit) && !name.ends_with("Error") && !name.ends_with("Exception");
  if (const std::optional<int> task = small_number(name)) {
    keep_first(origin.task, task);
  } else if (numbered || name == "localhost") {
    if (origin.host.empty()) origin.host = name;
  } else if (std::ranges::any_of(name, [](char c) { return c >= 'A' && c <= 'Z'; })) {
    // A word of the message. A lower-case one may be a host, but is not called one.
    return false;
  }
  text = rest;
  return true;
}

/// Python's logging: `- root - INFO - `.
bool take_logger_fields(std::string_view& text) {
  if (!text.starts_with("- ")) return false;
  const std::size_t level = text.substr(0, kLongestPrefix).find(" INFO - ");
  if (level != kNowhere) text.remove_prefix(level + std::string_view(" INFO - ").size());
  return level != kNowhere;
}

std::int64_t digits_of(std::string_view text) {
  std::int64_t number = 0;
  for (const char c : text) {
    if (is_digit(c)) number = number * 10 + (c - '0');
  }
  return number;
}

}  // namespace

PrefixedLine split_prefixes(std::string_view line) {
  PrefixedLine split;
  do {
    line = without_leading_blanks(line);
  } while (skip(line, ":") || skip(line, "\xEF\xBB\xBF") || take_brackets(line, split.origin) ||
           take_process_label(line) || take_time(line) || take_logger_fields(line) ||
           take_label(line, split.origin));
  split.message = line;
  return split;
}

std::optional<PrintedTime> find_time(std::string_view line) {
  using Style = PrintedTime::Style;
  line = line.substr(0, 2 * kLongestPrefix);
  for (; !line.empty(); line.remove_prefix(1)) {
    if (has_shape(line, "0000-00-00T00:00:00") || has_shape(line, "0000-00-00 00:00:00")) {
      constexpr std::size_t kLength = 19;
      const std::size_t zone = line.find_first_not_of("0123456789.", kLength);
      const bool utc = zone != kNowhere && line[zone] == 'Z';
      return PrintedTime{utc ? Style::kIsoUtc : Style::kIso, digits_of(line.substr(0, kLength))};
    }
    for (const std::string_view shape :
         {"E000 00:00:00", "E0000 00:00:00", "W000 00:00:00", "W0000 00:00:00"}) {
      if (has_shape(line, shape)) return PrintedTime{Style::kGlog, digits_of(line.substr(0, shape.size()))};
    }
  }
  return std::nullopt;
}

}  // namespace paceline::logs
