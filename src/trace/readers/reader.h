#pragma once

#include <string_view>
#include <vector>

#include "base/files.h"
#include "trace/table.h"

// Each format has a folder with a `reader.h`, which declares two functions for the list in load.cpp:
//
//     bool is_FORMAT_file(const Candidate& file);
//     void read_FORMAT(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);
//
// FORMAT is native, flight_recorder, npkit, kineto or telemetry. The second gets every file that the first
// accepted, sorted by path. It reads what it can and calls `table.warn` for the rest, and throws InputError
// only when nothing can be read. Telemetry is read last, on top of whichever other format was found.
namespace paceline::trace {

struct Candidate {
  const fs::path& path;
  /// Up to the first 4 KiB, after undoing gzip.
  std::string_view head;
};

struct ReadOptions {
  /// False when only a diagnosis is wanted: a reader then leaves out the spans, counters and stacks that
  /// neither it nor the GPU time shares need.
  bool timeline = true;
  /// Show the tracer's own frames in sampled stacks.
  bool internal_frames = false;
  /// The user's `npkit_event.h`, or empty.
  fs::path npkit_header;
};

}  // namespace paceline::trace
