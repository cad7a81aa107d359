#include "launch/backends/streams.h"

#include <map>

#include "launch/backends/remote_job.h"

namespace paceline::launch {
namespace {

using Stage = RemoteJob::Stage;

/// For an agent to end its ranks and remove its files.
constexpr double kFarewellSeconds = 30;

class StreamBackend : public Backend {
 public:
  explicit StreamBackend(StreamOptions options) : options_(std::move(options)) {}
  ~StreamBackend() override {
    if (remote_) take_channels_back();
    for (auto& entry : idle_) entry.second.socket.close();
    for (auto& entry : idle_) hang_up(entry.second, kFarewellSeconds);
  }

  std::string submit(const Job& job, const fs::path& folder) override {
    Assignment assignment{.job = job,
                          .placement = {.inherits_ranks = options_.outer_ranks.has_value()},
                          .directory_is_optional = job.directory == run_.directory,
                          .abandoned = abandoned_};
    if (options_.outer_ranks) {
      assignment.job.nodes = *options_.outer_ranks;
      assignment.job.ranks_per_node = 1;
    }
    const int nodes = assignment.job.nodes;
    for (int node = 0; node < nodes; ++node) {
      if (!idle_[node].socket.is_open()) idle_[node] = options_.connect(node);
    }
    Addresses addresses = options_.addresses(nodes);
    assignment.placement.master_address = std::move(addresses.master);
    assignment.placement.hosts = std::move(addresses.hosts);

    job_id_ = job.id;
    remote_.emplace(nodes, folder);
    for (int node = 0; node < nodes; ++node) remote_->connect(node, std::exchange(idle_[node], {}));
    remote_->assign(std::move(assignment));
    return job.id;
  }

  bool adopt(const Job& job, const fs::path& folder, const std::string& /*handle*/) override {
    const bool has_ended = ran_to_its_end(options_.outer_ranks.value_or(job.nodes), folder);
    if (has_ended) {
      adopted_.push_back({.job_id = job.id});
    } else {
      abandoned_.push_back(job.id);
    }
    return has_ended;
  }

  std::vector<JobEnd> wait(double seconds) override {
    if (!adopted_.empty() || !remote_) return std::exchange(adopted_, {});
    std::vector<pollfd> streams;
    remote_->add_streams(streams);
    poll(streams.data(), streams.size(), static_cast<int>(seconds * 1000));
    remote_->listen();
    if (remote_->count(Stage::kApart) > 0) remote_->stop(StopReason::kCancelled);
    return remote_->count(Stage::kRunning) > 0 ? std::vector<JobEnd>{} : std::vector{conclude()};
  }

  void cancel(const std::string& /*job_id*/, StopReason reason) override {
    if (remote_) remote_->stop(reason);
  }

  std::optional<trace::LiveProgress> progress(const std::string& /*job_id*/) override {
    return remote_ ? remote_->progress() : std::nullopt;
  }

 private:
  JobEnd conclude() {
    remote_->gather();
    JobEnd end{.job_id = job_id_};
    for (RemoteJob::Node& node : remote_->nodes()) {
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
    if (end.worth_retrying) abandoned_.push_back(job_id_);
    take_channels_back();
    return end;
  }

  void take_channels_back() {
    for (int index = 0; RemoteJob::Node & node : remote_->nodes())
      idle_[index++] = std::exchange(node.channel, {});
    remote_.reset();
  }

  StreamOptions options_;
  std::map<int, Channel> idle_;
  std::optional<RemoteJob> remote_;
  std::string job_id_;
  std::vector<std::string> abandoned_;
  std::vector<JobEnd> adopted_;
};

}  // namespace

std::unique_ptr<Backend> make_stream_backend(StreamOptions options) {
  return std::make_unique<StreamBackend>(std::move(options));
}

}  // namespace paceline::launch
