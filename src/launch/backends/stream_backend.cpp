#include <poll.h>

#include <algorithm>
#include <list>
#include <map>
#include <numeric>
#include <set>

#include "base/lists.h"
#include "launch/backends/streams.h"
#include "launch/placed.h"

namespace paceline::launch {
namespace {

/// How long an agent may take to end its ranks and remove its files.
constexpr double kFarewellSeconds = 30;

bool has_hung_up(const Channel& channel) {
  pollfd stream{channel.socket.get(), POLLRDHUP, 0};
  return poll(&stream, 1, 0) > 0;
}

/// A StreamBackend keeps its channels open between jobs, and lends them to one job at a time.
class StreamBackend : public Backend {
 public:
  explicit StreamBackend(StreamOptions options) : options_(std::move(options)) {
    for (int node = 0; node < std::ssize(options_.names); ++node)
      node_by_name_.emplace(options_.names[node], node);
  }

  ~StreamBackend() override {
    for (Held& held : jobs_) take_channels_back(held);
    for (auto& entry : idle_) entry.second.socket.close();
    const double deadline = monotonic_seconds() + kFarewellSeconds;
    for (auto& entry : idle_) hang_up(entry.second, deadline - monotonic_seconds());
  }

  std::size_t capacity() const override { return options_.capacity; }

  std::string submit(const Job& job, const fs::path& folder) override {
    const auto is_unknown = [&](const std::string& name) { return !node_by_name_.contains(name); };
    if (const auto unknown = std::ranges::find_if(job.hosts, is_unknown); unknown != job.hosts.end()) {
      ended_.push_back(
          {.job_id = job.id, .error = unavailable_error({{*unknown, "the target does not list it"}})});
      return job.id;
    }
    const std::vector<int> nodes = nodes_of(job);
    if (job.hosts.empty()) {
      const auto apart = those(nodes, [&](int node) { return !idle_[node].socket.is_open(); });
      if (options_.prepare) options_.prepare(apart);
      for (const int node : apart) idle_[node] = options_.connect(node);
    }
    Held& held = jobs_.emplace_back(job, folder, nodes);
    if (job.hosts.empty()) start(held);
    return job.id;
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& /*handle*/) override {
    const bool has_ended = ran_to_its_end(options_.outer_ranks.value_or(job.nodes), folder);
    if (has_ended) {
      ended_.push_back({.job_id = job.id});
    } else {
      abandon(job);
    }
    return has_ended;
  }

  std::vector<JobEnd> wait(double seconds) override {
    start_placed_jobs();
    if (!ended_.empty() || jobs_.empty()) return std::exchange(ended_, {});
    std::vector<pollfd> streams;
    for (const Held& held : jobs_) {
      if (held.remote) held.remote->add_streams(streams);
    }
    poll(streams.data(), streams.size(), static_cast<int>(seconds * 1000));
    for (auto held = jobs_.begin(); held != jobs_.end();)
      held = held->remote && hear_to_its_end(*held) ? jobs_.erase(held) : std::next(held);
    return std::exchange(ended_, {});
  }

  bool has_begun(const std::string& job_id) override {
    const auto held = find(job_id);
    return held == jobs_.end() || held->remote.has_value();
  }

  void cancel(const std::string& job_id, StopReason reason) override {
    const auto held = find(job_id);
    if (held == jobs_.end()) return;
    if (held->remote) return held->remote->stop(reason);
    ended_.push_back({.job_id = job_id, .error = "the job was stopped before it reached its hosts"});
    jobs_.erase(held);
  }

  std::optional<trace::LiveProgress> progress(const std::string& job_id) override {
    const auto held = find(job_id);
    return held != jobs_.end() && held->remote ? held->remote->progress() : std::nullopt;
  }

  LookAnswers look(const std::string& job_id, const LookRequest& request) override {
    const auto held = find(job_id);
    return held != jobs_.end() && held->remote ? held->remote->look(request) : LookAnswers{.is_whole = true};
  }

 private:
  using Stage = RemoteJob::Stage;

  /// A Held is a job that has not ended. It has a `remote` once it has started.
  struct Held {
    Held(Job held, fs::path place, std::vector<int> members)
        : job(std::move(held)), folder(std::move(place)), nodes(std::move(members)) {}

    Job job;
    fs::path folder;
    std::vector<int> nodes;
    std::optional<RemoteJob> remote;
  };

  std::list<Held>::iterator find(const std::string& job_id) {
    return std::ranges::find_if(jobs_, [&](const Held& held) { return held.job.id == job_id; });
  }

  std::vector<int> nodes_of(const Job& job) const {
    std::vector<int> nodes(job.hosts.empty() ? options_.outer_ranks.value_or(job.nodes) : 0);
    std::iota(nodes.begin(), nodes.end(), 0);
    for (const std::string& name : job.hosts) {
      if (node_by_name_.contains(name)) nodes.push_back(node_by_name_.at(name));
    }
    return nodes;
  }

  /// The next job on each of its nodes kills what is left of it there.
  void abandon(const Job& job) {
    for (const int node : nodes_of(job)) abandoned_[node].insert(job.id);
  }

  void start_placed_jobs() {
    // Jobs that share a node take it in the order in which they came.
    std::set<int> taken;
    for (auto held = jobs_.begin(); held != jobs_.end();) {
      const bool has_turn = std::ranges::none_of(held->nodes, [&](int node) { return taken.contains(node); });
      taken.insert(held->nodes.begin(), held->nodes.end());
      held = !held->remote && has_turn && !start_when_connected(*held) ? jobs_.erase(held) : std::next(held);
    }
  }

  /// Returns false when the job has ended, since a node cannot be reached.
  bool start_when_connected(Held& held) {
    std::vector<FleetHost> unreachable;
    for (const int node : held.nodes) {
      Channel& channel = idle_[node];
      if (channel.socket.is_open() && has_hung_up(channel)) hang_up(channel, 1);
      if (channel.socket.is_open()) continue;
      Dialled dialled = options_.dial(node);
      if (dialled.channel) channel = std::move(*dialled.channel);
      if (!dialled.failure.empty()) unreachable.push_back({options_.names[node], dialled.failure});
    }
    if (!unreachable.empty()) {
      ended_.push_back({.job_id = held.job.id, .error = unavailable_error(unreachable)});
    } else if (std::ranges::all_of(held.nodes, [&](int node) { return idle_[node].socket.is_open(); })) {
      start(held);
    }
    return unreachable.empty();
  }

  void start(Held& held) {
    agent::Assignment assignment{.job = held.job,
                                 .placement = options_.placement(held.nodes),
                                 .directory_is_optional = held.job.directory == run_.directory};
    if (options_.outer_ranks) {
      assignment.job.nodes = *options_.outer_ranks;
      assignment.job.ranks_per_node = 1;
    }
    held.remote.emplace(assignment.job.nodes, held.folder);
    std::set<std::string> abandoned;
    for (int index = 0; index < std::ssize(held.nodes); ++index) {
      const int node = held.nodes[index];
      abandoned.insert(abandoned_[node].begin(), abandoned_[node].end());
      held.remote->connect(index, std::exchange(idle_[node], {}));
    }
    extend(assignment.abandoned, abandoned);
    held.remote->assign(std::move(assignment));
  }

  /// Takes in what the job's nodes have sent. Returns true when it has ended.
  bool hear_to_its_end(Held& held) {
    RemoteJob& remote = *held.remote;
    remote.listen();
    if (remote.count(Stage::kApart) > 0) remote.stop(StopReason::kCancelled);
    if (remote.count(Stage::kRunning) > 0) return false;
    remote.gather();
    JobEnd& end = ended_.emplace_back(JobEnd{.job_id = held.job.id});
    for (RemoteJob::Node& node : remote.nodes()) {
      if (node.stage == Stage::kApart) {
        end.error = node.loss;
      } else if (node.interrupted || !node.has_record) {
        const std::string said = hang_up(node.channel, kFarewellSeconds);
        if (end.error.empty())
          end.error =
              "the agent on " + node.channel.name + (node.has_record ? " was told to end" : " died") + said;
      }
    }
    end.worth_retrying = !end.error.empty();
    if (end.worth_retrying) abandon(held.job);
    take_channels_back(held);
    return true;
  }

  void take_channels_back(Held& held) {
    if (!held.remote) return;
    for (std::size_t index = 0; index < held.nodes.size(); ++index)
      idle_[held.nodes[index]] = std::exchange(held.remote->nodes()[index].channel, {});
    held.remote.reset();
  }

  StreamOptions options_;
  std::map<std::string, int> node_by_name_;
  /// These two are by node.
  std::map<int, Channel> idle_;
  std::map<int, std::set<std::string>> abandoned_;
  std::list<Held> jobs_;
  std::vector<JobEnd> ended_;
};

}  // namespace

std::unique_ptr<Backend> make_stream_backend(StreamOptions options) {
  return std::make_unique<StreamBackend>(std::move(options));
}

}  // namespace paceline::launch
