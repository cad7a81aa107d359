#include "recorder/sampling/sampler.h"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/hooks.h"
#include "recorder/core/lane.h"
#include "recorder/core/recording.h"

namespace paceline::recorder {
namespace {

constexpr std::size_t kMaxFrames = 14 * kFramesInRecord;
constexpr std::size_t kMaxThreads = 1024;
constexpr std::size_t kQueueSize = 4096;

/// Slot says whether a place in the queue holds a sample.
enum class Slot { kFree, kBusy, kReady };

/// Sample is one stack in the queue. A handler may have interrupted its thread's own writing, so it leaves
/// the lane alone.
struct Sample {
  Slot state;
  int thread;
  std::uint64_t time;
  std::size_t depth;
  std::uint64_t frames[kMaxFrames];
};

/// Timer is the timer of one thread's CPU time.
struct Timer {
  int thread;
  int id;
  bool seen;
};

/// Sampler holds the timers, and the queue of samples that are not yet written.
struct Sampler {
  std::size_t timer_count;
  Timer timers[kMaxThreads];
  std::size_t next;
  Sample queue[kQueueSize];
} sampler;
ResetOnFork reset_sampler(sampler);

bool start_timer(int thread, int& id) {
  // The kernel's encoding of "this thread's time on a CPU".
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGPROF;
  event.sigev_value.sival_ptr = &sampler;
  event._sigev_un._tid = thread;
  if (syscall(SYS_timer_create, clock, &event, &id) != 0) return false;
  const std::int64_t period = 1'000'000'000 / settings().sample_hz;
  const timespec interval = {period / 1'000'000'000, period % 1'000'000'000};
  const itimerspec times = {interval, interval};
  syscall(SYS_timer_settime, id, 0, &times, nullptr);
  return true;
}

void see_thread(int thread) {
  const std::span timers(sampler.timers, sampler.timer_count);
  if (const auto known = std::ranges::find(timers, thread, &Timer::thread); known != timers.end()) {
    known->seen = true;
  } else if (int id = 0; timers.size() < kMaxThreads && start_timer(thread, id)) {
    sampler.timers[sampler.timer_count++] = {thread, id, true};
  } else if (timers.size() == kMaxThreads || errno != EINVAL) {
    // EINVAL only says that the thread has just ended.
    raise_flag(kLostSamples);
  }
}

void follow_threads() {
  const int folder = open_path("/proc/self/task", O_RDONLY | O_DIRECTORY);
  if (folder < 0) return raise_flag(kLostSamples);
  const int heartbeat_thread = thread_id();
  alignas(dirent64) char buffer[4096];
  for (long size; (size = syscall(SYS_getdents64, folder, buffer, sizeof(buffer))) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + offset);
      const auto thread = static_cast<int>(leading_number(entry->d_name, 0));
      if (thread != 0 && thread != heartbeat_thread) see_thread(thread);
      offset += entry->d_reclen;
    }
  }
  close_descriptor(folder);
  for (std::size_t index = sampler.timer_count; index-- > 0;) {
    Timer& timer = sampler.timers[index];
    if (!timer.seen) {
      syscall(SYS_timer_delete, timer.id);
      timer = sampler.timers[--sampler.timer_count];
    }
    timer.seen = false;
  }
}

void write_sample(Lane& lane, const Sample& sample) {
  lane.append(
      {.kind = RecordKind::kSample, .begin = sample.time, .count = sample.depth, .peer = sample.thread});
  for (std::size_t first = 0; first < sample.depth; first += kFramesInRecord) {
    Record record = {.kind = RecordKind::kFrames};
    std::memcpy(reinterpret_cast<char*>(&record) + offsetof(Frames, addresses), sample.frames + first,
                sizeof(Frames::addresses));
    lane.append(record);
  }
}

constexpr std::size_t kMaxModules = 8192;

/// Loaded is a program or library in this process's memory.
struct Loaded {
  std::uintptr_t start;
  std::uintptr_t end;
  UnwindTables tables;
  /// The start of its index, by which it is told from whatever is later loaded in its place.
  char fingerprint[16];
};

/// Modules lists all that was ever loaded, in order.
struct Modules {
  pthread_mutex_t mutex;
  unsigned long long loads_seen;
  std::size_t count;
  Loaded all[kMaxModules];
} modules;
ResetOnFork reset_modules(modules);

void read_build_id(std::uintptr_t notes, std::size_t size, Module& module) {
  const auto padded = [](std::size_t length) { return (length + 3) / 4 * 4; };
  for (std::size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
    const ElfW(Nhdr)* note = Word{notes + offset};
    const std::size_t content = offset + sizeof(*note) + padded(note->n_namesz);
    offset = content + padded(note->n_descsz);
    if (note->n_type != NT_GNU_BUILD_ID || offset > size || note->n_descsz > sizeof(module.build_id))
      continue;
    module.build_id_size = note->n_descsz;
    std::memcpy(module.build_id, static_cast<const void*>(Word{notes + content}), note->n_descsz);
  }
}

Loaded describe(const dl_phdr_info& library, Module& module) {
  const std::span segments(library.dlpi_phdr, library.dlpi_phnum);
  Loaded loaded = {.start = ~std::uintptr_t{0}};
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_GNU_EH_FRAME && segment.p_memsz >= sizeof(loaded.fingerprint))
      loaded.tables.index = library.dlpi_addr + segment.p_vaddr;
  }
  for (const ElfW(Phdr) & segment : segments) {
    const std::uintptr_t start = library.dlpi_addr + segment.p_vaddr;
    const std::uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_NOTE && segment.p_align <= 4) read_build_id(start, segment.p_memsz, module);
    if (segment.p_type != PT_LOAD) continue;
    loaded.start = std::min(loaded.start, start);
    loaded.end = std::max(loaded.end, end);
    if (loaded.tables.index < start || loaded.tables.index >= end) continue;
    loaded.tables.start = start;
    loaded.tables.end = end;
    std::memcpy(loaded.fingerprint, static_cast<const void*>(Word{loaded.tables.index}),
                sizeof(loaded.fingerprint));
  }
  return loaded;
}

/// The newest first, since addresses are reused.
const Loaded* holder_of(std::uintptr_t address) {
  for (std::size_t index = load(modules.count); index-- > 0;) {
    if (address >= modules.all[index].start && address < modules.all[index].end) return &modules.all[index];
  }
  return nullptr;
}

Text path_of(const char* name) {
  Text path;
  char buffer[4096] = {};
  if (name == nullptr || name[0] == '\0') {
    if (readlink("/proc/self/exe", buffer, sizeof(buffer) - 1) > 0) path << buffer;
    return path;
  }
  if (name[0] != '/' && std::strchr(name, '/') != nullptr && getcwd(buffer, sizeof(buffer)) != nullptr)
    path << buffer << "/";
  return path << name;
}

int see_library(dl_phdr_info* library, std::size_t, void* loads) {
  *static_cast<unsigned long long*>(loads) = library->dlpi_adds;
  if (library->dlpi_adds == modules.loads_seen) return 1;
  Module module = {.loaded = ticks(), .bias = library->dlpi_addr};
  const Loaded loaded = describe(*library, module);
  const Loaded* known = holder_of(loaded.start);
  if (known != nullptr && std::memcmp(known, &loaded, sizeof(loaded)) == 0) return 0;
  if (loaded.end == 0 || modules.count == kMaxModules) return 0;
  modules.all[modules.count] = loaded;
  store(modules.count, modules.count + 1);
  module.start = loaded.start;
  module.end = loaded.end;
  const bool is_recorder = address_of(&modules) >= loaded.start && address_of(&modules) < loaded.end;
  add_note(NoteKind::kModule, is_recorder ? 1 : 0, bytes_of(&module), path_of(library->dlpi_name).view());
  return 0;
}

/// On the heartbeat thread, this writes down the libraries that have been loaded since the last call.
void follow_modules() {
  // A child that is forked while the loader's list is locked could never load a library.
  static bool guards_forks = false;
  if (!guards_forks) {
    guards_forks = true;
    pthread_atfork([] { pthread_mutex_lock(&modules.mutex); }, [] { pthread_mutex_unlock(&modules.mutex); },
                   [] { modules.mutex = {}; });
  }
  const Locked locked(modules.mutex);
  unsigned long long loads = 0;
  dl_iterate_phdr(see_library, &loads);
  modules.loads_seen = loads;
}

}  // namespace

void tend_sampler() {
  follow_modules();
  follow_threads();
  write_samples();
}

bool take_sample(const siginfo_t& info, const void* context) {
  if (info.si_code != SI_TIMER || info.si_value.sival_ptr != &sampler) return false;
  Sample& sample = sampler.queue[fetch_add(sampler.next, 1) % kQueueSize];
  if (!replace(sample.state, Slot::kFree, Slot::kBusy)) {
    raise_flag(kLostSamples);
    return true;
  }
  sample.thread = thread_id();
  sample.time = ticks();
  sample.depth = unwind(*static_cast<const ucontext_t*>(context), sample.frames);
  store(sample.state, Slot::kReady);
  return true;
}

void write_samples() {
  const std::size_t oldest = load(sampler.next);
  for (std::size_t index = oldest; index < oldest + kQueueSize; ++index) {
    Sample& sample = sampler.queue[index % kQueueSize];
    if (load(sample.state) != Slot::kReady || !replace(sample.state, Slot::kReady, Slot::kBusy)) continue;
    if (Lane* lane = current_lane()) write_sample(*lane, sample);
    store(sample.state, Slot::kFree);
  }
}

UnwindTables tables_for(std::uintptr_t address) {
  const Loaded* holder = holder_of(address);
  if (holder == nullptr || holder->tables.end == 0) return {};
  const UnwindTables& tables = holder->tables;
  const bool is_there = is_readable(tables.index) && is_readable(tables.index + 8) &&
                        std::memcmp(static_cast<const void*>(Word{tables.index}), holder->fingerprint,
                                    sizeof(holder->fingerprint)) == 0;
  return is_there ? tables : UnwindTables{};
}

}  // namespace paceline::recorder
