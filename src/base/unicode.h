#pragma once

#include <memory>
#include <string>
#include <string_view>

// This header decodes text, and makes any bytes safe to show in a terminal or a page.
namespace paceline {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string valid_utf8(std::string_view text);

/// Text that is safe on one line of a terminal: valid UTF-8, with control characters written as escapes.
std::string printable(std::string_view text);

/// At most `characters` characters, ending in "..." when something was cut.
std::string shortened(std::string_view text, std::size_t characters);

std::size_t character_count(std::string_view utf8);

/// Whether a text starts with a byte order mark of UTF-16.
bool is_utf16(std::string_view start);

/// A Utf16Decoder turns UTF-16, which may arrive in arbitrary pieces, into UTF-8. Half a surrogate pair
/// becomes a byte that is not UTF-8, so that readers treat it like any other.
class Utf16Decoder {
 public:
  /// `mark` starts with the text's byte order mark.
  explicit Utf16Decoder(std::string_view mark);
  std::string decode(std::string_view piece);

 private:
  std::shared_ptr<void> converter_;
  /// The start of a character whose end has not arrived.
  std::string pending_;
};

/// A file that a person saved, as an editor shows it: UTF-16 converted, no byte order mark, lines ending in
/// LF.
std::string normalize_text(std::string_view bytes);

/// Text that HTML or XML shows as it is, between tags or in a quoted attribute. Bytes that are not UTF-8,
/// and the characters that XML forbids, become U+FFFD. Not for the inside of <script> or <style>.
std::string html_text(std::string_view text);

/// JSON that means the same inside a <script> element, and that nothing in it can close.
std::string json_for_script(std::string_view json);

}  // namespace paceline
