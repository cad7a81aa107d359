#include "base/unicode.h"

#include <iconv.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"

namespace paceline {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// Zero when `text` does not start with a well-formed character.
std::size_t first_character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < length || !std::ranges::all_of(text.substr(1, length - 1), is_continuation)) return 0;
  const auto second = static_cast<unsigned char>(text[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool no_character = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  return overlong || no_character ? 0 : length;
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = first_character_length(text);
    result += length == 0 ? kReplacementCharacter : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result;
  for (const char c : valid_utf8(text)) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      result += "\\n";
    } else if (c == '\t') {
      result += ' ';
    } else if (byte < 0x20 || byte == 0x7F) {
      result += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    } else {
      result += c;
    }
  }
  return result;
}

std::string shortened(std::string_view text, std::size_t characters) {
  constexpr std::string_view kEllipsis = "...";
  if (character_count(text) <= characters) return std::string(text);
  std::size_t end = 0;
  for (std::size_t kept = kEllipsis.size(); kept < characters; ++kept) {
    ++end;
    while (is_continuation(text[end])) ++end;
  }
  return std::string(text.substr(0, end)).append(kEllipsis);
}

std::size_t character_count(std::string_view utf8) {
  return utf8.size() - static_cast<std::size_t>(std::ranges::count_if(utf8, is_continuation));
}

bool is_utf16(std::string_view start) {
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
}

Utf16Decoder::Utf16Decoder(std::string_view mark) {
  iconv_t converter = iconv_open("UTF-8", mark.starts_with('\xFF') ? "UTF-16LE" : "UTF-16BE");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw RunError(with_errno("cannot decode UTF-16"));
  converter_.reset(converter, iconv_close);
}

std::string Utf16Decoder::decode(std::string_view piece) {
  char* input = pending_.append(piece).data();
  std::size_t left = pending_.size();
  std::string text(left / 2 * 3, '\0');
  char* output = text.data();
  std::size_t room = text.size();
  while (iconv(converter_.get(), &input, &left, &output, &room) != 0 && errno == EILSEQ) {
    *output++ = '\xFF';
    --room;
    input += 2;
    left -= 2;
  }
  pending_.erase(0, pending_.size() - left);
  text.resize(text.size() - room);
  return text;
}

std::string normalize_text(std::string_view bytes) {
  std::string converted;
  if (is_utf16(bytes)) bytes = converted = Utf16Decoder(bytes).decode(bytes);
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return replaced(replaced(bytes, "\r\n", "\n"), "\r", "\n");
}

std::string html_text(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string escaped;
  escaped.reserve(text.size());
  for (const char c : valid_utf8(text)) {
    if (const std::size_t special = kSpecial.find(c); special != std::string_view::npos) {
      escaped += kEntities[special];
    } else if (static_cast<unsigned char>(c) < 0x20 && c != '\t' && c != '\n' && c != '\r') {
      escaped += kReplacementCharacter;
    } else {
      escaped += c;
      // U+FFFE and U+FFFF are well-formed UTF-8, but not XML.
      if (escaped.ends_with("\xEF\xBF\xBE") || escaped.ends_with("\xEF\xBF\xBF")) escaped.back() = '\xBD';
    }
  }
  return escaped;
}

std::string json_for_script(std::string_view json) { return replaced(json, "<", "\\u003c"); }

}  // namespace paceline
