#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// This header splits, joins, parses and quotes plain text.
namespace paceline {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);
/// `text` with each `old`, which must not be empty, replaced.
std::string replaced(std::string_view text, std::string_view old, std::string_view with);
/// Whether `word` is one of `words`, which have spaces between them.
bool is_among(std::string_view word, std::string_view words);
bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts);

/// Keeps empty pieces. The pieces point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The items of some lists with commas, trimmed, and without the empty ones.
std::vector<std::string> comma_items(const std::vector<std::string>& values);
/// The rest of the first line that starts with `label`, trimmed.
std::string_view labelled_value(std::string_view text, std::string_view label);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The whole text must be the number.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// The shortest text that reads back as the same number.
std::string number_text(double number);
/// The same for a real number as Python and TOML write one: 1.0, 0.0001, 1e-05, inf.
std::string real_text(double number);

/// "1 trial", "2 trials"
std::string count_of(std::int64_t count, std::string_view noun);

/// "a, b, c, d and 3 more"
std::string some_names(std::vector<std::string> names, std::string_view separator = ", ");
/// "0-3, 7", from numbers in any order.
std::string range_list(std::vector<int> numbers);

/// ` (did you mean "x"?)` for the closest of `known`, or nothing when none is close.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& known);

/// One word for a POSIX shell. All shell text is quoted here.
std::string shell_quote(std::string_view word);
std::string shell_command(const std::vector<std::string>& words);

}  // namespace paceline
