// Some of the library's assertions fire on malformed files, for which it also has a proper error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include "base/documents/toml.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

/// The library limits nested brackets, but recurses without a limit over a key such as a.a.a.a.
void refuse_endless_keys(std::string_view text, const std::string& file) {
  constexpr std::size_t kMostDots = 2000;
  int line = 1;
  std::size_t dots = 0;
  char quote = 0;
  for (const char c : text) {
    if (c == '"' || c == '\'') quote = quote == 0 ? c : quote == c ? '\0' : quote;
    if (c == '\n') ++line, quote = 0;
    if (c == '\n' || (c == ',' && quote == 0)) dots = 0;
    if (c == '.' && ++dots > kMostDots) refuse_line(file, line, "a key is nested too deeply");
  }
}

Value convert(const toml::node& node, const std::string& file, std::size_t depth);

Value convert_table(const toml::table& table, const std::string& file, std::size_t depth) {
  std::vector<std::pair<const toml::key*, const toml::node*>> members;
  for (const auto& [key, child] : table) members.emplace_back(&key, &child);
  std::ranges::sort(members, {}, [](const auto& member) {
    const toml::source_position& start = member.first->source().begin;
    return std::pair(start.line, start.column);
  });
  return Value::map(mapped(members, [&](const auto& member) {
    return Value::Entry{std::string(member.first->str()), convert(*member.second, file, depth + 1)};
  }));
}

Value convert(const toml::node& node, const std::string& file, std::size_t depth) {
  const auto line = static_cast<int>(node.source().begin.line);
  if (depth > kMaxNesting)
    refuse_line(file, line, "nested deeper than the limit of " + std::to_string(kMaxNesting));
  Value value;
  if (const auto* table = node.as_table()) {
    value = convert_table(*table, file, depth);
  } else if (const auto* array = node.as_array()) {
    value = Value::list();
    for (const toml::node& item : *array) value.push(convert(item, file, depth + 1));
  } else if (const auto* text = node.as_string()) {
    if (text->get().find('\0') != std::string::npos)
      refuse_line(file, line, "a string cannot hold a NUL character");
    value = text->get();
  } else if (const auto* integer = node.as_integer()) {
    value = integer->get();
  } else if (const auto* real = node.as_floating_point()) {
    value = real->get();
    value.set_spelling(real_text(real->get()));
  } else if (const auto* boolean = node.as_boolean()) {
    value = boolean->get();
  } else {
    std::ostringstream moment;
    if (const auto* date = node.as_date()) moment << date->get();
    if (const auto* time = node.as_time()) moment << time->get();
    if (const auto* both = node.as_date_time()) moment << both->get();
    value = moment.str();
  }
  value.set_line(line);
  return value;
}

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
  std::vector<std::string> parts = mapped(value.items(), inline_text);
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

Value parse_toml(std::string_view text, const std::string& file) {
  refuse_endless_keys(text, file);
  try {
    Value root = convert(toml::parse(text), file, 0);
    root.set_line(0);
    return root;
  } catch (const toml::parse_error& error) {
    refuse_line(file, error.source().begin.line, "not valid TOML: " + printable(error.description()));
  }
}

Value read_toml(const fs::path& path) {
  return parse_toml(normalize_text(read_file(path, kMaxTomlBytes)), path);
}

// toml++ would write keys in alphabetical order, and the order of a command's arguments matters.
std::string to_toml(const Value& map) {
  std::string text;
  write_table(map, "", text);
  return text;
}

}  // namespace paceline
