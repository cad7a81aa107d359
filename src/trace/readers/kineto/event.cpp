#include "trace/readers/kineto/event.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "base/unicode.h"
#include "trace/readers/kineto/splitter.h"

namespace paceline::trace::kineto {
namespace {

namespace json = simdjson::ondemand;
static_assert(kPadding >= simdjson::SIMDJSON_PADDING);

std::string_view scalar_text(json::value value) {
  return value.type() == json::json_type::string ? value.get_string().value() : trim(value.raw_json_token());
}

std::optional<Argument> read_argument(std::string_view key, json::value value) {
  switch (value.type()) {
    case json::json_type::array:
      return Argument{.key = key, .text = trim(value.get_array().value().raw_json().value())};
    case json::json_type::object:
      return Argument{.key = key, .text = trim(value.get_object().value().raw_json().value())};
    case json::json_type::string:
      return Argument{.key = key, .text = value.get_string().value()};
    default:
      break;
  }
  // Kineto also writes inf and nan, which are not JSON, so scalars are judged here.
  const std::string_view token = trim(value.raw_json_token());
  if (const auto integer = parse_integer(token)) return Argument{key, ArgumentType::kInteger, {}, *integer};
  if (token == "null") return std::nullopt;
  if (token == "true" || token == "false") return Argument{key, ArgumentType::kBoolean, {}, token == "true"};
  const auto real = token.find_first_of(".eE") != std::string_view::npos ? parse_number(token) : std::nullopt;
  if (real) return Argument{key, ArgumentType::kReal, {}, std::bit_cast<std::int64_t>(*real)};
  return Argument{.key = key, .text = token};
}

/// `value.type()` refuses a token that JSON does not have.
void read_arguments(json::object object, std::vector<Argument>& arguments) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    if (field.value().type().error() != simdjson::SUCCESS) continue;
    if (const auto argument = read_argument(key, field.value())) arguments.push_back(*argument);
  }
}

void read_event(json::object object, Event& event) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    json::value value = field.value();
    if (key == "ph") {
      event.phase = scalar_text(value);
    } else if (key == "cat") {
      event.category = scalar_text(value);
    } else if (key == "name") {
      event.name = scalar_text(value);
    } else if (key == "pid") {
      event.process = scalar_text(value);
    } else if (key == "tid") {
      event.thread = scalar_text(value);
    } else if (key == "ts") {
      event.time = parse_microseconds(scalar_text(value));
    } else if (key == "dur") {
      event.duration = parse_microseconds(scalar_text(value));
    } else if (key == "args" && value.type() == json::json_type::object) {
      read_arguments(value.get_object(), event.arguments);
    }
  }
}

}  // namespace

std::optional<std::int64_t> Event::integer(std::string_view key) const {
  const auto found = std::ranges::find(arguments, key, &Argument::key);
  if (found == arguments.end() || found->type != ArgumentType::kInteger) return std::nullopt;
  return found->bits;
}

std::string_view Event::text(std::string_view key) const {
  const auto found = std::ranges::find(arguments, key, &Argument::key);
  return found == arguments.end() ? std::string_view() : found->text;
}

struct EventParser::State {
  json::parser parser;
  Event event;
  std::string mended;
};

EventParser::EventParser() : state_(std::make_unique<State>()) {}
EventParser::~EventParser() = default;

const Event* EventParser::parse(std::string_view text) {
  auto& [parser, event, mended] = *state_;
  if (!simdjson::validate_utf8(text.data(), text.size())) {
    mended = valid_utf8(text);
    mended.append(kPadding, ' ');
    text = std::string_view(mended).substr(0, mended.size() - kPadding);
  }
  event.arguments.clear();
  event = {.arguments = std::move(event.arguments)};
  try {
    json::document document = parser.iterate(text.data(), text.size(), text.size() + kPadding);
    read_event(document.get_object(), event);
    return &event;
  } catch (const simdjson::simdjson_error&) {
    return nullptr;
  }
}

std::optional<Nanoseconds> parse_microseconds(std::string_view text) {
  constexpr std::int64_t kLatest = kLatestTime / kMicrosecond - 1;
  if (text.find_first_not_of("0123456789.") != std::string_view::npos) {
    const auto number = parse_number(text);
    if (!number || std::isnan(*number) || *number < 0 || *number > static_cast<double>(kLatest))
      return std::nullopt;
    return std::llround(*number * kMicrosecond);
  }
  const std::size_t point = std::min(text.find('.'), text.size());
  const auto whole = parse_integer(text.substr(0, point));
  if (!whole || *whole > kLatest || text.find('.', point + 1) != std::string_view::npos) return std::nullopt;
  Nanoseconds time = *whole;
  for (std::size_t at = point + 1; at <= point + 3; ++at)
    time = time * 10 + (at < text.size() ? text[at] - '0' : 0);
  return time;
}

}  // namespace paceline::trace::kineto
