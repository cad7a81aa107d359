#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "trace/export/flows.h"
#include "trace/export/output.h"
#include "trace/table.h"

namespace paceline::trace::exporting {

/// A row of the viewer, on which spans must nest.
struct Lane {
  /// The rank, or for a host a number past the last rank.
  int process = 0;
  /// Unique within the process.
  std::int64_t thread = 0;
  /// Unique within the file, and from 1.
  std::uint64_t serial = 0;
};

/// One file format. Spans come lane by lane in the order of time, each `begin` with its `end` unless the span
/// is open or an instant.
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

}  // namespace paceline::trace::exporting
