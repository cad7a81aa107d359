#include "recorder/traced.h"

#include <fcntl.h>

#include <csignal>
#include <ostream>

#include "trace/capture.h"
#include "trace/readers/load.h"

namespace paceline::testing {
namespace {

Words trace_command(const fs::path& folder, const Words& command, const Words& options) {
  Words words = {paceline_program(), "trace", "--no-telemetry", "--out", folder};
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

Environment with_mpi_settings(Environment environment) {
  environment.merge(open_mpi_environment());
  environment.try_emplace("UCX_TLS", "self,sm");
  return environment;
}

trace::EventTable read_if_any(const fs::path& folder) {
  return trace::probe_progress(folder).processes > 0 ? trace::load(folder) : trace::EventTable();
}

}  // namespace

std::string traced_program(const std::string& name) { return build_dir() / "test-programs/recorder" / name; }

Traced::Traced(const Words& command, const Words& options, Environment environment)
    : ran(run(trace_command(folder / "trace", command, options), with_mpi_settings(std::move(environment)),
              folder.path())),
      table(read_if_any(folder / "trace")) {}

RunningTrace::RunningTrace(const Words& command, const Words& options, Environment environment) {
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  pid_ = spawn({.arguments = trace_command(path(), command, options),
                .environment = with_mpi_settings(std::move(environment)),
                .input = nothing.get(),
                .output = nothing.get(),
                .errors = nothing.get(),
                .own_session = true});
}

RunningTrace::~RunningTrace() {
  try {
    // Launchers put their ranks in process groups of their own.
    for (const auto& [number, rank] : read().ranks) {
      if (rank.ending.fate == trace::Fate::kRunning) kill(rank.pid, SIGKILL);
    }
    if (!status_) wait();
  } catch (const std::exception&) {
    kill(-pid_, SIGKILL);
  }
}

trace::EventTable RunningTrace::read() const { return read_if_any(path()); }

ExitStatus RunningTrace::wait() {
  if (!status_) status_ = wait_for(pid_);
  return *status_;
}

std::ostream& operator<<(std::ostream& stream, const Sum& sum) {
  return stream << sum.calls << " calls, " << sum.sent << " sent, " << sum.received << " received";
}

Sums sums_of(const trace::EventTable& table, int rank, bool on_device) {
  Sums sums;
  for (const trace::Total& total : table.ranks.at(rank).totals) {
    if (total.calls == 0 || (total.timing == trace::Timing::kDevice) != on_device) continue;
    Sum& sum = sums[table.names[table.calls()[total.call].name]];
    sum.calls += total.calls;
    sum.sent += total.sent;
    sum.received += total.received;
  }
  return sums;
}

std::vector<trace::Operation> operations_named(const trace::EventTable& table, int rank,
                                               const std::string& name, bool on_device) {
  std::vector<trace::Operation> found;
  if (!table.ranks.contains(rank)) return found;
  for (const trace::Operation& operation : table.ranks.at(rank).operations) {
    if (table.names[table.call_of(operation).name] == name &&
        (operation.timing == trace::Timing::kDevice) == on_device)
      found.push_back(operation);
  }
  return found;
}

std::vector<ShownSpan> spans_named(const trace::EventTable& table, int rank, const std::string& name) {
  std::vector<ShownSpan> found;
  for (const trace::Track& track : table.ranks.at(rank).tracks) {
    for (const trace::Span& span : track.spans) {
      const trace::SpanType& type = table.span_types()[span.type];
      if (table.names[type.name] != name) continue;
      ShownSpan& shown = found.emplace_back(track.name, table.names[type.category], span.begin, span.end);
      const std::int64_t* value = track.values.data() + span.first_value;
      for (const trace::ArgumentKey& key : type.keys) {
        shown.arguments[table.names[key.name]] = key.type == trace::ArgumentType::kText
                                                     ? table.names[static_cast<trace::NameId>(*value)]
                                                     : std::to_string(*value);
        ++value;
      }
    }
  }
  return found;
}

Words stacks_of(const trace::EventTable& table, int rank) {
  Words stacks;
  for (const trace::StackSample& sample : table.ranks.at(rank).stack_samples) {
    std::string& stack = stacks.emplace_back();
    for (std::uint32_t at = sample.frame; at != trace::StackFrame::kNoCaller; at = table.frames()[at].caller)
      stack.insert(0, table.names[table.frames()[at].function] + (stack.empty() ? "" : ";"));
  }
  return stacks;
}

}  // namespace paceline::testing
