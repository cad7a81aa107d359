#include "base/json.h"

#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/lists.h"
#include "base/unicode.h"

namespace paceline {
namespace {

using Json = nlohmann::ordered_json;

/// Counts lines as the parser consumes them, since its events carry no position.
struct LineCountingIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char* at;
  int* line;

  reference operator*() const { return *at; }
  LineCountingIterator& operator++() {
    if (*at++ == '\n') ++*line;
    return *this;
  }
  bool operator==(const LineCountingIterator& other) const { return at == other.at; }
};

/// A Builder makes a Value, with its line numbers, from the parser's events.
class Builder : public Json::json_sax_t {
 public:
  Builder(std::string file, RepeatedKeys repeated) : file_(std::move(file)), repeated_(repeated) {}

  Value parse(std::string_view text) {
    Json::sax_parse(LineCountingIterator{text.begin(), &line_}, LineCountingIterator{text.end(), &line_},
                    this);
    return std::move(root_);
  }

  bool null() override { return add(nullptr, line_); }
  bool boolean(bool value) override { return add(value, line_); }
  bool number_integer(std::int64_t value) override { return add(value, line_); }
  bool number_unsigned(std::uint64_t value) override {
    const bool fits = value <= std::numeric_limits<std::int64_t>::max();
    Value number = fits ? Value(value) : Value(static_cast<double>(value));
    if (!fits) number.set_spelling(std::to_string(value));
    return add(std::move(number), line_);
  }
  bool number_float(double value, const std::string& spelling) override {
    Value number(value);
    number.set_spelling(spelling);
    return add(std::move(number), line_);
  }
  bool string(std::string& value) override { return add(std::move(value), line_); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    open_.back().entries.push_back({std::move(name), Value()});
    open_.back().key_line = line_;
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();
    const auto detail = message.find("syntax error");
    fail("not valid JSON: " + shortened(printable(message.substr(detail == message.npos ? 0 : detail)), 200));
  }

 private:
  struct Open {
    bool is_map;
    int line;
    int key_line = 0;
    Value::Map entries;
    Value::List items;
  };

  [[noreturn]] void fail(const std::string& message) const { refuse_line(file_, line_, message); }

  bool open(bool is_map) {
    if (open_.size() == kMaxNesting) fail("nested deeper than the limit of " + std::to_string(kMaxNesting));
    open_.push_back({.is_map = is_map, .line = line_});
    return true;
  }

  bool close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    return add(
        done.is_map ? map_from_parsed(std::move(done.entries), repeated_, file_) : std::move(done.items),
        done.line);
  }

  bool add(Value value, int line) {
    const bool in_map = !open_.empty() && open_.back().is_map;
    value.set_line(in_map ? open_.back().key_line : line);
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (in_map) {
      open_.back().entries.back().value = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  std::string file_;
  RepeatedKeys repeated_;
  int line_ = 1;
  std::vector<Open> open_;
  Value root_;
};

Json converted(const Value& value) {
  if (value.is_null()) return nullptr;
  if (value.is_string()) return value.text();
  if (value.kind() == Value::Kind::kBoolean) return value.boolean();
  if (value.kind() == Value::Kind::kInteger) return value.integer();
  if (value.kind() == Value::Kind::kReal) return value.number();
  if (value.is_list()) return mapped(value.items(), converted);
  Json::object_t map;
  map.reserve(value.entries().size());
  for (const auto& [key, item] : value.entries()) map.emplace_back(key, converted(item));
  return map;
}

std::string dumped(const Value& value, int indent) {
  return converted(value).dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Value parse_json(std::string_view text, const std::string& file, RepeatedKeys repeated) {
  return Builder(file, repeated).parse(text);
}

std::string to_json(const Value& value) { return dumped(value, -1); }
std::string to_pretty_json(const Value& value) { return dumped(value, 2) + "\n"; }

void write_json(const fs::path& path, const Value& document) {
  make_directories(fs::absolute(path).parent_path());
  write_file_atomically(path, to_pretty_json(document));
}

}  // namespace paceline
