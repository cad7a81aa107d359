#include "recorder/core/recording.h"

#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/heartbeat.h"
#include "recorder/core/hooks.h"
#include "recorder/core/lane.h"
#include "recorder/core/signals.h"
#include "recorder/core/system.h"
#include "recorder/sampling/sampler.h"
#include "recorder/torch/gloo.h"
#include "recorder/variables.h"

namespace paceline::recorder {
namespace {

/// Stage says whether this process records.
enum class Stage { kNotBegun, kOn, kOff };

/// Recording holds the stage and the settings, which a forked child forgets.
struct Recording {
  pthread_mutex_t mutex;
  Stage stage;
  Settings settings;
} recording;
ResetOnFork reset_recording(recording);

/// Request holds what the variables said when the library was loaded, since a program may clear them.
struct Request {
  bool was_read;
  char folder[4096];
  Settings settings;
  bool tracer_frames;
} request;

void read_request() {
  if (request.was_read) return;
  request.was_read = true;
  if (const char* folder = std::getenv(kFolderVariable)) copy_text(request.folder, folder);
  constexpr std::int64_t kUnit = kBlockUnit;
  request.settings = {
      .full = number_variable(kFullVariable, 0) == 1,
      .ring_bytes = static_cast<std::size_t>(
          std::clamp(number_variable(kRingBytesVariable, 64 * kUnit), kUnit, kUnit << 14)),
      .sample_hz = static_cast<int>(std::min<std::int64_t>(number_variable(kSampleHzVariable, 0), 1000)),
  };
  request.tracer_frames = number_variable(kTracerFramesVariable, 0) == 1;
}

void start_afresh_in_child() {
  const KeepErrno keep;
  detach_file();
  this_lane = nullptr;
  end_guard();
  ResetOnFork::reset_all();
}

void at_exit(int status, void*) {
  note_end(End::kExit, status & 0xff);
  if (file_start() != nullptr && settings().sample_hz > 0) write_samples();
}

bool start() {
  read_request();
  if (request.folder[0] == '\0') return false;
  static bool handlers_are_set = false;
  if (!handlers_are_set) {
    handlers_are_set = true;
    pthread_atfork(nullptr, nullptr, start_afresh_in_child);
    watch_thread_ends();
    on_exit(at_exit, nullptr);
  }
  recording.settings = request.settings;
  // The file can be cut from the moment that it exists.
  watch_signals();
  guard_thread();
  if (!create_file(request.folder)) return false;
  if (settings().full) raise_flag(kKeepsEverything);
  if (request.tracer_frames) raise_flag(kShowTracerFrames);
  header().sample_hz = settings().sample_hz;
  start_heartbeat();
  return true;
}

void (*next_exit)(int) = nullptr;

[[gnu::constructor]] void when_loaded() {
  read_request();
  if (request.folder[0] != '\0' && file_start() == nullptr) note_earlier_image(request.folder);
  next_exit = reinterpret_cast<void (*)(int)>(next_symbol("_exit"));
}

[[noreturn]] void exit_at_once(int status) {
  note_end(End::kExit, status & 0xff);
  // Whatever the dump shows it waiting for has come.
  if (status == 0) torch::drop_gloo_dump();
  if (next_exit != nullptr) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

/// RankVariables names the variables in which one launcher gives the rank and the job's size.
struct RankVariables {
  const char* rank;
  const char* size;
  bool is_of_mpi = false;
};

/// The innermost launcher first: torchrun is often started by srun or mpirun.
constexpr RankVariables kLaunchers[] = {{"RANK", "WORLD_SIZE"},
                                        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true},
                                        {"PMI_RANK", "PMI_SIZE", true},
                                        {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", true},
                                        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

Announced first_announced(bool only_mpi) {
  for (const RankVariables& launcher : kLaunchers) {
    if (only_mpi && !launcher.is_of_mpi) continue;
    const std::int64_t rank = number_variable(launcher.rank, -1);
    const std::int64_t size = number_variable(launcher.size, 0);
    if (rank >= 0 && rank < size && size <= std::numeric_limits<std::int32_t>::max())
      return {static_cast<std::int32_t>(rank), static_cast<std::int32_t>(size)};
  }
  return {};
}

std::uint64_t pid_namespace() {
  constexpr std::string_view kPrefix = "pid:[";
  char link[64] = {};
  if (readlink("/proc/self/ns/pid", link, sizeof(link) - 1) < 0) return 0;
  return leading_number(link + kPrefix.size(), 0);
}

}  // namespace

bool ensure_recording() {
  if (load(recording.stage) == Stage::kNotBegun) {
    const KeepErrno keep;
    const Locked locked(recording.mutex);
    if (recording.stage == Stage::kNotBegun) store(recording.stage, start() ? Stage::kOn : Stage::kOff);
  }
  if (recording.stage != Stage::kOn) return false;
  guard_thread();
  return true;
}

const Settings& settings() { return recording.settings; }

const char* trace_folder() { return request.folder; }

void note_end(End kind, int code) {
  if (!is_recording_process()) return;
  const BusUnblocked unblocked;
  if (file_start() == nullptr) return;
  Event& end = header().end;
  // An abort goes on to exit or to be killed, which says less.
  if (end.kind == End::kAbort) return;
  end.ticks = ticks();
  end.code = code;
  store(end.kind, kind);
}

Announced announced_by_mpirun() { return first_announced(/*only_mpi=*/true); }

void name_process(Header& header) {
  utsname system = {};
  uname(&system);
  copy_text(header.host, system.nodename);
  header.pid = getpid();
}

Header describe_process() {
  choose_clock();
  Header header = {.version = kFormatVersion, .flags = use_counter ? kCounterTicks : 0U};
  header.first = anchor_now();
  name_process(header);
  const Announced announced = first_announced(/*only_mpi=*/false);
  header.world_rank = announced.rank;
  header.world_size = announced.size;
  header.pid_namespace = pid_namespace();
  header.start_time = own_status().start_time;
  if (const char* job = std::getenv("PMIX_NAMESPACE")) header.job = hash_of(job);
  char boot_id[36];
  copy_text(header.boot_id, read_small_file("/proc/sys/kernel/random/boot_id", boot_id));
  copy_text(header.program, program_invocation_short_name);
  return header;
}

}  // namespace paceline::recorder

/// AddressSanitizer otherwise ends any program in which another library was preloaded before it.
PACELINE_EXPORT const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "verify_asan_link_order=0";
}

// NOLINTBEGIN(bugprone-reserved-identifier): they stand in front of libc's.
PACELINE_EXPORT void _exit(int status) { paceline::recorder::exit_at_once(status); }
PACELINE_EXPORT void _Exit(int status) noexcept { paceline::recorder::exit_at_once(status); }
// NOLINTEND(bugprone-reserved-identifier)
