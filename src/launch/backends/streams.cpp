#include "launch/backends/streams.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/errors.h"
#include "base/json.h"
#include "launch/agent/channel.h"
#include "launch/agent/supervisor.h"

namespace paceline::launch {
namespace {

void hang_up(Channel& channel) {
  channel.socket.close();
  if (channel.carrier != 0) waitpid(std::exchange(channel.carrier, 0), nullptr, 0);
}

class StreamBackend : public Backend {
 public:
  explicit StreamBackend(StreamOptions options) : options_(std::move(options)) {}
  ~StreamBackend() override {
    for (auto& entry : channels_) entry.second.socket.close();
    for (auto& entry : channels_) hang_up(entry.second);
  }

  std::string submit(const Job& job, const fs::path& folder) override {
    Job sent = job;
    if (options_.outer_ranks) {
      sent.nodes = *options_.outer_ranks;
      sent.ranks_per_node = 1;
    }
    for (int node = 0; node < sent.nodes; ++node) {
      if (!channels_[node].socket.is_open()) channels_[node] = options_.connect(node);
    }
    current_ = {.job_id = job.id};
    folder_ = folder;
    for (int node = 0; node < sent.nodes; ++node) {
      busy_.push_back(node);
      tell(node, job_message(sent, {.node = node,
                                    .master_address = options_.master_address,
                                    .inherits_ranks = options_.outer_ranks.has_value()}));
    }
    return job.id;
  }

  bool adopt(const Job& /*job*/, const fs::path& /*folder*/, const std::string& /*handle*/) override {
    return false;
  }

  std::vector<JobEnd> wait(double seconds) override {
    const std::vector<int> nodes = busy_;
    std::vector<pollfd> streams;
    streams.reserve(nodes.size());
    for (const int node : nodes) streams.push_back({channels_[node].socket.get(), POLLIN, 0});
    if (poll(streams.data(), streams.size(), static_cast<int>(seconds * 1000)) <= 0) return {};
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (streams[i].revents != 0) listen_to(nodes[i]);
    }
    return busy_.empty() ? std::vector{current_} : std::vector<JobEnd>{};
  }

  void cancel(const std::string& /*job_id*/, StopReason reason) override {
    for (const int node : busy_) tell(node, stop_request(reason));
  }

  std::optional<trace::LiveProgress> progress(const std::string& /*job_id*/) override { return std::nullopt; }

 private:
  void tell(int node, std::string_view message) {
    try {
      write_all(channels_[node].socket.get(), message, channels_[node].name);
    } catch (const RunError&) {
      // Reading then ends too, and that is where a loss is dealt with.
      shutdown(channels_[node].socket.get(), SHUT_RDWR);
    }
  }

  void listen_to(int node) {
    Channel& channel = channels_[node];
    const auto line = read_line(channel.socket.get());
    if (line) {
      const Value message = parse_json(*line, channel.name);
      if (message.find("file") != nullptr && receive_file(message, channel.socket.get(), folder_)) return;
      if (message.find("done") != nullptr) {
        std::erase(busy_, node);
        if (!message["ok"].boolean()) cancel(current_.job_id, StopReason::kProcessFailed);
        return;
      }
    }
    current_.error = "the connection to " + channel.name + " was lost";
    current_.worth_retrying = true;
    std::erase(busy_, node);
    hang_up(channel);
    cancel(current_.job_id, StopReason::kCancelled);
  }

  StreamOptions options_;
  std::map<int, Channel> channels_;
  std::vector<int> busy_;
  JobEnd current_;
  fs::path folder_;
};

}  // namespace

Channel open_channel(std::string name, SpawnRequest command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw RunError(with_errno("cannot make a socket"));
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  command.input = command.output = theirs.get();
  command.own_session = true;
  return {std::move(name), std::move(ours), spawn(command)};
}

std::unique_ptr<Backend> make_stream_backend(StreamOptions options) {
  return std::make_unique<StreamBackend>(std::move(options));
}

}  // namespace paceline::launch
