#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/channel.h"
#include "base/units.h"
#include "launch/backends/connection.h"
#include "trace/live/live.h"

namespace paceline::launch {

/// The engine's side of one job whose agents share no storage with it.
class RemoteJob {
 public:
  enum class Stage {
    /// Not yet connected, or no longer.
    kApart,
    /// A pod has yet to say whether it has the job.
    kConnected,
    kReady,
    kRunning,
    /// All its files have come.
    kDone,
  };
  struct Node {
    Stage stage = Stage::kApart;
    Channel channel;
    /// Why the latest connection ended, if it did.
    std::string loss;
    /// A signal told its agent to end.
    bool interrupted = false;
    bool has_record = false;
    double connected_at = monotonic_seconds();
    double last_heard = connected_at;
    std::optional<trace::PartialProgress> progress;
    bool owes_progress = false;
  };

  RemoteJob(int nodes, fs::path folder) : nodes_(nodes), folder_(std::move(folder)) {}
  RemoteJob(const RemoteJob&) = delete;
  RemoteJob& operator=(const RemoteJob&) = delete;
  ~RemoteJob();

  std::vector<Node>& nodes() { return nodes_; }
  std::size_t count(Stage stage) const;

  void connect(int node, Channel channel);
  void disconnect(int node);
  /// Starts the job on each node that does not have it yet.
  void assign(Assignment assignment);
  void stop(StopReason reason);
  /// As `Backend::progress`.
  std::optional<trace::LiveProgress> progress();

  /// Adds what to wait on before `listen`.
  void add_streams(std::vector<pollfd>& streams) const;
  /// Takes in what the nodes have sent. When one begins to stop, it stops the others.
  void listen();

  /// Moves the nodes' files into the trial's folder, their records last. Where two differ under one name, the
  /// later node's becomes NAME.node-K.EXTENSION.
  void gather();

 private:
  fs::path inbox(std::size_t node) const;
  void tell(Node& node, std::string_view message);
  bool hear(int node);

  std::vector<Node> nodes_;
  fs::path folder_;
  std::optional<StopReason> stop_reason_;
};

}  // namespace paceline::launch
