#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace paceline {

/// A Walk tells `Value::walk` what to do with the value that it has visited: go into it, go past it, or
/// remove it.
enum class Walk : std::uint8_t { kInto, kPast, kDrop };

/// A Value is a small JSON, YAML or TOML document. It keeps the parsers' heavy headers out of everything
/// else, and remembers line numbers for error messages. Read one through `Field`, which checks types.
class Value {
 public:
  enum class Kind : std::uint8_t { kNull, kBoolean, kInteger, kReal, kString, kList, kMap };
  using List = std::vector<Value>;
  struct Entry;
  using Map = std::vector<Entry>;

  Value();
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Value(std::nullptr_t);
  Value(bool boolean);
  Value(double real);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  Value(List items);
  template <std::integral Integer>
  Value(Integer integer) : Value() {
    kind_ = Kind::kInteger;
    integer_ = static_cast<std::int64_t>(integer);
  }
  template <typename T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}
  template <typename T>
  Value(const std::vector<T>& items) : Value(List(items.begin(), items.end())) {}

  /// The keys must differ, and keep their order.
  static Value map(Map entries);
  static Value map();
  static Value list();

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::kNull; }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_number() const { return kind_ == Kind::kInteger || kind_ == Kind::kReal; }
  bool is_list() const { return kind_ == Kind::kList; }
  bool is_map() const { return kind_ == Kind::kMap; }

  bool boolean() const { return integer_ != 0; }
  std::int64_t integer() const { return integer_; }
  double number() const { return kind_ == Kind::kReal ? real_ : static_cast<double>(integer_); }
  /// A scalar as its author spelt it: `1.10` and `off` stay so.
  std::string text() const;
  const List& items() const { return items_; }
  const Map& entries() const { return entries_; }

  const Value* find(std::string_view key) const;
  /// Null when there is no such key or item.
  const Value& operator[](std::string_view key) const;
  const Value& operator[](std::size_t index) const;

  /// Replaces the key's value, or adds the key at the end.
  Value& set(std::string_view key, Value value);
  void erase(std::string_view key);
  Value& push(Value item);
  /// Visits every value below this one, parents first, and lets `visit` change it. A list's items have no
  /// key.
  Value& walk(const std::function<Walk(const std::string& key, Value& value)>& visit);

  /// From 1; 0 when unknown.
  int line() const { return line_; }
  void set_line(int line) { line_ = line; }
  void set_spelling(std::string spelling) { text_ = std::move(spelling); }

  /// Ignores lines and spelling.
  bool operator==(const Value& other) const;

 private:
  Kind kind_ = Kind::kNull;
  int line_ = 0;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  List items_;
  Map entries_;
};

/// An Entry is one key of a map, with its value.
struct Value::Entry {
  std::string key;
  Value value;
  bool operator==(const Entry&) const = default;
};

/// These two give the items of a list, without checking their types.
std::vector<std::string> texts_of(const Value& list);
std::vector<int> integers_of(const Value& list);

/// Makes a map without the entries that are null, or an empty text, list or map.
Value without_empty(Value::Map entries);

inline Value null_if_empty(std::string_view text) { return text.empty() ? Value() : Value(text); }

/// Nulls says what a null does in a merge: nothing, or the same as any other value.
enum class Nulls : std::uint8_t { kSkip, kReplace };
/// `base` with the entries of `over`. Maps are merged key by key, and anything else is replaced.
Value merged(Value base, const Value& over, Nulls nulls = Nulls::kSkip);

/// The value as Python's repr() prints it.
std::string python_literal(const Value& value);
/// The value as Python's str() prints it, except that a number such as 1.10 keeps its author's spelling.
std::string python_text(const Value& value);

inline constexpr std::size_t kMaxNesting = 64;

/// RepeatedKeys says what a parser does with a key that one map has twice.
enum class RepeatedKeys { kRefuse, kKeepLast };

/// Builds a map for a parser, in linear time. `file` is for the error message.
Value map_from_parsed(Value::Map entries, RepeatedKeys repeated, const std::string& file);

}  // namespace paceline
