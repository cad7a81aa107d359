#include "recorder/core/recording.h"

#include <algorithm>
#include <cstdlib>

#include "recorder/core/ending.h"
#include "recorder/core/file.h"
#include "recorder/core/guard.h"
#include "recorder/core/keeper.h"
#include "recorder/core/lane.h"
#include "recorder/core/signals.h"
#include "recorder/core/system.h"
#include "recorder/variables.h"

namespace paceline::recorder {
namespace {

enum class Stage { kNotBegun, kOn, kOff };

struct Recording {
  pthread_mutex_t mutex;
  Stage stage;
  Settings settings;
} recording;
ResetOnFork reset_recording(recording);

/// What the variables said when the library was loaded, since a program may clear them.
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
  forget_thread();
  end_guard();
  ResetOnFork::reset_all();
}

bool start() {
  read_request();
  if (request.folder[0] == '\0') return false;
  static bool handlers_are_set = false;
  if (!handlers_are_set) {
    handlers_are_set = true;
    pthread_atfork(nullptr, nullptr, start_afresh_in_child);
    watch_thread_ends();
    watch_exit();
  }
  recording.settings = request.settings;
  // The file can be cut from the moment that it exists.
  watch_signals();
  guard_thread();
  if (!create_file(request.folder)) return false;
  if (settings().full) raise_flag(kKeepsEverything);
  if (request.tracer_frames) raise_flag(kShowTracerFrames);
  header().sample_hz = settings().sample_hz;
  start_keeper();
  return true;
}

[[gnu::constructor]] void when_loaded() {
  read_request();
  if (request.folder[0] != '\0' && file_start() == nullptr) note_earlier_image(request.folder);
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

}  // namespace paceline::recorder

/// AddressSanitizer otherwise ends any program in which another library was preloaded before it.
PACELINE_EXPORT const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "verify_asan_link_order=0";
}
