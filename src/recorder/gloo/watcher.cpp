#include "recorder/gloo/watcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "recorder/core/clock.h"
#include "recorder/core/communicators.h"
#include "recorder/core/file.h"
#include "recorder/core/hooks.h"
#include "recorder/core/keeper.h"
#include "recorder/core/lane.h"
#include "recorder/core/recording.h"

// A mangled name spells out the signature, so a PyTorch in which one differs is simply left alone.
#define PACELINE_GLOO_CONSTRUCTOR                                                                        \
  "_ZN4c10d16ProcessGroupGlooC1ERKN3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_" \
  "null_typeIS3_EEEEiiNS2_INS0_7OptionsENS5_ISA_EEEE"

namespace paceline::recorder {
namespace {

constexpr const char* kDumpFunction = "_ZN4c10d18dump_fr_trace_jsonB5cxx11Ebb";
constexpr std::int64_t kSecond = 1'000'000'000;
/// A dump takes tens of milliseconds and a megabyte. After this many, only an unusual pause is worth one.
constexpr int kEagerDumps = 8;
constexpr std::int64_t kMostPatience = 60 * kSecond;

/// Laid out as libstdc++'s string, whose code this library must not link.
struct Json {
  char* bytes;
  std::size_t size;
  char room[16];

  Json(const Json&) = delete;
  ~Json();
  std::string_view text() const { return {bytes, size}; }
};

struct Watcher {
  /// Held while PyTorch is asked, so that the process neither forks nor exits meanwhile.
  pthread_mutex_t mutex;
  Json (*dump)(bool with_collectives, bool only_active);
  void (*release)(void*);
  int pid;
  bool has_exited;
  char path[4096];
} watcher;
ResetOnFork reset_watcher(watcher);

Json::~Json() {
  if (bytes != room) watcher.release(bytes);
}

void remove_dump() { syscall(SYS_unlinkat, AT_FDCWD, watcher.path, 0); }

bool write_at(int fd, std::string_view bytes, long offset) {
  return syscall(SYS_pwrite64, fd, bytes.data(), bytes.size(), offset) == static_cast<long>(bytes.size());
}

/// Returns whether a collective is unfinished.
bool write_dump() {
  const Json json = watcher.dump(true, false);
  const std::string_view text = json.text();
  remove_dump();
  const int fd = text.empty() ? -1 : open_path(watcher.path, O_WRONLY | O_CREAT | O_EXCL);
  if (fd >= 0) {
    // The opening brace comes last, so that nobody takes a part for a dump.
    if (!write_at(fd, {text.data() + 1, text.size() - 1}, 1) || !write_at(fd, "{", 0)) remove_dump();
    close_descriptor(fd);
  }
  constexpr std::string_view kUnfinished = "\"retired\":false";
  return memmem(text.data(), text.size(), kUnfinished.data(), kUnfinished.size()) != nullptr;
}

class Watch {
 public:
  explicit Watch(LaneHeader& lane) : lane_(lane) {}

  void look() {
    const std::int64_t now = anchor_now().monotonic;
    // Without the collectives, a dump has only each group's counts, and takes microseconds.
    const std::uint64_t counts = hash_of(watcher.dump(false, true).text());
    if (counts != counts_) {
      counts_ = counts;
      moved(now);
    } else if (!is_still_ && now - moved_at_ >= patience_) {
      is_still_ = has_dump_ = true;
      if (write_dump()) lane_.progress |= 1;
    }
  }

 private:
  void moved(std::int64_t now) {
    if (is_still_ && ++dumps_ >= kEagerDumps) patience_ = std::min(2 * (now - moved_at_), kMostPatience);
    // A wait that ends may have timed out, and then the rank is about to be killed.
    const bool was_waiting = lane_.progress % 2 == 1;
    if (was_waiting) {
      write_dump();
    } else if (has_dump_) {
      remove_dump();
    }
    has_dump_ = was_waiting;
    is_still_ = false;
    moved_at_ = now;
    lane_.progress = (lane_.progress | 1) + 1;
  }

  LaneHeader& lane_;
  std::uint64_t counts_ = 0;
  std::int64_t moved_at_ = 0;
  std::int64_t patience_ = kSecond;
  int dumps_ = 0;
  bool is_still_ = false;
  bool has_dump_ = false;
};

void* keep_watch(void*) {
  prctl(PR_SET_NAME, "paceline");
  const Lane* lane = current_lane();
  if (lane == nullptr) return nullptr;
  // A program may end by letting its main thread go.
  for (Watch watch(*lane->header); own_status().state != 'Z'; sleep_nanoseconds(kHeartbeatNanoseconds)) {
    const Locked locked(watcher.mutex);
    if (watcher.has_exited) break;
    watch.look();
  }
  return nullptr;
}

void at_exit(int, void*) {
  if (watcher.pid != getpid()) return;
  const Locked locked(watcher.mutex);
  watcher.has_exited = true;
  // Beside NCCL's or MPI's calls, the dump would not be read.
  if (header().communicators == 0) write_dump();
}

/// PyTorch's own libraries are mostly outside the global scope.
void* torch_symbol(const char* name, const void* caller) {
  if (void* found = next_symbol(name)) return found;
  if (void* found = symbol_in("libtorch_cpu.so", name)) return found;
  return symbol_seen_from(caller, name);
}

void start_watching(int rank, int size, const void* caller) {
  const KeepErrno keep;
  void* dump = torch_symbol(kDumpFunction, caller);
  void* release = torch_symbol("_ZdlPv", caller);
  if (dump == nullptr || release == nullptr || !ensure_recording() || !replace(watcher.pid, 0, getpid()))
    return;
  watcher.dump = reinterpret_cast<decltype(watcher.dump)>(dump);
  watcher.release = reinterpret_cast<decltype(watcher.release)>(release);

  // The first group is the whole job. Under torch.multiprocessing no launcher has said so.
  if (header().world_size < size && header().communicators == 0) set_world(rank, size);
  Text path;
  path << trace_folder() << "/gloo";
  syscall(SYS_mkdirat, AT_FDCWD, path.c_str(), 0777);
  path << "/rank_" << (header().world_rank >= 0 ? header().world_rank : rank) << ".json";
  copy_text(watcher.path, path.view());
  // That of the rank's earlier life, after an elastic restart.
  remove_dump();

  static bool handlers_are_set = false;
  if (!handlers_are_set) {
    handlers_are_set = true;
    pthread_atfork([] { pthread_mutex_lock(&watcher.mutex); }, [] { pthread_mutex_unlock(&watcher.mutex); },
                   nullptr);
    on_exit(at_exit, nullptr);
  }
  start_thread(keep_watch);
}

}  // namespace

void drop_gloo_dump() {
  if (watcher.pid == getpid()) remove_dump();
}

/// c10d::ProcessGroupGloo's constructor. Its exceptions pass through.
PACELINE_EXPORT void make_gloo_group(void* group, void* store, int rank, int size,
                                     void* options) __asm__(PACELINE_GLOO_CONSTRUCTOR);

void make_gloo_group(void* group, void* store, int rank, int size, void* options) {
  const void* caller = __builtin_return_address(0);
  reinterpret_cast<decltype(&make_gloo_group)>(torch_symbol(PACELINE_GLOO_CONSTRUCTOR, caller))(
      group, store, rank, size, options);
  start_watching(rank, size, caller);
}

}  // namespace paceline::recorder
