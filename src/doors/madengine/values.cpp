#include "doors/madengine/values.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::madengine {
namespace {

/// A LiteralParser reads one Python literal from the start of a text.
class LiteralParser {
 public:
  LiteralParser(std::string_view text, const std::string& place) : rest_(text), place_(place) {}

  Value whole() {
    Value result = value(0);
    if (!trim(rest_).empty()) fail("the end");
    return result;
  }

 private:
  [[noreturn]] void fail(const std::string& wanted) const {
    throw InputError(place_ + ": neither JSON nor a Python literal: expected " + wanted +
                     (rest_.empty() ? " at the end" : " before " + shortened(printable(rest_), 12)));
  }

  char next() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool take(char c) {
    if (next() != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  template <typename Read>
  void items_until(char close, Read read) {
    while (!take(close)) {
      read();
      if (!take(',') && next() != close) fail(std::string("a comma or ") + close);
    }
  }

  Value value(std::size_t depth) {
    if (depth > kMaxNesting) fail("less nesting");
    if (take('{')) {
      Value::Map entries;
      items_until('}', [&] {
        std::string key = python_text(value(depth + 1));
        if (!take(':')) fail("a colon");
        entries.push_back({std::move(key), value(depth + 1)});
      });
      return map_from_parsed(std::move(entries), RepeatedKeys::kKeepLast, place_);
    }
    const char first = next();
    if (first == '\'' || first == '"') return string();
    if (!take('[') && !take('(')) return word();
    Value list = Value::list();
    items_until(first == '[' ? ']' : ')', [&] { list.push(value(depth + 1)); });
    return list;
  }

  /// Strings that follow each other are one.
  Value string() {
    std::string text;
    for (char quote = next(); quote == '\'' || quote == '"'; quote = next()) {
      rest_.remove_prefix(1);
      while (!rest_.starts_with(quote)) {
        if (rest_.empty()) fail("a closing quote");
        text += rest_[0] == '\\' && rest_.size() > 1 ? escaped() : std::string(cut(1));
      }
      rest_.remove_prefix(1);
    }
    return text;
  }

  std::string_view cut(std::size_t count) {
    const std::string_view piece = rest_.substr(0, count);
    rest_.remove_prefix(piece.size());
    return piece;
  }

  std::string escaped() {
    const std::string pair(cut(2));
    if (pair[1] == '\'') return "'";
    if (pair[1] == '\n') return "";
    const std::string in_json = pair[1] == 'x'   ? "\\u00" + std::string(cut(2))
                                : pair[1] == 'u' ? pair + std::string(cut(4))
                                                 : pair;
    const bool is_escape = std::string_view("\\\"bfnrtux").find(pair[1]) != std::string_view::npos;
    return is_escape ? parse_json('"' + in_json + '"', place_).text() : in_json;
  }

  Value word() {
    const std::string_view text = rest_.substr(0, rest_.find_first_of(",:]}) \t\r\n"));
    Value result;
    if (is_among(text, "True true False false")) {
      result = is_among(text, "True true");
    } else if (const auto integer = parse_integer(text)) {
      result = *integer;
    } else if (const auto real = parse_number(text); real && std::isfinite(*real)) {
      result = *real;
    } else if (!is_among(text, "None null")) {
      fail("a value (text needs quotes)");
    }
    rest_.remove_prefix(text.size());
    return result;
  }

  std::string_view rest_;
  const std::string& place_;
};

}  // namespace

const Value& built_in(std::string_view file) {
  static const Value::Map texts = {
#include "data/madengine.inc"
  };
  static const Value documents = Value::map(mapped(texts, [](const Value::Entry& each) {
    return Value::Entry{each.key, parse_yaml(each.value.text(), each.key)};
  }));
  return documents[file];
}

Value parse_python_literal(std::string_view text, const std::string& place) {
  return LiteralParser(text, place).whole();
}

Value read_json_file(const fs::path& path) {
  return parse_json(normalize_text(read_file(path, kMaxDocumentBytes)), path, RepeatedKeys::kKeepLast);
}

std::vector<std::string> listed(const Value& value) {
  return value.is_list() ? texts_of(value) : comma_items({value.text()});
}

std::optional<int> whole_number(const Value& value) {
  const auto number = parse_number(trim(value.text()));
  if (!number || *number != std::floor(*number) || std::abs(*number) > 2e9) return std::nullopt;
  return static_cast<int>(*number);
}

bool is_on(const Value& value, bool usual) {
  if (value.is_null()) return usual;
  const std::string text = lowercase(trim(value.text()));
  return !text.empty() && !is_among(text, "false 0 no off");
}

Value first_of(const std::vector<Value>& values) {
  const auto found =
      std::ranges::find_if(values, [](const Value& each) { return !each.is_null() && each != ""; });
  return found == values.end() ? Value() : *found;
}

bool is_secret(const std::string& name) {
  return name.find("MAD_SECRETS") != std::string::npos || is_secret_name(name);
}

bool is_secret(const std::string& name, const std::string& value) {
  const bool is_number = value.find_first_not_of("0123456789") == std::string::npos;
  return is_secret(name) &&
         (!is_number ||
          is_secret(replaced(replaced(replaced(name, "TOKEN", "N"), "Token", "N"), "token", "n")));
}

bool must_not_be_stored(const std::string& name, const std::string& value) {
  const bool is_count = is_secret(name) && !is_secret(name, value);
  return name.find("MAD_SECRETS") != std::string::npos || (holds_secret(name, value) && !is_count);
}

}  // namespace paceline::madengine
