#include "doors/cloudai/files/schema.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/documents/yaml.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline::cloudai {
namespace {

constexpr std::size_t kMostKeys = 4096;

std::int64_t read_integer(const Field& field) {
  constexpr double kLargestExact = 9e15;
  const Value& value = field.value();
  if (const auto whole = value.is_string() ? parse_integer(trim(value.text())) : std::nullopt) return *whole;
  const bool is_whole = value.kind() == Value::Kind::kReal && std::abs(value.number()) < kLargestExact &&
                        value.number() == std::floor(value.number());
  return is_whole ? static_cast<std::int64_t>(value.number()) : field.integer();
}

bool read_boolean(const Field& field) {
  const std::string text = lowercase(field.text());
  if (is_among(text, "true 1 yes on")) return true;
  return !is_among(text, "false 0 no off") && field.boolean();
}

Value converted(const Field& field, const Key& key) {
  switch (key.type) {
    case Key::Type::kString:
      if (!key.choices.empty()) field.choice(key.choices);
      return key.is_one_line ? read_line(field) : field.string();
    case Key::Type::kInteger:
      return key.range ? read_count(field, key.range->first, key.range->second) : read_integer(field);
    case Key::Type::kNumber:
      return field.number();
    case Key::Type::kBoolean:
      return read_boolean(field);
    case Key::Type::kScalar:
      field.text();
      break;
    case Key::Type::kStrings:
      for (const Field& item : field.items()) converted(item, {.is_one_line = key.is_one_line});
      break;
    case Key::Type::kTable:
      field.entries();
      return key.keys.empty() ? field.value() : read_table(field, key.keys);
    case Key::Type::kTables:
      return mapped(field.items(), [&](const Field& item) {
        return converted(item, {.type = Key::Type::kTable, .keys = key.keys});
      });
    case Key::Type::kAny:
      break;
  }
  return field.value();
}

Value read_key(const Field& field, const Key& key, bool allows_sweeps) {
  if (!allows_sweeps || !field.value().is_list() || key.type > Key::Type::kScalar)
    return converted(field, key);
  return mapped(field.items(), [&](const Field& item) { return converted(item, key); });
}

}  // namespace

const std::vector<Key>& keys_of(const std::string& table) {
  static const auto tables = [] {
    const Value data = parse_yaml(
#include "data/cloudai_keys.yaml.inc"
        , "cloudai_keys.yaml");
    std::map<std::string, std::vector<Key>> read;
    for (const Field& each : Field(data, "cloudai_keys.yaml").entries())
      read[each.key()] = workloads::read_parameters(each);
    return read;
  }();
  return tables.at(table);
}

const Key& key_of(const std::string& table, const std::string& name) {
  return *std::ranges::find(keys_of(table), name, &Key::name);
}

Value read_table(const Field& table, const std::vector<Key>& keys, TableRules rules) {
  if (table.entries().size() > kMostKeys)
    table.fail("more keys than the limit of " + std::to_string(kMostKeys));
  if (!rules.allows_unknown_keys) table.allow_only(mapped(keys, &Key::name));
  Value result = Value::map();
  for (const Key& key : keys) {
    const auto field = key.required ? table.at(key.name) : table.find(key.name);
    Value value = field ? read_key(*field, key, rules.allows_sweeps) : key.fallback;
    if (field) value.set_line(field->value().line());
    if (!value.is_null()) result.set(key.name, std::move(value));
  }
  for (const auto& [name, value] : table.value().entries()) {
    if (result.find(name) == nullptr) result.set(name, value);
  }
  result.set_line(table.value().line());
  return result;
}

int read_count(const Field& field, int least, int most) {
  const std::int64_t count = read_integer(field);
  if (count < least || count > most)
    field.fail("expected " + std::to_string(least) + " to " + std::to_string(most) + ", found " +
               field.text());
  return static_cast<int>(count);
}

std::string read_line(const Field& field) {
  std::string text = field.string();
  if (text.find_first_of("\r\n") != std::string::npos) field.fail("expected one line of text");
  return text;
}

std::map<std::string, Value> by_path(const std::string& prefix, const Value& table) {
  std::map<std::string, Value> values;
  for (const auto& [key, value] : table.entries()) {
    values[prefix + key] = value;
    values.merge(by_path(prefix + key + ".", value));
  }
  return values;
}

}  // namespace paceline::cloudai
