// toml++ would write keys in alphabetical order, and the order of a command's arguments matters.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/documents/toml.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

std::string string_text(std::string_view text) {
  std::string result = "\"";
  for (const char c : valid_utf8(text)) {
    if (c == '"' || c == '\\') result += '\\';
    const bool is_control = std::iscntrl(static_cast<unsigned char>(c)) != 0;
    result += c == '\n' ? "\\n" : is_control ? fmt::format("\\u{:04x}", int{c}) : std::string(1, c);
  }
  return result + "\"";
}

std::string key_text(const std::string& key) {
  const auto is_bare = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  return !key.empty() && std::ranges::all_of(key, is_bare) ? key : string_text(key);
}

std::string inline_text(const Value& value) {
  if (value.is_string()) return string_text(value.text());
  if (value.kind() == Value::Kind::kReal) return real_text(value.number());
  if (!value.is_list() && !value.is_map()) return value.text();
  std::vector<std::string> parts;
  for (const Value& item : value.items()) parts.push_back(inline_text(item));
  for (const auto& [key, item] : value.entries()) {
    if (!item.is_null()) parts.push_back(key_text(key) + " = " + inline_text(item));
  }
  return value.is_list() ? "[" + join(parts, ", ") + "]" : "{" + join(parts, ", ") + "}";
}

bool is_list_of_tables(const Value& value) {
  return !value.items().empty() && std::ranges::all_of(value.items(), &Value::is_map);
}

void write_table(const Value& map, const std::string& prefix, std::string& text) {
  for (const auto& [key, value] : map.entries()) {
    if (!value.is_null() && !value.is_map() && !is_list_of_tables(value))
      text += key_text(key) + " = " + inline_text(value) + "\n";
  }
  for (const auto& [key, value] : map.entries()) {
    const std::string path = prefix + key_text(key);
    if (value.is_map()) {
      text += "\n[" + path + "]\n";
      write_table(value, path + ".", text);
    } else if (is_list_of_tables(value)) {
      for (const Value& item : value.items()) {
        text += "\n[[" + path + "]]\n";
        write_table(item, path + ".", text);
      }
    }
  }
}

}  // namespace

std::string real_text(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string to_toml(const Value& map) {
  std::string text;
  write_table(map, "", text);
  return text;
}

}  // namespace paceline
