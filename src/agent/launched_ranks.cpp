#include "agent/launched_ranks.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/masking.h"
#include "agent/output_copier.h"
#include "agent/processes.h"
#include "agent/requests.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

/// The launcher needs the job's variables too, but each rank must expand them afresh, from what they were.
constexpr std::string_view kEarlierPrefix = "PACELINE_EARLIER_";

fs::path launcher_folder(const fs::path& folder) { return folder / kLauncherStep; }

fs::path rank_file(const fs::path& folder, int rank) {
  return launcher_folder(folder) / ("rank-" + std::to_string(rank) + ".json");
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

int number_from(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (const auto number = parse_integer(environment_variable(name.c_str()).value_or("")))
      return static_cast<int>(*number);
  }
  throw RunError("the launcher did not pass on " + join(names, " or "));
}

SpawnRequest rank_request(const Job& job, int rank) {
  const int ranks_per_node = std::max(number_from({"NPROC_PER_NODE"}), 1);
  Environment variables = current_environment();
  // A launcher that sets RANK sets the rest too, and knows better.
  if (job.launcher->rank_variables.front() != "RANK") {
    for (const auto& [name, value] : rank_variables(rank, ranks_per_node, job.nodes)) variables[name] = value;
    variables["NODE_RANK"] = variables["GROUP_RANK"];
  }
  return main_request(job, std::move(variables), "rank-" + std::to_string(rank));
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

ExitStatus run_rank(const Job& job, const fs::path& folder, int rank) {
  NodeRecord note{.host = host_name()};
  const auto save = [&] { write_file_atomically(rank_file(folder, rank), to_json(to_value(note))); };
  // The rank's record keeps these values if this process is killed.
  ProcessRecord process{.step = kMainStep,
                        .rank = rank,
                        .output = output_name(job.main, 0, rank),
                        .status = {.signal = SIGKILL},
                        .stopped_by_agent = true};
  SignalWatch signals;
  OutputCopier output(secret_masks(job));
  try {
    process.started = unix_seconds();
    process.pid = output.start(rank_request(job, rank), folder / process.output);
  } catch (const RunError& error) {
    note.error = without_url_passwords(masked(error.what(), secret_masks(job)));
    save();
    throw;
  }
  note.processes = {process};
  save();
  see_to_its_end(signals, output, note.processes[0]);
  // A `tee` that the rank left behind needs a moment to finish.
  constexpr double kDrainSeconds = 0.2;
  output.finish(kDrainSeconds);
  note.storage_error = output.loss();
  save();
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

SpawnRequest launcher_request(const Job& job, const fs::path& folder, const Environment& variables) {
  Job for_ranks = job;
  for_ranks.files.clear();
  make_directories(launcher_folder(folder));
  write_file_atomically(launcher_folder(folder) / kJobFile, to_json(to_value(for_ranks)));

  const Step& step = job.launcher->step;
  SpawnRequest request = request_for(job, step.command, step, variables);
  request.arguments.insert(request.arguments.end(), {fs::read_symlink("/proc/self/exe"), "rank"});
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
  const ExitStatus status = run_rank(job, folder, number_from(job.launcher.value().rank_variables));
  if (status.signal != 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(status.signal, SIG_DFL);
    raise(status.signal);
  }
  return status.shell_code();
}

void record_launched_ranks(const Job& job, const fs::path& folder, int ranks_per_node, NodeRecord& record) {
  const auto launcher = std::ranges::find(record.processes, kLauncherStep, &ProcessRecord::step);
  const bool ran_launcher = launcher != record.processes.end();
  const bool sees_all = ran_launcher && job.launcher->step.scope == Scope::kOnce;
  std::vector<ProcessRecord> own;
  bool any_missing = false;
  bool any_failed = false;
  for (int rank = 0; rank < ranks_per_node * job.nodes; ++rank) {
    const bool is_own = rank / ranks_per_node == record.node;
    if (!is_own && !sees_all) continue;
    const bool has_started = fs::exists(rank_file(folder, rank));
    any_missing |= !has_started;
    if (!has_started) continue;
    const NodeRecord note = read_node_record_file(rank_file(folder, rank));
    if (record.error.empty()) record.error = note.error;
    if (record.storage_error.empty()) record.storage_error = note.storage_error;
    for (ProcessRecord process : note.processes) {
      if (process.ended == 0) process.ended = ran_launcher && is_own ? launcher->ended : unix_seconds();
      any_failed |= failed_by_itself(process);
      if (is_own) own.push_back(std::move(process));
    }
  }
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
