#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "trace/readers/kineto/call_facts.h"
#include "trace/table.h"

namespace paceline::trace::kineto {

/// Where a span lies among a rank's tracks.
struct SpanPlace {
  std::size_t track = 0;
  std::size_t span = 0;
};

/// One rank's part in a collective, or a send or receive, before it is matched with the other ranks'.
struct Collective {
  /// It lacks its communicator and its sequence number.
  Operation operation;
  SpanPlace place;
  /// Into the rank's groups.
  std::size_t group = 0;
  /// PyTorch's own count, which only recent versions write.
  std::optional<std::int64_t> sequence;
};

struct RankCollectives {
  /// By the time at which they began.
  std::vector<Collective> collectives;
  std::vector<Group> groups;
};

/// Gathers the events of one file that tell of communication, in whatever order they come, and joins each
/// kernel to the calls that launched it.
class CollectiveFinder {
 public:
  /// False for an event that will never stand for an operation, and so needs no span.
  static bool needs_span(const Event& event);

  /// `place.span` matters only where `needs_span` holds.
  void add_host_event(const Event& event, SpanPlace place);
  void add_kernel(const Event& event, SpanPlace place);

  /// Takes the times from the spans in `tracks`.
  RankCollectives finish(const std::deque<Track>& tracks, EventTable& table);

 private:
  /// The more trustworthy comes first.
  enum class Origin : std::uint8_t { kParameters, kAnnotation, kOperator };

  struct HostCall {
    Nanoseconds begin;
    Nanoseconds end;
    Origin origin;
    CallFacts facts;
  };
  struct Moment {
    std::size_t track;
    Nanoseconds time;
  };
  struct Sighting {
    SpanPlace place;
    CallFacts facts;
    std::optional<std::int64_t> correlation;
    std::optional<OperationKind> kind_in_name;
  };

  /// Adds what the calls that were under way know. Returns the most trustworthy of them, or null.
  const HostCall* consult_calls(Moment moment, CallFacts& facts) const;
  void add_kernel_collectives(const std::deque<Track>& tracks, EventTable& table);
  void add_collective(const Sighting& sighting, Timing timing, const std::deque<Track>& tracks,
                      EventTable& table);

  /// By track.
  std::map<std::size_t, std::vector<HostCall>> calls_;
  /// By correlation.
  std::unordered_map<std::int64_t, Moment> launches_;
  std::vector<Sighting> kernels_;
  std::vector<Sighting> nccl_annotations_;
  std::vector<Sighting> gloo_annotations_;
  /// By name and size.
  std::map<std::pair<std::string, int>, std::size_t> group_places_;
  RankCollectives found_;
};

}  // namespace paceline::trace::kineto
