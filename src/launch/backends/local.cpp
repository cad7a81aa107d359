#include "launch/backends/local.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/agent/process_tree.h"
#include "launch/agent/supervisor.h"
#include "launch/wrappers/tracer.h"

namespace paceline::launch {
namespace {

/// The agent has a session of its own, so that it outlives a killed Paceline for long enough to clean up.
/// It learns of that death when `control` closes.
struct Agent {
  pid_t pid = 0;
  Descriptor control;
  Descriptor messages;
  std::string said;
};

Agent start_agent(const Job& job, const fs::path& folder, int node) {
  Pipe control = make_pipe();
  Pipe messages = make_pipe();
  Environment variables = secrets_for_agent(job);
  variables[kJobIdVariable] = job.id;
  const pid_t pid = spawn({.arguments = {installed_file(kAgentProgram), "run", folder, "--node",
                                         std::to_string(node), "--control"},
                           .environment = std::move(variables),
                           .input = control.read.get(),
                           .output = messages.write.get(),
                           .errors = messages.write.get(),
                           .own_session = true});
  return {pid, std::move(control.write), std::move(messages.read)};
}

void await_earlier_agents(const Job& job, const fs::path& folder) {
  constexpr double kMarginSeconds = 5;
  const Descriptor lock = open_to_read(folder / kJobFile);
  const double deadline = monotonic_seconds() + 2 * job.stop_grace + kMarginSeconds;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         monotonic_seconds() < deadline) {
    usleep(10'000);
  }
}

class LocalBackend : public Backend {
 public:
  ~LocalBackend() override {
    for (Agent& agent : agents_) agent.control.close();
    for (const Agent& agent : agents_) waitpid(agent.pid, nullptr, 0);
  }

  std::string submit(const Job& job, const fs::path& folder) override {
    current_ = {.job_id = job.id};
    folder_ = folder;
    for (int node = 0; node < job.nodes; ++node) agents_.push_back(start_agent(job, folder, node));
    return std::to_string(agents_.front().pid);
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& /*handle*/) override {
    await_earlier_agents(job, folder);
    kill_strays(job.id);
    if (!ran_to_its_end(job, folder)) return false;
    adopted_.push_back({.job_id = job.id});
    return true;
  }

  std::vector<JobEnd> wait(double seconds) override {
    if (!adopted_.empty()) return std::exchange(adopted_, {});
    std::vector<pollfd> streams;
    streams.reserve(agents_.size());
    for (const Agent& agent : agents_) streams.push_back({agent.messages.get(), POLLIN, 0});
    if (poll(streams.data(), streams.size(), static_cast<int>(seconds * 1000)) <= 0) return {};
    for (std::size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].revents != 0) listen_to(agents_[i]);
    }
    std::erase_if(agents_, [](const Agent& agent) { return !agent.messages.is_open(); });
    return agents_.empty() ? std::vector{current_} : std::vector<JobEnd>{};
  }

  void cancel(const std::string& /*job_id*/, StopReason reason) override {
    const std::string request = stop_request(reason);
    for (Agent& agent : agents_) {
      if (write(agent.control.get(), request.data(), request.size()) < 0) agent.control.close();
    }
  }

  std::optional<trace::LiveProgress> progress(const std::string& /*job_id*/) override {
    return trace::probe_progress(folder_ / kTraceFolder);
  }

 private:
  void listen_to(Agent& agent) {
    std::array<char, 4096> buffer;
    if (const std::size_t count =
            read_some(agent.messages.get(), buffer.data(), buffer.size(), kAgentProgram)) {
      agent.said.append(buffer.data(), count);
      return;
    }
    agent.messages.close();
    const ExitStatus status = wait_for(agent.pid);
    if (status.signal != 0) {
      current_.error = "the node agent " + status.describe();
      current_.worth_retrying = true;
    } else if (!agent.said.empty()) {
      // It could not even write its record, so the next trial would fare no better.
      throw RunError(std::string(trim(agent.said)));
    }
    if (status.signal != 0) kill_strays(current_.job_id);
    if (!status.ok()) cancel(current_.job_id, StopReason::kProcessFailed);
  }

  JobEnd current_;
  fs::path folder_;
  std::vector<Agent> agents_;
  std::vector<JobEnd> adopted_;
};

}  // namespace

std::unique_ptr<Backend> make_local_backend() { return std::make_unique<LocalBackend>(); }

}  // namespace paceline::launch
