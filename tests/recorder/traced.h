#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/places.h"
#include "support/programs.h"
#include "trace/table.h"

namespace paceline::testing {

using Words = std::vector<std::string>;

/// One of the programs in tests/recorder/programs, as built.
std::string traced_program(const std::string& name);

/// Runs `paceline trace`, without telemetry, in a folder of its own.
struct Traced {
  Traced(const Words& command, const Words& options = {}, Environment environment = {});

  TempDir folder;
  Ran ran;
  /// Empty when nothing was recorded.
  trace::EventTable table;
};

/// The same in the background. What is left of the job is killed at the end.
class RunningTrace {
 public:
  RunningTrace(const Words& command, const Words& options = {}, Environment environment = {});
  RunningTrace(const RunningTrace&) = delete;
  RunningTrace& operator=(const RunningTrace&) = delete;
  ~RunningTrace();

  fs::path path() const { return folder_ / "trace"; }
  pid_t pid() const { return pid_; }
  /// Empty until there is something to read.
  trace::EventTable read() const;
  ExitStatus wait();

 private:
  TempDir folder_;
  pid_t pid_;
  std::optional<ExitStatus> status_;
};

struct Sum {
  std::uint64_t calls = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  bool operator==(const Sum&) const = default;
};
using Sums = std::map<std::string, Sum>;
std::ostream& operator<<(std::ostream& stream, const Sum& sum);

/// From the running totals, by function: those of the GPU's work, or else those of the calls.
Sums sums_of(const trace::EventTable& table, int rank, bool on_device = false);

std::vector<trace::Operation> operations_named(const trace::EventTable& table, int rank,
                                               const std::string& name, bool on_device = false);

struct ShownSpan {
  std::string track;
  std::string category;
  trace::Nanoseconds begin;
  trace::Nanoseconds end;
  std::map<std::string, std::string> arguments;
};
std::vector<ShownSpan> spans_named(const trace::EventTable& table, int rank, const std::string& name);

/// Each sample as "outermost;...;innermost".
Words stacks_of(const trace::EventTable& table, int rank);

}  // namespace paceline::testing
