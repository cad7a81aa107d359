#include "agent/node/health_watch.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "agent/node/hardware.h"
#include "agent/streams/channel.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline::agent {
namespace {

/// A reader answers within the patience that it is given, unless it has yet to start.
constexpr double kReaderMarginSeconds = 1;

constexpr const char* kHardwareVariable = "PACELINE_HARDWARE";

/// The variables that the job's processes will have, as far as they are known beforehand.
Environment foreseen_variables(const Job& job) {
  Environment variables = current_environment();
  for (const Variables* settings : {&job.env, &job.main.env}) {
    for (const auto& [name, value] : *settings) {
      if (value.kind == Text::Kind::kLiteral) variables[name] = value.text;
    }
  }
  return variables;
}

/// Starts a program whose parent ends at once, so that it passes to a process above this one.
void spawn_orphan(const SpawnRequest& request) {
  int adopts = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  const pid_t parent = fork();
  if (parent == 0) {
    try {
      spawn(request);
    } catch (const std::exception&) {
      _exit(kExitCouldNotRun);
    }
    _exit(kExitGood);
  }
  if (parent > 0) TEMP_FAILURE_RETRY(waitpid(parent, nullptr, 0));
  prctl(PR_SET_CHILD_SUBREAPER, adopts);
}

/// The last whole line that arrives before the stream's end and the deadline.
std::string last_report(int socket, double deadline) {
  std::string text;
  std::array<char, 16384> buffer;
  while (text.size() < kMebibyte) {
    pollfd source{socket, POLLIN, 0};
    const double left = std::max(deadline - monotonic_seconds(), 0.0);
    if (TEMP_FAILURE_RETRY(poll(&source, 1, static_cast<int>(std::ceil(left * 1000)))) <= 0) break;
    const ssize_t count = read(socket, buffer.data(), buffer.size());
    if (count <= 0) break;
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  const std::vector<std::string_view> lines = split(text, '\n');
  return lines.size() < 2 ? "" : std::string(lines[lines.size() - 2]);
}

}  // namespace

HealthWatch::HealthWatch(const Job& job, const Placement& placement)
    : job_(job), placement_(placement), started_(monotonic_seconds()) {
  // An outer launcher starts an agent for each rank. Under torchrun all of a node's see the same devices,
  // but srun may give each its own GPUs.
  const bool is_first = !placement.inherits_ranks || environment_variable("LOCAL_RANK").value_or("0") == "0";
  if (!is_first && environment_variable("TORCHELASTIC_RUN_ID")) return;
  Environment variables = foreseen_variables(job);
  const bool is_off = variables[kHardwareVariable] == "off";
  std::erase_if(variables, [](const auto& each) { return !each.first.ends_with("_VISIBLE_DEVICES"); });
  has_gpus_ = has_gpu_to_use(variables);
  // The readers lack the job's id, so that they are not taken for its ranks.
  variables[kJobIdVariable] = "";
  const auto watch = [&](const std::string& subject, const std::string& devices) {
    // NVML holds the GPUs open, and so a job that resets one or reloads the driver must do without it.
    if (is_off) return health_.miss(devices + " (" + kHardwareVariable + " is off)");
    start_reader(subject, variables);
  };
  if (has_gpus_) watch("gpus", "the GPUs");
  if (is_first && !folder_entries("/sys/class/infiniband").empty()) watch("ports", "the ports");
}

void HealthWatch::start_reader(const std::string& subject, const Environment& variables) {
  try {
    auto [ours, theirs] = make_socket_pair();
    const Descriptor nowhere = open_to_write("/dev/null");
    spawn_orphan({.arguments = {installed_file("paceline-telemetry"), "--health", subject},
                  .environment = variables,
                  .directory = "/",
                  .input = theirs.get(),
                  .output = nowhere.get(),
                  .errors = nowhere.get(),
                  .own_session = true});
    readers_.push_back({subject, std::move(ours)});
  } catch (const std::exception&) {
    readers_.push_back({subject, {}});
  }
}

/// A trial that went well waits in proportion to its length. The hardware matters more to one that did not,
/// and most to a fleet.
double HealthWatch::patience(const NodeRecord& record) const {
  constexpr double kMostSeconds = 3;
  if (record.stopped == StopReason::kCancelled) return 0;
  if (!job_.hosts.empty()) return kMostSeconds;
  return std::clamp((monotonic_seconds() - started_) / 20, record.stopped ? 1 : 0.02, kMostSeconds);
}

void HealthWatch::finish(NodeRecord& record) {
  const double seconds = patience(record);
  const double deadline = monotonic_seconds() + seconds + kReaderMarginSeconds;
  const std::string request = number_text(seconds) + "\n";
  for (const Reader& reader : readers_)
    send(reader.socket.get(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  for (const Reader& reader : readers_) {
    try {
      const std::string report = reader.socket.is_open() ? last_report(reader.socket.get(), deadline) : "";
      health_.add(inspect::health_from(parse_json(report, "paceline-telemetry")));
    } catch (const InputError&) {
      health_.miss(std::string(reader.subject == "gpus" ? "the GPUs" : "the ports") +
                   " (paceline-telemetry gave no report)");
    }
  }
  readers_.clear();
  kernel_log_.save(placement_.folder, placement_.node);
  if (has_gpus_ && !kernel_log_.gap().empty()) health_.miss("the kernel's log (" + kernel_log_.gap() + ")");
  if (health_ != inspect::Health{}) record.hardware = to_value(health_);
}

}  // namespace paceline::agent
