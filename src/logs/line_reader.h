#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "logs/log_report.h"

namespace paceline::logs {

/// The text between two line ends (LF or CR), without colours. It still has its prefixes.
struct Line {
  std::string_view text;
  /// From 1, counting LF alone as editors do.
  std::int64_t number = 0;
  /// No line end follows, so the last word may be incomplete.
  bool cut = false;
};

/// A literal that a reader asks to be called for: seven characters or more, in any case.
struct CueText {
  std::string text;
  /// The reader's own number for it.
  std::size_t tag = 0;
};

/// A place in a line where such a literal starts.
struct Cue {
  std::size_t tag = 0;
  std::size_t position = 0;
};

/// One concern of the pass over a job's logs: a format, the failure signatures, the watches. One scan finds
/// the cues of all, so a reader costs nothing on lines that are not its own.
class LineReader {
 public:
  LineReader() = default;
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  virtual ~LineReader() = default;

  virtual std::vector<CueText> cues() const = 0;
  virtual void read(const Line& line, std::span<const Cue> cues) = 0;
  virtual void end_file() {}
  virtual void finish(LogReport& report) = 0;

  /// While this holds, as inside a table, `read` also gets lines with no cue.
  bool wants_every_line() const { return wants_every_line_; }

 protected:
  bool wants_every_line_ = false;
};

}  // namespace paceline::logs
