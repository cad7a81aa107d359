#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

// This header reads numbers and words as logs print them.
namespace paceline::logs {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

inline std::string_view without_leading_blanks(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  return text;
}

/// Removes `start` from the front of `text`, and says whether it was there.
inline bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

/// `take_number` for hot loops: returns where the number at `at` ends, or null.
const char* scan_number(const char* at, const char* end, double& number);

/// Takes blanks and a number from the start of `text`: `12`, `-1.0E+03`, `1,255.4`, `nan` or `inf`. A comma
/// between digits that does not group thousands, or a second point, makes it no number.
inline std::optional<double> take_number(std::string_view& text) {
  double number = 0;
  const char* const end = scan_number(text.data(), text.data() + text.size(), number);
  if (end == nullptr) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return number;
}

/// The whole word must be a finite number.
std::optional<double> finite_number(std::string_view word);
/// The whole word must be digits.
inline std::optional<std::int64_t> whole_number(std::string_view word) {
  if (word.empty() || word.size() > std::numeric_limits<std::int64_t>::digits10) return std::nullopt;
  std::int64_t number = 0;
  for (const char c : word) {
    if (!is_digit(c)) return std::nullopt;
    number = number * 10 + (c - '0');
  }
  return number;
}

/// A step's or rank's number, which NeMo prints as `49.0`. Nothing when it is negative, NaN or too large.
template <typename Integer>
std::optional<Integer> as_index(std::optional<double> number) {
  const bool fits = number >= 0 && *number < static_cast<double>(std::numeric_limits<Integer>::max());
  return fits ? std::optional(static_cast<Integer>(*number)) : std::nullopt;
}

/// What follows `key: `, `key=`, `key : ` or `"key": `, where `key` is not the end of a longer name.
std::optional<std::string_view> text_after(std::string_view text, std::string_view key);
std::optional<double> number_after(std::string_view text, std::string_view key);

/// Replaces `words` with the pieces of `text` between blanks.
void split_words(std::string_view text, std::vector<std::string_view>& words);

/// `text` less whatever at its end may be the start of a longer number.
std::string_view without_open_number(std::string_view text);

}  // namespace paceline::logs
