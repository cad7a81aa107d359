#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/timeline.h"

namespace paceline::trace::kineto {

struct Argument {
  std::string_view key;
  ArgumentType type = ArgumentType::kText;
  /// A string, or the JSON of a list or object.
  std::string_view text;
  /// The bits of any other type.
  std::int64_t bits = 0;
};

/// One object of `traceEvents`. Its texts last until the next is parsed.
struct Event {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  /// As written, since they may be numbers or strings.
  std::string_view process;
  std::string_view thread;
  std::optional<Nanoseconds> time;
  std::optional<Nanoseconds> duration;
  std::vector<Argument> arguments;

  std::optional<std::int64_t> integer(std::string_view key) const;
  /// Empty when there is none.
  std::string_view text(std::string_view key) const;
};

class EventParser {
 public:
  EventParser();
  ~EventParser();

  /// Null for bad JSON. `json` must be followed by kPadding readable bytes.
  const Event* parse(std::string_view json);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// From microseconds, without the rounding of a double. Nothing outside [0, kLatestTime].
std::optional<Nanoseconds> parse_microseconds(std::string_view text);

}  // namespace paceline::trace::kineto
