#pragma once

#include <poll.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/streams/channel.h"
#include "base/process.h"
#include "base/units.h"
#include "launch/backend.h"
#include "trace/live/live.h"

// This header is the engine's side of the conversation with agents that share a byte stream with it, but no
// storage: those behind ssh, in pods, and under an outer launcher.
namespace paceline::launch {

/// A Channel is a stream to an agent, which speaks as agent/streams/channel.h says.
struct Channel {
  /// For messages: "rank 3", "host a".
  std::string name;
  Descriptor socket;
  /// A child of ours that carries the stream, or 0; and a file that takes its errors.
  pid_t carrier = 0;
  Descriptor errors;
};

/// Starts `command` with the other end of the stream as its input and output.
Channel open_channel(std::string name, SpawnRequest command);

/// Closes the stream, gives its carrier `patience` seconds to end, and returns its last words after a colon.
std::string hang_up(Channel& channel, double patience);

/// A RemoteJob is the engine's side of one job whose agents share no storage with it.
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
    /// Its job failed after the kernel had killed a process there for want of memory.
    bool out_of_memory = false;
    double connected_at = monotonic_seconds();
    double last_heard = connected_at;
    std::optional<trace::PartialProgress> progress;
    bool owes_progress = false;

    bool is_listening() const { return stage != Stage::kApart && stage != Stage::kDone; }
    bool has_delivered() const { return stage == Stage::kDone && !interrupted && has_record; }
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
  void assign(agent::Assignment assignment);
  void stop(StopReason reason);
  /// Answers as `Backend::progress` does.
  std::optional<trace::LiveProgress> progress();
  /// Answers as `Backend::look` does.
  LookAnswers look(const LookRequest& request);

  /// Adds what to wait on before `listen`.
  void add_streams(std::vector<pollfd>& streams) const;
  /// Takes in what the nodes have sent. When one begins to stop, it stops the others.
  void listen();

  /// Moves the nodes' files into the trial's folder, their records last. Where two differ under one name, the
  /// later node's becomes NAME.node-K.EXTENSION. Of a node that is not done, the output so far is kept.
  void gather();
  /// The folder that holds a node's output so far, until `gather`.
  fs::path running_output(std::size_t node) const;

 private:
  fs::path inbox(std::size_t node) const;
  void tell(Node& node, std::string_view message);
  bool hear(int node);
  void keep_running_output(std::size_t node);

  std::vector<Node> nodes_;
  fs::path folder_;
  std::optional<StopReason> stop_reason_;
  LookAnswers looks_;
};

/// A Dialled is how far a connection has got. It is still under way while both members are empty.
struct Dialled {
  std::optional<Channel> channel;
  std::string failure;
};

/// StreamOptions tells a stream backend how to reach its agents. A job that is not placed takes the first
/// nodes.
struct StreamOptions {
  /// Called when a node is first needed, and again after its stream was lost. Throws RunError.
  std::function<Channel(int node)> connect;
  /// Says how these nodes reach each other, once they are connected.
  std::function<agent::Placement(const std::vector<int>& nodes)> placement;
  /// An outer launcher has started this many agents, one for each rank.
  std::optional<int> outer_ranks;
  /// If set, it is told of all the nodes for which `connect` is about to be called, and can work on them at
  /// once.
  std::function<void(const std::vector<int>& nodes)> prepare;
  /// The name by which placed jobs ask for each node.
  std::vector<std::string> names;
  /// Takes the place of `connect` for placed jobs. It never waits, and is called again until it has an
  /// answer.
  std::function<Dialled(int node)> dial;
  std::size_t capacity = 1;
};

/// Runs jobs on agents that share no storage with us, one at a time on each. Their jobs end when we do.
std::unique_ptr<Backend> make_stream_backend(StreamOptions options);

}  // namespace paceline::launch
