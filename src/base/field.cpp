#include "base/field.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline {
namespace {

std::string described(const Value& value) {
  if (value.is_null()) return "nothing";
  if (value.is_list()) return "a list";
  if (value.is_map()) return "a map";
  const std::string text = shortened(printable(value.text()), 60);
  return value.is_string() ? "\"" + text + "\"" : text;
}

}  // namespace

std::string Field::place() const {
  std::string place = file_;
  if (value_->line() > 0) place += ":" + std::to_string(value_->line());
  if (!path_.empty()) place += ": " + shortened(printable(path_), 200);
  return place;
}

void Field::fail(const std::string& message) const { throw InputError(place() + ": " + message); }

void Field::expect(bool holds, const std::string& wanted) const {
  if (holds) return;
  const bool is_quoted_number =
      value_->is_string() && wanted.find("number") != std::string::npos && parse_integer(value_->text());
  fail("expected " + wanted + ", found " + described(*value_) +
       (is_quoted_number ? "; leave out the quotes" : ""));
}

std::string Field::text() const {
  expect(!value_->is_null() && !value_->is_list() && !value_->is_map(), "text");
  return value_->text();
}

std::string Field::string() const {
  std::string spelling = text();
  if (!value_->is_string()) fail("expected a string; put " + spelling + " in quotes");
  return spelling;
}

std::vector<std::string> Field::texts() const { return mapped(items(), &Field::text); }

std::size_t Field::choice(const std::vector<std::string>& choices) const {
  const std::string chosen = text();
  const auto found = std::ranges::find(choices, chosen);
  if (found == choices.end()) {
    fail(described(*value_) + " is not one of " + join(choices, ", ") + did_you_mean(chosen, choices));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

bool Field::boolean() const {
  expect(value_->kind() == Value::Kind::kBoolean, "true or false");
  return value_->boolean();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  expect(value_->kind() == Value::Kind::kInteger, "a whole number");
  const std::int64_t number = value_->integer();
  if (number < least) expect(false, "at least " + std::to_string(least));
  if (number > most) expect(false, "at most " + std::to_string(most));
  return number;
}

int Field::small_integer(int least, int most) const { return static_cast<int>(integer(least, most)); }

double Field::number() const {
  const auto number = value_->is_number() ? value_->number() : parse_number(value_->text());
  expect(number && std::isfinite(*number), "a number");
  return *number;
}

double Field::positive_number() const {
  expect(number() > 0, "a number above 0");
  return number();
}

double Field::duration() const {
  const auto seconds = parse_duration(value_->text());
  expect(seconds && *seconds > 0, "a time above zero, such as 90s, 30m or 1h30m");
  return *seconds;
}

Field Field::child(const Value& value, std::string path, std::string key) const {
  Field field(value, file_);
  field.path_ = std::move(path);
  field.key_ = std::move(key);
  return field;
}

Field Field::entry(const Value& value, std::string_view key) const {
  return child(value, (path_.empty() ? "" : path_ + ".").append(key), std::string(key));
}

std::vector<Field> Field::items() const {
  expect(value_->is_list(), "a list");
  std::vector<Field> fields;
  for (const Value& item : value_->items()) {
    fields.push_back(child(item, path_ + "[" + std::to_string(fields.size()) + "]", ""));
  }
  return fields;
}

std::vector<Field> Field::entries() const {
  expect(value_->is_map(), "a map of keys and values");
  return mapped(value_->entries(), [&](const Value::Entry& each) { return entry(each.value, each.key); });
}

std::optional<Field> Field::find(std::string_view key) const {
  expect(value_->is_map(), "a map of keys and values");
  const Value& value = (*value_)[key];
  if (value.is_null()) return std::nullopt;
  return entry(value, key);
}

Field Field::at(std::string_view key) const {
  auto field = find(key);
  if (!field) fail("the key \"" + std::string(key) + "\" is required");
  return *std::move(field);
}

void Field::allow_only(const std::vector<std::string>& keys) const {
  for (const Field& field : entries()) {
    if (std::ranges::find(keys, field.key()) != keys.end()) continue;
    const std::string suggestion = did_you_mean(field.key(), keys);
    field.fail("unknown key" + (suggestion.empty() ? "; the keys here are " + join(keys, ", ") : suggestion));
  }
}

void Field::check_format(int newest) const {
  const Field format = at("format");
  if (format.integer(1) > newest) {
    format.fail("written by a newer Paceline (this one reads up to format " + std::to_string(newest) + ")");
  }
}

}  // namespace paceline
