#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "trace/table.h"

// This header lists the readers, each of which turns one kind of trace into the event table. A new one is a
// source file that defines a `Reader`, and a declaration and a row below.
namespace paceline::trace {

/// A Candidate is a file that may be a trace.
struct Candidate {
  const fs::path& path;
  /// Up to the first 4 KiB, decompressed, and without UTF-8's byte order mark.
  std::string_view head;
};

/// ReadOptions says how much of a trace is wanted, and how to name its events.
struct ReadOptions {
  /// False when only a diagnosis is wanted: a reader then leaves out the spans, counters and stacks that
  /// neither it nor the GPU time shares need.
  bool timeline = true;
  /// Show the tracer's own frames in sampled stacks.
  bool internal_frames = false;
  /// The user's `npkit_event.h`, or empty.
  fs::path npkit_header;
};

/// A Reader recognises and reads one kind of trace, and declares what that kind can show.
struct Reader {
  SourceTraits source;
  bool (*recognises)(const Candidate& file);
  /// Gets every file that `recognises` accepted, sorted by path. It reads what it can, calls `table.warn`
  /// for the rest, and throws InputError only when nothing can be read.
  void (*read)(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);
  /// If set, it adds to a table that an earlier reader has filled, and returns the files that it left aside.
  std::vector<fs::path> (*supplement)(std::vector<fs::path> files, EventTable& table) = nullptr;
};

extern const Reader kNativeReader;
extern const Reader kFlightRecorderReader;
extern const Reader kKinetoReader;
extern const Reader kNpkitReader;
extern const Reader kLookReader;
extern const Reader kPySpyReader;
extern const Reader kRasReader;

/// Of several kinds of trace in one folder the first is read, so those that say most about a fault come
/// first.
inline constexpr std::array kReaders = {&kNativeReader, &kFlightRecorderReader, &kKinetoReader, &kNpkitReader,
                                        &kLookReader,   &kPySpyReader,          &kRasReader};

/// Telemetry is no trace by itself, and is read on top of one. Each GPU's samples go to its host's counters,
/// and each process's to its rank's. The samplers' warnings become the table's.
bool is_telemetry_file(const Candidate& file);
void read_telemetry(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

/// The rank that a trace's name gives after `word`. A trace is one process's own file, so for want of a plain
/// rank a local rank or the end of a longer word, as in dumprank3, counts too. A node's rank never does.
std::optional<int> rank_of_trace(const fs::path& file, std::string_view word = "rank");

/// Gives `read` the whole text of each file, in the order of the numbers in their names. What cannot be read
/// becomes a warning, and the result is then false.
bool read_each(std::vector<fs::path> files, EventTable& table,
               const std::function<void(const fs::path&, std::string_view)>& read);

/// Makes the table's ranks from its looks, for when there is no other source.
void add_ranks_of_looks(EventTable& table);

/// Programs on Linux write all traces, so the readers decode no text. This skips the byte order mark that an
/// editor may have put before UTF-8, and throws InputError, with the remedy, for UTF-16.
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace paceline::trace
