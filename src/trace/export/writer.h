#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/files.h"
#include "trace/table.h"

// This header is what the exporter and its two file formats share.
namespace paceline::trace::exporting {

/// Output is a file that is written piece by piece under another name, and takes its own only when it is
/// finished.
class Output {
 public:
  explicit Output(fs::path path);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  /// Append the next piece here. Earlier pieces may be written out at each call.
  std::string& buffer() {
    if (buffer_.size() >= kFlushBytes) flush();
    return buffer_;
  }

  /// Returns the file's size.
  std::uint64_t finish();

 private:
  static constexpr std::size_t kFlushBytes = std::size_t{256} * 1024;

  void flush();

  fs::path path_;
  /// Empty once it is renamed, and for a pipe or device, which is written directly.
  fs::path draft_;
  Descriptor file_;
  std::string buffer_;
  std::uint64_t written_ = 0;
};

/// Lane is a row of the viewer, on which spans must nest.
struct Lane {
  /// The rank, or for a host a number past the last rank.
  int process = 0;
  /// Unique within the process.
  std::int64_t thread = 0;
  /// Unique within the file, and from 1.
  std::uint64_t serial = 0;

  auto operator<=>(const Lane&) const = default;
};

/// FlowStep is one span's place on an arrow that runs through the ranks in the order in which they began.
struct FlowStep {
  enum class Place : std::uint8_t { kFirst, kBetween, kLast };

  /// From 1; 0 for a span that is on no flow.
  std::uint32_t flow = 0;
  Place place = Place::kFirst;
};

/// Writer writes one file format. Spans come lane by lane in the order of time, each `begin` with its `end`
/// unless the span is open or an instant.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual void add_process(int process, const std::string& name) = 0;
  virtual void add_lane(const Lane& lane, const std::string& name) = 0;
  /// `values` has one for each key of the span's type.
  virtual void begin(const Lane& lane, const Span& span, const std::int64_t* values, FlowStep step) = 0;
  virtual void end(const Lane& lane, const Span& span) = 0;
  /// The lane is the counter's own, and has not been added.
  virtual void add_counter(const Lane& lane, const Counter& counter) = 0;
  virtual void finish() = 0;
};

std::unique_ptr<Writer> perfetto_writer(EventTable& table, Output& output);
std::unique_ptr<Writer> chrome_json_writer(const EventTable& table, Output& output);

/// Adds to each rank, as spans and counters, what the table holds in other forms: its operations where it has
/// no timeline, its running totals of bytes, its sampled stacks and how it ended.
void add_views(EventTable& table);

}  // namespace paceline::trace::exporting
