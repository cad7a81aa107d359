#include "base/value.h"

#include <algorithm>
#include <unordered_map>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline {
namespace {

const Value& null_value() {
  static const Value null;
  return null;
}

}  // namespace

Value::Value() = default;
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Value(std::nullptr_t) {}
Value::Value(bool boolean) : kind_(Kind::kBoolean), integer_(boolean ? 1 : 0) {}
Value::Value(double real) : kind_(Kind::kReal), real_(real) {}
Value::Value(std::string text) : kind_(Kind::kString), text_(std::move(text)) {}
Value::Value(std::string_view text) : Value(std::string(text)) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(List items) : kind_(Kind::kList), items_(std::move(items)) {}

Value Value::map(Map entries) {
  Value value;
  value.kind_ = Kind::kMap;
  value.entries_ = std::move(entries);
  return value;
}

Value Value::map() { return map({}); }
Value Value::list() { return List{}; }

std::string Value::text() const {
  if (!text_.empty()) return text_;
  if (kind_ == Kind::kBoolean) return boolean() ? "true" : "false";
  if (kind_ == Kind::kInteger) return std::to_string(integer_);
  return kind_ == Kind::kReal ? number_text(real_) : "";
}

const Value* Value::find(std::string_view key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  return entry == entries_.end() ? nullptr : &entry->value;
}

const Value& Value::operator[](std::string_view key) const {
  const Value* value = find(key);
  return value == nullptr ? null_value() : *value;
}

const Value& Value::operator[](std::size_t index) const {
  return index < items_.size() ? items_[index] : null_value();
}

Value& Value::set(std::string_view key, Value value) {
  kind_ = Kind::kMap;
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) {
    entries_.push_back({std::string(key), std::move(value)});
  } else {
    entry->value = std::move(value);
  }
  return *this;
}

void Value::erase(std::string_view key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
}

Value& Value::push(Value item) {
  kind_ = Kind::kList;
  items_.push_back(std::move(item));
  return *this;
}

Value& Value::walk(const std::function<Walk(const std::string& key, Value& value)>& visit) {
  const auto drops = [&](const std::string& key, Value& value) {
    const Walk next = visit(key, value);
    if (next == Walk::kInto) value.walk(visit);
    return next == Walk::kDrop;
  };
  for (Value& item : std::exchange(items_, {})) {
    if (!drops("", item)) items_.push_back(std::move(item));
  }
  for (Entry& entry : std::exchange(entries_, {})) {
    if (!drops(entry.key, entry.value)) entries_.push_back(std::move(entry));
  }
  return *this;
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) {
    const bool whole = kind_ == Kind::kInteger && other.kind_ == Kind::kInteger;
    return whole ? integer_ == other.integer_ : number() == other.number();
  }
  return kind_ == other.kind_ && integer_ == other.integer_ && (!is_string() || text_ == other.text_) &&
         items_ == other.items_ && entries_ == other.entries_;
}

std::vector<std::string> texts_of(const Value& list) { return mapped(list.items(), &Value::text); }

std::vector<int> integers_of(const Value& list) {
  return mapped(list.items(), [](const Value& item) { return static_cast<int>(item.integer()); });
}

Value without_empty(Value::Map entries) {
  std::erase_if(entries, [](const Value::Entry& entry) {
    const Value& value = entry.value;
    return value.items().empty() && value.entries().empty() && value.text().empty();
  });
  return Value::map(std::move(entries));
}

Value map_from_parsed(Value::Map entries, RepeatedKeys repeated, const std::string& file) {
  Value::Map unique;
  unique.reserve(entries.size());
  std::unordered_map<std::string, std::size_t> places;
  for (Value::Entry& entry : entries) {
    const auto [place, is_new] = places.emplace(entry.key, unique.size());
    if (is_new) {
      unique.push_back(std::move(entry));
      continue;
    }
    Value& earlier = unique[place->second].value;
    if (repeated == RepeatedKeys::kRefuse) {
      refuse_line(file, entry.value.line(),
                  printable(entry.key) + ": this key is already set on line " +
                      std::to_string(earlier.line()) + "; keep one");
    }
    earlier = std::move(entry.value);
  }
  return Value::map(std::move(unique));
}

Value merged(Value base, const Value& over, Nulls nulls) {
  Value::Map entries = base.entries();
  for (const auto& [key, value] : over.entries()) {
    if (value.is_null() && nulls == Nulls::kSkip) continue;
    entries.push_back({key, value.is_map() && base[key].is_map() ? merged(base[key], value, nulls) : value});
  }
  if (entries.empty()) return base;
  Value result = map_from_parsed(std::move(entries), RepeatedKeys::kKeepLast, "");
  result.set_line(over.is_map() ? over.line() : base.line());
  return result;
}

std::string python_literal(const Value& value) {
  if (value.is_null()) return "None";
  if (value.kind() == Value::Kind::kBoolean) return value.boolean() ? "True" : "False";
  if (value.kind() == Value::Kind::kReal) return real_text(value.number());
  if (value.is_number()) return value.text();
  if (value.is_string()) {
    const std::string text = value.text();
    const char quote =
        text.find('\'') != std::string::npos && text.find('"') == std::string::npos ? '"' : '\'';
    std::string literal(1, quote);
    for (const char c : text) {
      if (c == quote || c == '\\') literal += '\\';
      literal += c == '\n' ? "\\n" : c == '\r' ? "\\r" : c == '\t' ? "\\t" : std::string(1, c);
    }
    return literal + quote;
  }
  std::vector<std::string> parts = mapped(value.items(), python_literal);
  for (const auto& [key, item] : value.entries())
    parts.push_back(python_literal(key) + ": " + python_literal(item));
  return value.is_list() ? "[" + join(parts, ", ") + "]" : "{" + join(parts, ", ") + "}";
}

std::string python_text(const Value& value) {
  const std::string text = value.text();
  const bool is_spelt = value.kind() == Value::Kind::kReal && text != number_text(value.number());
  return value.is_string() || is_spelt ? text : python_literal(value);
}

}  // namespace paceline
