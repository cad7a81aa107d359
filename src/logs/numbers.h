#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// Numbers and words as logs print them.
namespace paceline::logs {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

inline std::string_view without_leading_blanks(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  return text;
}

/// Takes blanks and a number from the start of `text`: `12`, `-1.0E+03`, `1,255.4`, `nan` or `inf`. A comma
/// between digits that does not group thousands, or a second point, makes it no number.
std::optional<double> take_number(std::string_view& text);

/// The whole word must be a finite number.
std::optional<double> finite_number(std::string_view word);
/// The whole word must be digits.
std::optional<std::int64_t> whole_number(std::string_view word);

/// What follows `key: `, `key=`, `key : ` or `"key": `, where `key` is not the end of a longer name.
std::optional<std::string_view> text_after(std::string_view text, std::string_view key);
std::optional<double> number_after(std::string_view text, std::string_view key);

/// Replaces `words` with the pieces of `text` between blanks.
void split_words(std::string_view text, std::vector<std::string_view>& words);

/// `text` less whatever at its end may be the start of a longer number.
std::string_view without_open_number(std::string_view text);

}  // namespace paceline::logs
