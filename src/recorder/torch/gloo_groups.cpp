// Making and naming Gloo's groups.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/handle_map.h"
#include "recorder/core/heartbeat.h"
#include "recorder/core/lane.h"
#include "recorder/core/recording.h"
#include "recorder/torch/dumps.h"
#include "recorder/torch/gloo.h"
#include "recorder/torch/library.h"
#include "recorder/variables.h"

#define PACELINE_MAKE_GROUP                                                                              \
  "_ZN4c10d16ProcessGroupGlooC1ERKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_" \
  "null_typeIS3_EEEEiiNS2_INS0_7OptionsENS5_ISA_EEEE"
#define PACELINE_JOIN_KEY "_ZN4c10d11PrefixStore7joinKeyERK" PACELINE_MANGLED_STRING
#define PACELINE_DESCRIBE_GROUP "_ZN4c10d12ProcessGroup12setGroupDescERK" PACELINE_MANGLED_STRING
#define PACELINE_ENFORCE_NOT_MET "_ZN4gloo13EnforceNotMetC1EPKciS2_RK" PACELINE_MANGLED_STRING

namespace paceline::recorder::torch {
namespace {

/// Groups holds the communicator's number for each of Gloo's process groups.
struct Groups {
  pthread_mutex_t mutex;
  HandleMap<std::uint16_t, 14> numbers;
  std::uint32_t count;
  Communicator* first;
  /// PyTorch describes a group just after it has made it.
  Communicator* undescribed;
  char undescribed_name[80];
} groups;
ResetOnFork reset_groups(groups);

/// The prefix of the rendezvous keys of the group that this thread is making, such as
/// "default_pg/0//cpu//0". It is equal on all members, and no other group of that store has it.
[[gnu::tls_model("initial-exec")]] thread_local Text* rendezvous_prefix = nullptr;

/// PyTorch puts a group's name before its device's, and ends each with two slashes.
std::string_view name_in(std::string_view place) {
  for (int part = 0; part < 2; ++part) {
    const std::size_t end = place.rfind("//");
    if (end == place.npos) return {};
    place.remove_suffix(place.size() - end);
  }
  place.remove_prefix(place.rfind('/') + 1);
  return place;
}

void add_group(const void* group, int rank, int size, std::string_view place) {
  const Locked locked(groups.mutex);
  Text name;
  if (!name_in(place).empty()) name << "group " << name_in(place);
  Communicator* added = add_communicator(Library::kGloo, name.view());
  if (!groups.numbers.set(address_of(group), added != nullptr ? added->number : 0))
    raise_flag(kLostCommunicators);
  if (added == nullptr) return;
  set_shape(*added, rank, size);
  // PyTorch numbers a group's collectives from 1.
  added->entry->collectives = 1;
  if (place.empty() && size != header().world_size) {
    set_anonymous(*added);
  } else {
    set_identity(*added, mix(hash_of(place), size), rank);
  }
  if (fetch_add(groups.count, 1) == 0) store(groups.first, added);
  groups.undescribed = name.view().empty() ? nullptr : added;
  copy_text(groups.undescribed_name, name.view());
}

FlightRecorder flight_recorder;
ResetOnFork reset_flight_recorder(flight_recorder);

/// Returns whether a collective is unfinished.
bool write_dump() {
  bool is_unfinished = false;
  flight_recorder.remove();
  flight_recorder.read(true, [&](std::string_view dump) {
    flight_recorder.write(dump);
    constexpr std::string_view kUnfinished = "\"retired\":false";
    is_unfinished = memmem(dump.data(), dump.size(), kUnfinished.data(), kUnfinished.size()) != nullptr;
  });
  return is_unfinished;
}

/// GlooWatch keeps a dump of the flight recorder while the rank stands still.
class GlooWatch {
 public:
  explicit GlooWatch(LaneHeader& lane) : lane_(lane) {}

  void look() {
    const std::int64_t now = anchor_now().monotonic;
    std::uint64_t counts = gloo_moves();
    if (!records_gloo_calls())
      flight_recorder.read(false, [&](std::string_view dump) { counts = hash_of(dump); });
    if (counts != counts_) {
      counts_ = counts;
      moved(now);
    } else if (!is_still_ && patience_.has_run_out(now - moved_at_)) {
      is_still_ = has_dump_ = true;
      was_unfinished_ = write_dump();
      // Recorded calls tell better whether the rank waits.
      if (was_unfinished_ && !records_gloo_calls()) lane_.progress |= 1;
    }
  }

 private:
  void moved(std::int64_t now) {
    if (is_still_) patience_.learn(now - moved_at_);
    // A wait that ends may have timed out, and then the rank is about to be killed.
    const bool was_waiting = std::exchange(was_unfinished_, false);
    if (was_waiting) {
      write_dump();
    } else if (has_dump_) {
      flight_recorder.remove();
    }
    has_dump_ = was_waiting;
    is_still_ = false;
    moved_at_ = now;
    lane_.progress = (lane_.progress | 1) + 1;
  }

  LaneHeader& lane_;
  std::uint64_t counts_ = 0;
  std::int64_t moved_at_ = anchor_now().monotonic;
  Patience patience_;
  bool is_still_ = false;
  bool has_dump_ = false;
  bool was_unfinished_ = false;
};

bool has_only_gloo_groups() { return header().communicators == load(groups.count); }

void at_exit(int, void*) {
  // Beside NCCL's or MPI's calls, the dump would not be read.
  if (flight_recorder.is_open() && has_only_gloo_groups() && stop_looking()) write_dump();
}

/// `address` is in PyTorch's library. Only the first call in a process does anything.
void keep_gloo_dumps(int rank, const void* address) {
  if (!flight_recorder.open("_ZN4c10d18dump_fr_trace_jsonB5cxx11Ebb", address)) return;
  flight_recorder.choose_file(kGlooDumpFolder, header().world_rank >= 0 ? header().world_rank : rank);
  static bool handler_is_set = false;
  if (replace(handler_is_set, false, true)) on_exit(at_exit, nullptr);
  start_thread(keep_watch<GlooWatch>);
}

}  // namespace

Communicator* gloo_communicator(const void* group) {
  return communicator_numbered(groups.numbers.find(address_of(group)));
}

Communicator* first_gloo_communicator() { return load(groups.first); }

/// c10d::ProcessGroupGloo's constructor.
PACELINE_EXPORT void make_gloo_group(void* group, void* store, int rank, int size,
                                     void* options) __asm__(PACELINE_MAKE_GROUP);
void make_gloo_group(void* group, void* store, int rank, int size, void* options) {
  const auto real = PACELINE_ORIGINAL(make_gloo_group, PACELINE_MAKE_GROUP);
  const auto* library = reinterpret_cast<const void*>(real);
  if (!borrow_cxx_runtime(library)) return real(group, store, rank, size, options);
  Text place;
  rendezvous_prefix = &place;
  noting_exceptions([&] { real(group, store, rank, size, options); }, [] { rendezvous_prefix = nullptr; });
  rendezvous_prefix = nullptr;

  const KeepErrno keep;
  if (!ensure_recording()) return;
  // The first group is the whole job. Under torch.multiprocessing no launcher has said so.
  if (header().world_size < size && has_only_gloo_groups()) set_world(rank, size);
  if (start_recording_gloo_calls(library)) add_group(group, rank, size, place.view());
  keep_gloo_dumps(rank, library);
}

/// c10d::PrefixStore::joinKey. Stores are nested, so the longest key is the whole one.
PACELINE_EXPORT String join_store_key(void* store, const String& key) __asm__(PACELINE_JOIN_KEY);
String join_store_key(void* store, const String& key) {
  // The copy constructor is never defined, so this links only if the string is made in the caller's place.
  String joined = PACELINE_ORIGINAL(join_store_key, PACELINE_JOIN_KEY)(store, key);
  const std::size_t end = rendezvous_prefix != nullptr ? joined.text().rfind('/') : std::string_view::npos;
  if (end != std::string_view::npos && end > rendezvous_prefix->view().size())
    (*rendezvous_prefix = {}) << std::string_view(joined.bytes, end);
  return joined;
}

/// c10d::ProcessGroup::setGroupDesc.
PACELINE_EXPORT void describe_group(void* group, const String& description) __asm__(PACELINE_DESCRIBE_GROUP);
void describe_group(void* group, const String& description) {
  PACELINE_ORIGINAL(describe_group, PACELINE_DESCRIBE_GROUP)(group, description);
  if (first_gloo_communicator() == nullptr) return;
  const KeepErrno keep;
  const Locked locked(groups.mutex);
  if (groups.undescribed != nullptr && description.size > 0 && description.text() != "undefined") {
    Text name;
    name << groups.undescribed_name << " ("
         << std::string_view(description.bytes, std::min<std::size_t>(description.size, 100)) << ")";
    add_note(NoteKind::kCommunicatorName, groups.undescribed->number, name.view());
  }
  groups.undescribed = nullptr;
}

/// gloo::EnforceNotMet's constructor. Gloo's network thread throws one for a message that does not fit, and
/// nothing catches it. Noting that here leaves the dying process nothing to do.
PACELINE_EXPORT void make_gloo_error(void* error, const char* file, int line, const char* condition,
                                     const String& message) __asm__(PACELINE_ENFORCE_NOT_MET);
void make_gloo_error(void* error, const char* file, int line, const char* condition, const String& message) {
  if (file_start() != nullptr && std::string_view(condition).starts_with("op.preamble."))
    raise_flag(kRefusedMessage);
  // It is looked up each time, since a process may hold other copies of Gloo than PyTorch's.
  void* real = real_function(PACELINE_ENFORCE_NOT_MET, reinterpret_cast<void*>(make_gloo_error),
                             __builtin_return_address(0));
  reinterpret_cast<decltype(&make_gloo_error)>(real)(error, file, line, condition, message);
}

void drop_gloo_dump() {
  if (flight_recorder.is_open()) flight_recorder.remove();
}

}  // namespace paceline::recorder::torch
