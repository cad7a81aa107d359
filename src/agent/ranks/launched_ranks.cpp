#include "agent/ranks/launched_ranks.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "agent/masking.h"
#include "agent/output_copier.h"
#include "agent/processes.h"
#include "agent/ranks/rank_placement.h"
#include "agent/requests.h"
#include "agent/shared_files.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

/// The launcher needs the job's variables too, but each rank must expand them afresh, from what they were.
constexpr std::string_view kEarlierPrefix = "PACELINE_EARLIER_";
constexpr const char* kStartedNote = ".started";
constexpr const char* kEndedNote = ".ended";

fs::path launcher_folder(const fs::path& folder) { return folder / kLauncherStep; }

/// Each rank that could not start leaves its number here.
fs::path refusals_folder(const fs::path& folder) { return launcher_folder(folder) / "not-started"; }

/// A rank leaves one note when it has started and another when it has ended, since replacing the first could
/// break another node's reading of it.
fs::path note_path(const fs::path& folder, const PlacedRank& placed, const char* extension) {
  return node_folder(launcher_folder(folder), placed.node) /
         ("rank-" + std::to_string(placed.rank) + extension);
}

/// The latest note of each rank that has started on the node.
std::vector<NodeRecord> notes_of_ranks(const fs::path& folder, int node) {
  std::map<std::string, fs::path> latest;
  for (const fs::path& path : folder_entries(node_folder(launcher_folder(folder), node))) {
    if (path.extension() == kEndedNote) latest[path.stem()] = path;
    if (path.extension() == kStartedNote) latest.emplace(path.stem(), path);
  }
  return mapped(latest, [](const auto& each) { return read_node_record_file(each.second); });
}

void restore_earlier_variables(const Job& job) {
  for (const auto& [name, value] : job.env) {
    if (value.kind == Text::Kind::kLiteral) continue;
    const std::string holder = std::string(kEarlierPrefix) + name;
    if (const char* earlier = std::getenv(holder.c_str())) {
      setenv(name.c_str(), earlier, 1);
    } else {
      unsetenv(name.c_str());
    }
    unsetenv(holder.c_str());
  }
}

/// Passes the launcher's signals on. A rank that gets one has not failed by itself.
void see_to_its_end(SignalWatch& signals, OutputCopier& output, ProcessRecord& process) {
  process.stopped_by_agent = false;
  for (int status = 0;;) {
    std::array<pollfd, 2> sources = {{{signals.descriptor(), POLLIN, 0}, {output.events(), POLLIN, 0}}};
    poll(sources.data(), sources.size(), -1);
    output.copy();
    const bool is_wasted = !output.loss().empty() && !process.stopped_by_agent;
    if (const int request = is_wasted ? SIGTERM : signals.take_request_to_end()) {
      process.stopped_by_agent = true;
      // Launchers signal a rank's process group too. A search of /proc by every rank would be quadratic.
      kill(-process.pid, request);
    }
    if (waitpid(process.pid, &status, WNOHANG) == 0) continue;
    process.status = ExitStatus::from_wait_status(status);
    process.ended = unix_seconds();
    // DeepSpeed signals the children before their parent.
    constexpr int kMomentMilliseconds = 200;
    if (process.status.signal == SIGTERM && !process.stopped_by_agent) {
      poll(sources.data(), 1, kMomentMilliseconds);
      process.stopped_by_agent = signals.take_request_to_end() != 0;
    }
    return;
  }
}

ExitStatus run_rank(const Job& job, const fs::path& folder, const PlacedRank& placed) {
  const int rank = placed.rank;
  NodeRecord note{.node = placed.node, .host = host_name()};
  const auto save = [&](const char* extension) {
    write_file_atomically(note_path(folder, placed, extension), to_json(to_value(note)));
  };
  // torchrun may start a rank again.
  unlink(note_path(folder, placed, kEndedNote).c_str());
  // The rank's record keeps these values if this process is killed.
  ProcessRecord process{.step = kMainStep,
                        .rank = rank,
                        .output = output_name(job.main, 0, rank),
                        .status = {.signal = SIGKILL},
                        .stopped_by_agent = true};
  SignalWatch signals;
  OutputCopier output(secret_masks(job));
  try {
    if (!placed.fault.empty()) throw RunError(placed.fault);
    process.started = unix_seconds();
    process.pid = output.start(main_request(job, placed.variables, "rank-" + std::to_string(rank)),
                               folder / process.output);
  } catch (const RunError& error) {
    note.error = without_url_passwords(masked(error.what(), secret_masks(job)));
    save(kEndedNote);
    open_to_write(refusals_folder(folder) / std::to_string(rank));
    throw;
  }
  note.processes = {process};
  save(kStartedNote);
  see_to_its_end(signals, output, note.processes[0]);
  // A `tee` that the rank left behind needs a moment to finish.
  constexpr double kDrainSeconds = 0.2;
  output.finish(kDrainSeconds);
  note.storage_error = output.loss();
  save(kEndedNote);
  return note.processes[0].status;
}

bool failed_by_itself(const ProcessRecord& process) {
  return !process.status.ok() && !process.stopped_by_agent;
}

std::string why_not_started(const Job& job, const fs::path& folder, const ProcessRecord& launcher) {
  // Open MPI frames its messages, and Python ends with the one that counts.
  const std::string tail = read_file_end(folder / (launcher.output + ".err"), 4096);
  std::vector<std::string> lines;
  for (const std::string_view line : split(tail, '\n')) {
    if (line.find_first_not_of("-=* \r") != std::string_view::npos) lines.push_back(printable(trim(line)));
  }
  const bool is_framed = tail.find("-----") != std::string::npos;
  if (lines.size() > 2) lines = is_framed ? std::vector{lines[0], lines[1]} : std::vector{lines.back()};
  return job.launcher->step.command[0].text + " " + launcher.status.describe() +
         " before it had started every rank; see " + launcher.output + ".err" + (lines.empty() ? "" : ": ") +
         join(lines, " ");
}

}  // namespace

void prepare_for_launched_ranks(const Job& job, const Placement& placement, int ranks_per_node) {
  Job for_ranks = job;
  for_ranks.files.clear();
  const fs::path folder = launcher_folder(placement.folder);
  describe_node_for_ranks(folder, placement.node, ranks_per_node, current_environment());
  make_directories(refusals_folder(placement.folder));
  write_shared_file(folder / kJobFile, to_json(to_value(for_ranks)));
}

SpawnRequest launcher_request(const Job& job, int node, const Environment& variables) {
  const Step& step = job.launcher->step;
  SpawnRequest request = request_for(job, step.command, step, variables);
  request.arguments.insert(request.arguments.end(), {fs::read_symlink("/proc/self/exe"), "rank"});
  request.environment[kLauncherNodeVariable] = std::to_string(node);
  request.environment.merge(secrets_for_agent(job));
  for (const auto& [name, value] : job.env) {
    const auto earlier = variables.find(name);
    if (value.kind != Text::Kind::kLiteral && earlier != variables.end())
      request.environment[std::string(kEarlierPrefix) + name] = earlier->second;
  }
  return request;
}

int run_launched_rank(const fs::path& folder) {
  const Job job = take_stored_job(launcher_folder(folder));
  restore_earlier_variables(job);
  const PlacedRank placed = place_rank(job, launcher_folder(folder), current_environment());
  keep_only_variables(placed.variables);
  const ExitStatus status = run_rank(job, folder, placed);
  if (status.signal != 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(status.signal, SIG_DFL);
    raise(status.signal);
  }
  return status.shell_code();
}

bool a_rank_could_not_start(const fs::path& folder) {
  return !folder_entries(refusals_folder(folder)).empty();
}

void record_launched_ranks(const Job& job, const fs::path& folder, int ranks_per_node, NodeRecord& record) {
  const auto launcher = std::ranges::find(record.processes, kLauncherStep, &ProcessRecord::step);
  const bool ran_launcher = launcher != record.processes.end();
  const bool sees_all = ran_launcher && job.launcher->step.scope == Scope::kOnce;
  std::vector<ProcessRecord> own;
  bool any_missing = false;
  bool any_failed = false;
  for (int node = 0; node < job.nodes; ++node) {
    const bool is_own = node == record.node;
    if (!is_own && !sees_all) continue;
    const std::vector<NodeRecord> notes = notes_of_ranks(folder, node);
    any_missing |= std::ssize(notes) < ranks_per_node;
    for (const NodeRecord& note : notes) {
      if (record.error.empty()) record.error = note.error;
      if (record.storage_error.empty()) record.storage_error = note.storage_error;
      for (ProcessRecord process : note.processes) {
        if (process.ended == 0) process.ended = ran_launcher && is_own ? launcher->ended : unix_seconds();
        any_failed |= failed_by_itself(process);
        if (is_own) own.push_back(std::move(process));
      }
    }
  }
  std::ranges::sort(own, {}, &ProcessRecord::rank);
  if (ran_launcher && !launcher->stopped_by_agent) {
    if (any_missing && !any_failed && record.error.empty())
      record.error = why_not_started(job, folder, *launcher);
    // When a rank has failed, the launcher's status only repeats that.
    launcher->stopped_by_agent = any_failed;
  }
  if (any_failed && !record.stopped) record.stopped = StopReason::kProcessFailed;
  record.processes.insert(record.processes.end(), own.begin(), own.end());
  std::ranges::stable_sort(record.processes, {}, &ProcessRecord::ended);
}

}  // namespace paceline::agent
