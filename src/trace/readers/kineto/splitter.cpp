#include "trace/readers/kineto/splitter.h"

#include <vector>

#include "base/text.h"
#include "base/units.h"

namespace paceline::trace::kineto {
namespace {

constexpr std::size_t kChunk = std::size_t{256} * 1024;
constexpr std::size_t kNoPiece = std::string::npos;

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

SplitResult split_trace(ByteSource& source, const Receiver& receiver) {
  return Splitter(receiver).run(source);
}

}  // namespace paceline::trace::kineto
