#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/looks.h"
#include "trace/nanoseconds.h"
#include "trace/operation.h"
#include "trace/timeline.h"

// This header has the event table, which every reader fills and every analysis reads.
namespace paceline::trace {

inline constexpr int kMaxRanks = 1 << 20;

/// A number from a file as a rank, or nothing when it cannot be one.
inline std::optional<int> as_rank(std::optional<std::int64_t> number) {
  return number && *number >= 0 && *number < kMaxRanks ? std::optional(static_cast<int>(*number))
                                                       : std::nullopt;
}

/// Fate says whether and how a rank ended.
enum class Fate : std::uint8_t {
  /// The source does not say.
  kUnknown,
  /// Alive when the trace was read.
  kRunning,
  kExited,
  kSignalled,
  /// Called MPI_Abort or the like.
  kAborted,
  /// Gone with no record of an exit or a signal, as after SIGKILL or the loss of its host.
  kVanished,
};

/// Ending says how and when a rank ended, or was last seen alive.
struct Ending {
  Fate fate = Fate::kUnknown;
  /// The exit code, the signal or the abort code.
  int code = 0;
  /// When the rank exited, got its signal or aborted, or when `EndWitness` saw it gone.
  Nanoseconds time = kNoTime;
  /// The last sign of life, such as a heartbeat.
  Nanoseconds last_alive = kNoTime;
  /// How long after `last_alive` it may have lived on unseen: the heartbeat's period.
  Nanoseconds heartbeat = 0;
  /// Its library ended it because a peer's message did not fit, which may be either rank's fault.
  bool on_a_message = false;

  bool is_clean_exit() const { return fate == Fate::kExited && code == 0; }
};

/// Backlog is the work that PyTorch had queued for a rank's GPU and last saw unfinished.
struct Backlog {
  enum class Stage : std::uint8_t {
    /// PyTorch did not record when work starts.
    kUnknown,
    kNoneStarted,
    kStarted,
  };
  Stage stage = Stage::kUnknown;
  /// For at least how long none of it finished.
  Nanoseconds lasted = 0;
};

/// BesideWork says what a program did while Gloo's threads were at its last collectives.
enum class BesideWork : std::uint8_t {
  kWaits,
  /// It was blocked, either on the collective's future or on something else.
  kMayWait,
  kGoesOn,
};

/// Rank holds all that is known of one rank.
struct Rank {
  /// Empty when unknown. Ranks of one host share a clock.
  std::string host;
  /// 0 when unknown.
  int pid = 0;
  Ending ending;

  /// In the order of issue within each thread, and so within each communicator.
  std::vector<Operation> operations;
  /// The stacks that issued some of the newest operations, by index into `operations`. They are among the
  /// table's `looks.stacks`.
  std::map<std::size_t, inspect::StackId> call_stacks;
  std::vector<Wait> waits;
  /// A source that keeps only recent operations says here how far the rank got.
  std::vector<Progress> progress;
  /// Where a source has totals, the summary takes its counts from them.
  std::vector<Total> totals;
  /// Events that the source had and lost, as the oldest of a ring.
  std::uint64_t dropped = 0;
  /// Recording stopped early (a full disk, a cut file), so the last operation here was not the rank's last.
  bool cut_short = false;
  /// It may well have made calls, but its file could not be written or read.
  bool record_is_lost = false;
  /// It has queued work on its GPU whose end the record could not have shown, so it may be waiting unseen.
  bool has_unseen_work = false;
  /// At the end, a thread that queues its GPU's work was busy outside all calls, as one is that waits for its
  /// GPU.
  bool is_host_busy = false;
  BesideWork beside_work = BesideWork::kWaits;
  /// The oldest operation that it handed to its GPU and that the GPU has not begun.
  std::optional<Operation> not_begun;
  /// It sends or receives messages that the source leaves out, so it may be waiting where it looks idle.
  bool hides_messages = false;
  /// A flight recorder adds this, for when `operations` do not show what became of queued work.
  std::optional<Backlog> backlog;

  std::deque<Track> tracks;
  std::deque<Counter> counters;
  std::vector<StackSample> stack_samples;
};

/// SourceTraits says what one kind of trace can show. Each reader declares its own, and the analyses ask
/// these questions, never which reader filled the table.
struct SourceTraits {
  /// The `source` of the JSON output: "pytorch-profiler".
  std::string_view name;
  /// The subject of a sentence on what the source cannot show: "A profile".
  std::string_view noun;
  /// It has the operations between ranks, and not only where each rank stands.
  bool lists_operations = true;
  /// It times the work between operations, so clocks can be aligned and stragglers found.
  bool has_times = false;
  /// It shows where each rank stood when the job ended or hung. A profiler stops in the middle of things.
  bool sees_the_end = false;
  /// It is each rank's state at one moment, and does not say how long a wait has lasted.
  bool is_snapshot = false;
  /// It logs each call as it is made, until the process ends, even where it cannot see the work finish.
  bool logs_calls = false;
  /// It lists each send and receive of a batch, with its size.
  bool lists_messages = false;
  /// It can hold an operation twice: as the host's call, and as the device's work.
  bool has_calls_and_kernels = false;
  /// It sees compute kernels, so a GPU with no span is idle.
  bool sees_compute = false;
  /// Scripts expect its Chrome JSON to have absolute times, and an event for each begin and each end.
  bool exports_begins_and_ends = false;
};

/// The traits of Paceline's own recorder, which are also those of a table that is built in memory.
inline constexpr SourceTraits kRecorderTraits{.name = "paceline",
                                              .noun = "Paceline's trace",
                                              .has_times = true,
                                              .sees_the_end = true,
                                              .logs_calls = true,
                                              .lists_messages = true,
                                              .has_calls_and_kernels = true};

/// EventTable holds one job's events, whatever recorded them. References to a rank, track, counter or
/// communicator stay valid as others are added.
class EventTable {
 public:
  SourceTraits source = kRecorderTraits;
  /// At least the highest rank plus one. A rank below it that is not in `ranks` left no file.
  int world_size = 0;
  std::map<int, Rank> ranks;
  std::deque<Communicator> communicators;
  /// What belongs to a host rather than a rank, such as its GPUs' telemetry.
  std::map<std::string, std::deque<Counter>> host_counters;
  Looks looks;
  Names names;
  /// Facts about the reading that are no cause for worry, such as the flavour that was assumed.
  std::vector<std::string> notes;

  /// Adds the rank if it is new. Throws InputError outside [0, kMaxRanks).
  Rank& rank(int number);
  /// A rank that left no file reads as one of which nothing is known.
  const Rank& record_of(int number) const;
  /// The ranks below `world_size` that left no file.
  std::vector<int> missing_ranks() const;
  /// Raises `world_size`. Throws InputError beyond kMaxRanks.
  void expect_ranks(std::int64_t count);

  /// Each of these returns the same id for the same content.
  CommunicatorId communicator_id(std::string_view identity);
  /// Throws InputError for more kinds of call than a CallId can number.
  CallId call_id(const Call& call);
  SpanTypeId span_type_id(const SpanType& type);
  std::uint32_t frame_id(const StackFrame& frame);

  const std::vector<Call>& calls() const { return calls_; }
  const std::vector<SpanType>& span_types() const { return span_types_; }
  const std::vector<StackFrame>& frames() const { return frames_; }
  const Call& call_of(const Operation& operation) const { return calls_[operation.call]; }
  OperationKind kind_of(const Operation& operation) const { return call_of(operation).kind; }
  bool is_message(const Operation& operation) const { return is_point_to_point(kind_of(operation)); }
  const Communicator& communicator_of(const Operation& operation) const {
    return communicators[operation.communicator];
  }
  /// The job's rank of the operation's peer or root, or kNoRank.
  int peer_of(const Operation& operation) const { return communicator_of(operation).rank_at(operation.peer); }
  /// Whether the operation can keep `rank` waiting for another. NCCL launches no kernel for an empty call.
  bool involves_peers(int rank, const Operation& operation) const {
    if (is_message(operation)) return peer_of(operation) != rank;
    return communicator_of(operation).members.size() != 1 &&
           (operation.bytes != 0 || operation.timing != Timing::kEnqueue);
  }

  /// Something was missing or damaged. Repeats are dropped, and a flood is counted instead of kept.
  void warn(std::string message);
  std::vector<std::string> warnings() const;

 private:
  std::vector<Call> calls_;
  std::vector<SpanType> span_types_;
  std::vector<StackFrame> frames_;
  std::map<std::string, CommunicatorId, std::less<>> communicator_ids_;
  std::map<Call, CallId> call_ids_;
  std::map<SpanType, SpanTypeId> span_type_ids_;
  std::map<StackFrame, std::uint32_t> frame_ids_;
  std::vector<std::string> warnings_;
  std::int64_t warnings_left_out_ = 0;
};

}  // namespace paceline::trace
