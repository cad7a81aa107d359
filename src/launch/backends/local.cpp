#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>
#include <set>

#include "agent/containers/payload.h"
#include "agent/processes.h"
#include "agent/supervisor.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "job/job.h"
#include "launch/backends/backends.h"
#include "launch/placed.h"

namespace paceline::launch {
namespace {

/// An Agent is the process that runs one node of a job. It has a session of its own, so that it outlives a
/// killed Paceline for long enough to clean up. It learns of that death when `control` closes.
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
  const pid_t pid =
      spawn({.arguments = {agent::local_helper(agent::kAgentProgram), "run", folder, std::to_string(node)},
             .environment = std::move(variables),
             .input = control.read.get(),
             .output = messages.write.get(),
             .errors = messages.write.get(),
             .own_session = true});
  return {pid, std::move(control.write), std::move(messages.read)};
}

void await_earlier_agents(const Job& job, const fs::path& folder) {
  constexpr double kMarginSeconds = 5;
  // NFS gives an exclusive lock only on a file that is open for writing.
  const Descriptor lock(open((folder / kJobFile).c_str(), O_RDWR | O_CLOEXEC));
  const double deadline = monotonic_seconds() + 2 * job.stop_grace + kMarginSeconds;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         monotonic_seconds() < deadline) {
    usleep(10'000);
  }
}

/// Running is a job with those of its agents that have not ended.
struct Running {
  JobEnd end;
  fs::path folder;
  std::vector<Agent> agents;
  int nodes = 0;
  LookAnswers looks;

  void ask_to_stop(StopReason reason) { tell(agent::stop_request(reason)); }

  void tell(const std::string& request) {
    for (Agent& agent : agents) {
      if (write(agent.control.get(), request.data(), request.size()) < 0) agent.control.close();
    }
  }

  void listen_to(Agent& agent) {
    std::array<char, 4096> buffer;
    if (const std::size_t count =
            read_some(agent.messages.get(), buffer.data(), buffer.size(), agent::kAgentProgram)) {
      agent.said.append(buffer.data(), count);
      return;
    }
    agent.messages.close();
    const ExitStatus status = wait_for(agent.pid);
    if (status.signal != 0) {
      end.error = "the node agent " + status.describe();
      end.worth_retrying = true;
      agent::kill_strays(end.job_id);
    } else if (!agent.said.empty()) {
      // It could not even write its record, so the next trial would fare no better.
      throw RunError(std::string(trim(agent.said)));
    }
    if (!status.ok()) ask_to_stop(StopReason::kProcessFailed);
  }
};

/// A LocalBackend runs jobs on this machine.
class LocalBackend : public Backend {
 public:
  explicit LocalBackend(int parallel) : parallel_(parallel) {}

  ~LocalBackend() override {
    for (auto& [id, job] : jobs_) {
      for (Agent& agent : job.agents) agent.control.close();
    }
    for (const auto& [id, job] : jobs_) {
      for (const Agent& agent : job.agents) waitpid(agent.pid, nullptr, 0);
    }
  }

  std::size_t capacity() const override { return parallel_; }

  std::string submit(const Job& job, const fs::path& folder) override {
    Running& running = jobs_[job.id] = {.end = {.job_id = job.id}, .folder = folder, .nodes = job.nodes};
    for (const std::string& host : job.hosts) {
      if (host == host_name()) continue;
      running.end.error =
          unavailable_error({{host, "the target is local, and this machine is " + host_name()}});
      return "";
    }
    for (int node = 0; node < job.nodes; ++node) running.agents.push_back(start_agent(job, folder, node));
    return std::to_string(running.agents.front().pid);
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& /*handle*/) override {
    await_earlier_agents(job, folder);
    agent::kill_strays(job.id);
    if (!ran_to_its_end(job.nodes, folder)) return false;
    jobs_[job.id] = {{.job_id = job.id}, folder};
    return true;
  }

  std::vector<JobEnd> wait(double seconds) override {
    std::vector<pollfd> streams;
    for (const auto& [id, job] : jobs_) {
      if (job.agents.empty()) seconds = 0;
      for (const Agent& agent : job.agents) streams.push_back({agent.messages.get(), POLLIN, 0});
    }
    poll(streams.data(), streams.size(), static_cast<int>(seconds * 1000));
    std::vector<JobEnd> ends;
    auto stream = streams.begin();
    for (auto& [id, job] : jobs_) {
      for (Agent& agent : job.agents) {
        if ((stream++)->revents != 0) job.listen_to(agent);
      }
      std::erase_if(job.agents, [](const Agent& agent) { return !agent.messages.is_open(); });
      if (job.agents.empty()) ends.push_back(job.end);
    }
    for (const JobEnd& end : ends) jobs_.erase(end.job_id);
    return ends;
  }

  void cancel(const std::string& job_id, StopReason reason) override { jobs_.at(job_id).ask_to_stop(reason); }

  std::optional<trace::LiveProgress> progress(const std::string& job_id) override {
    return trace::probe_progress(jobs_.at(job_id).folder / kTraceFolder);
  }

  LookAnswers look(const std::string& job_id, const LookRequest& request) override {
    Running& job = jobs_.at(job_id);
    if (job.looks.turn_to(request)) job.tell(look_request_line(request));
    job.looks.collect(job.folder, job.nodes);
    return job.looks;
  }

 private:
  int parallel_;
  std::map<std::string, Running> jobs_;
};

/// A MixedBackend hands each job to this machine or to a cluster, as the job's own target says.
class MixedBackend : public Backend {
 public:
  explicit MixedBackend(std::unique_ptr<Backend> cluster) : cluster_(std::move(cluster)) {}

  void begin(const RunPlace& run) override { cluster_->begin(run); }
  std::size_t capacity() const override { return cluster_->capacity(); }

  std::string submit(const Job& job, const fs::path& folder) override {
    return assign(job).submit(job, folder);
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& handle) override {
    return assign(job).adopt(job, folder, handle);
  }

  std::vector<JobEnd> wait(double seconds) override {
    std::vector<JobEnd> ends = local_.wait(0);
    for (JobEnd& end : cluster_->wait(ends.empty() ? seconds : 0)) ends.push_back(std::move(end));
    for (const JobEnd& end : ends) local_jobs_.erase(end.job_id);
    news_ = cluster_->take_news();
    return ends;
  }

  bool has_begun(const std::string& job_id) override { return owner(job_id).has_begun(job_id); }
  void cancel(const std::string& job_id, StopReason reason) override { owner(job_id).cancel(job_id, reason); }
  std::optional<trace::LiveProgress> progress(const std::string& job_id) override {
    return owner(job_id).progress(job_id);
  }
  LookAnswers look(const std::string& job_id, const LookRequest& request) override {
    return owner(job_id).look(job_id, request);
  }

 private:
  Backend& assign(const Job& job) {
    if (const auto own = own_target(job); own && own->is_local()) local_jobs_.insert(job.id);
    return owner(job.id);
  }
  Backend& owner(const std::string& job_id) { return local_jobs_.contains(job_id) ? local_ : *cluster_; }

  std::unique_ptr<Backend> cluster_;
  LocalBackend local_{1};
  std::set<std::string> local_jobs_;
};

}  // namespace

std::unique_ptr<Backend> backend_for(const LocalTarget& /*target*/, const Experiment& experiment) {
  return std::make_unique<LocalBackend>(trials_at_once(experiment));
}

std::unique_ptr<Backend> with_local_jobs(std::unique_ptr<Backend> cluster) {
  return std::make_unique<MixedBackend>(std::move(cluster));
}

}  // namespace paceline::launch
