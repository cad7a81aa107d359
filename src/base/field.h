#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace paceline {

/// A Field is a place in a document. Each accessor checks the type, and throws an InputError of the form
/// "FILE:LINE: cells[2].name: what is wrong". The document must outlive the field.
class Field {
 public:
  Field(const Value& root, std::string file) : value_(&root), file_(std::move(file)) {}
  Field(Value&&, std::string) = delete;

  const Value& value() const { return *value_; }
  const std::string& file() const { return file_; }
  /// The key under which the parent map holds this field.
  const std::string& key() const { return key_; }
  /// "FILE:LINE: PATH"
  std::string place() const;
  [[noreturn]] void fail(const std::string& message) const;

  /// Any scalar, as it was spelt.
  std::string text() const;
  /// Only a real string: an unquoted `1` is refused.
  std::string string() const;
  std::vector<std::string> texts() const;
  /// One of `choices`, whose index is returned.
  std::size_t choice(const std::vector<std::string>& choices) const;
  bool boolean() const;
  std::int64_t integer(std::int64_t least = std::numeric_limits<std::int64_t>::min(),
                       std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  int small_integer(int least = 0, int most = std::numeric_limits<int>::max()) const;
  /// Finite. Also accepts `1e-4`, which YAML 1.1 calls a string.
  double number() const;
  double positive_number() const;
  /// In seconds, above zero.
  double duration() const;

  std::vector<Field> items() const;
  std::vector<Field> entries() const;
  /// Nothing when the key is absent or null.
  std::optional<Field> find(std::string_view key) const;
  Field at(std::string_view key) const;
  /// Refuses any other key, and suggests the closest.
  void allow_only(const std::vector<std::string>& keys) const;
  /// Refuses a stored document whose `format` is newer than `newest`.
  void check_format(int newest) const;

 private:
  Field child(const Value& value, std::string path, std::string key) const;
  Field entry(const Value& value, std::string_view key) const;
  void expect(bool holds, const std::string& wanted) const;

  const Value* value_;
  std::string file_;
  std::string path_;
  std::string key_;
};

/// EnumNames spells the values of an enum. The names are listed in the enum's order.
template <typename Enum>
class EnumNames {
 public:
  EnumNames(std::initializer_list<std::string> names) : names_(names) {}

  const std::vector<std::string>& all() const { return names_; }
  const std::string& operator[](Enum value) const { return names_.at(static_cast<std::size_t>(value)); }
  /// Refuses any other name, as `Field::choice` does.
  Enum read(const Field& field) const { return static_cast<Enum>(field.choice(names_)); }
  std::optional<Enum> find(std::string_view name) const {
    for (std::size_t index = 0; index < names_.size(); ++index) {
      if (names_[index] == name) return static_cast<Enum>(index);
    }
    return std::nullopt;
  }

 private:
  std::vector<std::string> names_;
};

}  // namespace paceline
