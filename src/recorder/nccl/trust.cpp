
#include <cstdlib>
#include <cstring>

#include "recorder/core/file.h"
#include "recorder/core/hooks.h"
#include "recorder/core/recording.h"
#include "recorder/nccl/library.h"
#include "recorder/nccl/profiler_interface.h"
#include "recorder/variables.h"

namespace paceline::recorder::nccl {
namespace {

constexpr int kFirstReleaseWithGaps = 22902;
/// From here on, the host does not count a broadcast either.
constexpr int kFirstReleaseWithUncountedGaps = 23100;

/// Habits holds what is remembered of one communicator's latest calls.
struct Habits {
  bool last_call_was_captured;
  /// These two are of its latest broadcast.
  int root;
  std::uint64_t group;
};

/// State holds what is known of this NCCL, and whether its kernels are still asked for.
struct State {
  /// NCCL's own variable, which it reads at each call.
  int* mask;
  /// Why no more kernels are asked for, if that is so.
  Distrust given_up;
  bool a_graph_reports_kernels;
  bool broadcasts_leave_gaps;
  bool gaps_are_uncounted;
  std::uint64_t groups;
  Habits habits[kMaxCommunicators + 1];
} state;
ResetOnFork reset_state(state);

[[gnu::tls_model("initial-exec")]] thread_local std::uint64_t this_group_number = 0;

bool asks_for_kernels() { return state.mask != nullptr && (load(*state.mask) & kKernelChannelEvent) != 0; }

void learn_release(const void* caller) {
  // A static NCCL does not tell its release, and is taken for the newest.
  int release = kFirstReleaseWithUncountedGaps;
  if (void* get_version = symbol_seen_from(caller, "pncclGetVersion")) Real{get_version}(&release);
  const char* batches = std::getenv("NCCL_ALLGATHERV_ENABLE");
  state.broadcasts_leave_gaps =
      release >= kFirstReleaseWithGaps && (batches == nullptr || std::strcmp(batches, "0") != 0);
  state.gaps_are_uncounted = release >= kFirstReleaseWithUncountedGaps;
}

void distrust(const Communicator& communicator, Distrust reason) {
  if (communicator.entry->distrust == Distrust::kNone) communicator.entry->distrust = reason;
}

/// With no more kernels to report, NCCL looks for none in a gap. But a graph keeps the events that it was
/// captured with, and beside such a graph every work without events would be one more gap.
void give_up_kernels(Distrust reason) {
  if (!asks_for_kernels() || load(state.a_graph_reports_kernels)) return;
  store(state.given_up, reason);
  store(*state.mask, load(*state.mask) & ~kKernelChannelEvent);
  for (std::uint64_t number = 1; const Communicator* each = communicator_numbered(number); ++number) {
    if (each->entry->library == Library::kNcclDevice) distrust(*each, reason);
  }
}

}  // namespace

bool ask_for_events(int version, int* mask, const void* caller) {
  auto wanted = number_variable(kNcclEventsVariable, kKernelEvents);
  // Before 2.28.3, which brought version 5, kernel events make an uneven all-to-all fail with an internal
  // error, and RCCL can crash in an all-to-all with any event.
  if (version < 5) wanted = symbol_seen_from(caller, "hipGetDevice") != nullptr ? 0 : wanted & ~kKernelEvents;
  int events = kGroupEvent | kCollectiveEvent | kMessageEvent;
  if (version >= 5) events |= kGroupCallEvent | kCollectiveCallEvent | kMessageCallEvent;
  if ((wanted & kKernelEvents) != 0 && load(state.given_up) == Distrust::kNone) events |= kKernelChannelEvent;
  if ((wanted & (kProxyEvents | kStepEvents)) != 0) events |= kProxyOperationEvent;
  if ((wanted & kStepEvents) != 0) events |= kProxyStepEvent;
  const bool asks = wanted != 0 && ensure_recording();
  store(*mask, asks ? events : 0);
  if (!asks) return false;
  learn_release(caller);
  state.mask = mask;
  return true;
}

bool reports_kernels(const Communicator& communicator) {
  return asks_for_kernels() && communicator.entry->distrust == Distrust::kNone;
}

void note_communicator(const Communicator& communicator) {
  communicator.entry->distrust = load(state.given_up);
  if (asks_for_kernels() || load(state.given_up) != Distrust::kNone)
    communicator.entry->flags |= kReportsKernels;
}

/// The host counts a captured broadcast once, however often it is replayed. By the time that one is seen, the
/// operations before it in the graph have their events for good, so no captured operation may have any.
void note_capture() {
  if (state.broadcasts_leave_gaps) give_up_kernels(Distrust::kGraph);
}

void note_group() { this_group_number = fetch_add(state.groups, 1) + 1; }

void note_call(const Communicator& communicator, bool captured) {
  store(state.habits[communicator.number].last_call_was_captured, captured);
  if (captured && asks_for_kernels()) store(state.a_graph_reports_kernels, true);
}

/// A gap does no harm while the counts agree. They part at a captured broadcast, and at those that one group
/// sends from several roots.
void note_broadcast(const Communicator& communicator, int root, bool captured) {
  Habits& habits = state.habits[communicator.number];
  const bool has_several_roots = habits.group == this_group_number && habits.root != root;
  habits.group = this_group_number;
  habits.root = root;
  const bool counts_agree = !state.gaps_are_uncounted && !captured && !has_several_roots &&
                            communicator.entry->distrust == Distrust::kNone;
  if (!state.broadcasts_leave_gaps || counts_agree || !asks_for_kernels()) return;
  distrust(communicator, Distrust::kBroadcast);
  give_up_kernels(Distrust::kBroadcast);
}

/// The host does not count a send to oneself, which every all-to-all, gather and scatter has.
void note_message(const Communicator& communicator, int peer) {
  if (peer == communicator.rank && asks_for_kernels()) distrust(communicator, Distrust::kSendToSelf);
}

/// The host counts a launch if the communicator's latest call was captured, and else has counted it at the
/// call. So it misses a replay after an ordinary call, and counts twice a call that a capture has overtaken.
void note_launch(const Communicator& communicator, bool replayed) {
  if (asks_for_kernels() && replayed != load(state.habits[communicator.number].last_call_was_captured))
    distrust(communicator, Distrust::kGraphsBesideCalls);
}

}  // namespace paceline::recorder::nccl
