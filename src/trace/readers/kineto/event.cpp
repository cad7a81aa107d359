#include "trace/readers/kineto/event.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::trace::kineto {
namespace {

namespace json = simdjson::ondemand;
/// The longest event, or other member of the document, that is read.
constexpr std::size_t kLongestPiece = 64 * kMebibyte;
/// The parser may read this many bytes after each piece.
constexpr std::size_t kPadding = simdjson::SIMDJSON_PADDING;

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

/// Avoids the rounding of a double. Nothing outside [0, kLatestTime].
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

constexpr std::size_t kChunk = std::size_t{256} * 1024;
constexpr std::size_t kNoPiece = std::string::npos;

/// Splitter finds where each event of a streamed trace begins and ends, by its brackets alone.
class Splitter {
 public:
  explicit Splitter(const Receiver& receiver) : receiver_(receiver) {}

  SplitResult run(ByteSource& source) {
    while (true) {
      const std::size_t kept = keep_open_piece();
      if (kept > kLongestPiece) {
        result_.stopped = "it has an event or member longer than " + format_bytes(kLongestPiece);
        return result_;
      }
      buffer_.resize(kept + kChunk + kPadding);
      filled_ = kept + source.read(&buffer_[kept], kChunk);
      if (filled_ == kept) break;
      for (std::size_t at = kept; at < filled_; ++at) step(at);
    }
    result_.stopped = source.damage();
    if (result_.stopped.empty() && !closed_) result_.stopped = "it is cut short";
    return result_;
  }

 private:
  std::size_t keep_open_piece() {
    if (piece_ == kNoPiece) return 0;
    buffer_.erase(0, piece_);
    return filled_ - std::exchange(piece_, 0);
  }

  std::string_view piece_before(std::size_t end) const {
    return std::string_view(buffer_).substr(piece_, end - piece_);
  }

  void step(std::size_t at) {
    const char letter = buffer_[at];
    if (in_string_) {
      // No string spans lines, so a stray quote spoils only its own line.
      in_string_ = letter != '\n' && (escaped_ || letter != '"');
      escaped_ = in_string_ && !escaped_ && letter == '\\';
      return;
    }
    if (letter <= ' ') return;
    if (letter == '"') {
      in_string_ = !open_.empty();
    } else if (letter == '{' || letter == '[') {
      open(letter, at);
    } else if (letter == '}' || letter == ']') {
      close(letter, at);
    } else if (letter == ',' && in_document()) {
      end_member(at);
      piece_ = at + 1;
    }
    previous_ = letter;
  }

  bool in_document() const { return !in_events_ && open_.size() == 1; }
  bool between_events() const { return in_events_ && open_.size() == events_depth_; }

  void open(char bracket, std::size_t at) {
    // An object where a key belongs is the next event, after one that lost a bracket or had one too many.
    const bool key_expected = !open_.empty() && open_.back() == '{' && (previous_ == ',' || previous_ == '}');
    if (bracket == '{' && events_depth_ > 0 && key_expected) {
      ++result_.broken_events;
      open_.resize(events_depth_, '[');
      in_events_ = true;
    }
    if (between_events()) {
      if (bracket != '{') return;
      piece_ = at;
    } else if (bracket == '[' && (open_.empty() || (in_document() && names_events(at)))) {
      in_events_ = true;
      events_depth_ = open_.size() + 1;
      piece_ = kNoPiece;
    } else if (open_.empty()) {
      piece_ = at + 1;
    }
    open_.push_back(bracket);
    closed_ = false;
  }

  void close(char bracket, std::size_t at) {
    if (open_.empty() || (between_events() && bracket == '}')) return;
    if (between_events())
      in_events_ = false;
    else if (in_document())
      end_member(at);
    open_.pop_back();
    closed_ = open_.empty();
    if (!between_events()) return;
    receiver_.event(piece_before(at + 1));
    piece_ = kNoPiece;
  }

  bool names_events(std::size_t at) const {
    return piece_ != kNoPiece && previous_ == ':' && trim(piece_before(at)).starts_with("\"traceEvents\"");
  }

  void end_member(std::size_t at) {
    if (piece_ != kNoPiece) receiver_.member(trim(piece_before(at)));
    piece_ = kNoPiece;
  }

  const Receiver& receiver_;
  SplitResult result_;
  std::string buffer_;
  std::size_t filled_ = 0;
  /// Where in the buffer the unfinished event or member begins.
  std::size_t piece_ = kNoPiece;
  std::vector<char> open_;
  /// How many brackets are open between events; 0 until the list of events has begun.
  std::size_t events_depth_ = 0;
  char previous_ = 0;
  bool in_events_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
  bool closed_ = false;
};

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

SplitResult split_trace(ByteSource& source, const Receiver& receiver) {
  return Splitter(receiver).run(source);
}

SplitResult read_events(ByteSource& source, const std::function<void(const Event&)>& take,
                        const std::function<void(std::string_view)>& take_member) {
  json::parser parser;
  Event event;
  std::string mended;
  std::int64_t unparsed = 0;
  const auto parse = [&](std::string_view text) {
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
      take(event);
    } catch (const simdjson::simdjson_error&) {
      ++unparsed;
    }
  };
  SplitResult result = split_trace(source, {parse, take_member});
  result.broken_events += unparsed;
  return result;
}

}  // namespace paceline::trace::kineto
