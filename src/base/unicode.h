#pragma once

#include <string>
#include <string_view>

namespace paceline {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string valid_utf8(std::string_view text);

/// Text that is safe on one line of a terminal: valid UTF-8, with control characters written as escapes.
std::string printable(std::string_view text);

/// At most `characters` characters, ending in "..." when something was cut.
std::string shortened(std::string_view text, std::size_t characters);

std::size_t character_count(std::string_view utf8);

/// A file's bytes as an editor would show them: UTF-16 converted, no byte order mark, lines ending in LF.
std::string normalize_text(std::string_view bytes);

/// Text that HTML or XML shows as it is, between tags or in a quoted attribute. Bytes that are not UTF-8,
/// and the characters that XML forbids, become U+FFFD. Not for the inside of <script> or <style>.
std::string html_text(std::string_view text);

/// JSON that means the same inside a <script> element, and that nothing in it can close.
std::string json_for_script(std::string_view json);

}  // namespace paceline
