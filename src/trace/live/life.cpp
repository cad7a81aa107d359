#include "trace/live/life.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/live/process_file.h"

namespace paceline::trace::native {
namespace {

using recorder::End;

/// A network file system may hold back a heartbeat for half a minute.
constexpr double kLongestSilence = 60e9;
/// How long a handler may take to end the process, and a dead process to be gone.
constexpr Nanoseconds kLastGasp = 2 * kSecond;

std::string proc_text(const std::string& name) {
  try {
    return std::string(trim(read_file("/proc/" + name)));
  } catch (const InputError&) {
    return {};
  }
}

/// Nothing when it ran on another host, or in a container with process ids of its own.
std::optional<bool> is_running_here(const recorder::Header& header) {
  static const std::string boot_id = proc_text("sys/kernel/random/boot_id");
  std::error_code error;
  if (boot_id.empty() || text_of(header.boot_id) != boot_id ||
      fs::read_symlink("/proc/self/ns/pid", error) != "pid:[" + std::to_string(header.pid_namespace) + "]") {
    return std::nullopt;
  }
  const std::string status = proc_text(std::to_string(header.pid) + "/stat");
  const std::size_t name_end = status.rfind(") ");
  if (name_end == std::string::npos) return false;
  const std::vector<std::string_view> fields = split(std::string_view(status).substr(name_end + 2), ' ');
  constexpr std::size_t kStartTime = 19;
  return fields.size() > kStartTime && fields[kStartTime] == std::to_string(header.start_time);
}

bool kernel_saw_it_die(const recorder::Header& header) {
  return (header.keeper & recorder::kKeeperDied) != 0;
}

double silence(const recorder::Header& header, double until) {
  return until - static_cast<double>(last_heartbeat(header).realtime);
}

Nanoseconds witnessed_end(const recorder::Header& header, Nanoseconds last_beat) {
  if (header.witnessed_end <= 0 || last_beat == kNoTime || last_heartbeat(header).realtime < 0)
    return kNoTime;
  const Nanoseconds later = header.witnessed_end - last_heartbeat(header).realtime;
  // A large process takes long to be gone, and its heartbeat then says more.
  return later >= 0 && later < kLastGasp / 2 ? std::min(last_beat + later, kLatestTime) : kNoTime;
}

}  // namespace

BesideWork beside_work(const recorder::Header& header) {
  if (header.is_in_no_wait == 0) return BesideWork::kWaits;
  // One look in the last eight may have caught a waiting thread as it woke.
  return std::popcount(header.away_looks & 0xff) > 1 ? BesideWork::kGoesOn : BesideWork::kMayWait;
}

bool is_alive(const recorder::Header& header) {
  if (kernel_saw_it_die(header) || header.witnessed_end != 0 || header.end.kind == End::kExec) return false;
  return is_running_here(header).value_or(header.end.kind == End::kNone &&
                                          silence(header, unix_seconds() * 1e9) < kLongestSilence);
}

Ending ending_of(const recorder::Header& header, const Clock& clock, std::int64_t newest_heartbeat) {
  Ending ending = {.last_alive = clock.time(last_heartbeat(header).ticks),
                   .heartbeat = recorder::kHeartbeatNanoseconds,
                   .on_a_message = (header.flags & recorder::kRefusedMessage) != 0};
  const recorder::Event& end = header.end;
  const Nanoseconds caught = header.caught.kind == End::kSignal ? clock.time(header.caught.ticks) : kNoTime;
  const bool was_just_caught = caught != kNoTime && caught + kLastGasp > ending.last_alive;
  const auto ended = [&](Fate fate, int code, Nanoseconds time) {
    ending.fate = fate;
    ending.code = code;
    ending.time = time;
    ending.last_alive = std::max(ending.last_alive, time);
    return ending;
  };

  if (end.kind == End::kAbort) return ended(Fate::kAborted, end.code, clock.time(end.ticks));
  if (is_alive(header)) return ended(Fate::kRunning, 0, kNoTime);
  if (end.kind == End::kExit) return ended(Fate::kExited, end.code, clock.time(end.ticks));
  if (end.kind == End::kSignal) {
    // A handler may print a stack trace first, and let other ranks end meanwhile.
    const bool is_repeat = was_just_caught && header.caught.code == end.code;
    return ended(Fate::kSignalled, end.code, is_repeat ? caught : clock.time(end.ticks));
  }
  if (end.kind == End::kExec) return ending;

  const bool is_gone = kernel_saw_it_die(header) || header.witnessed_end != 0 ||
                       silence(header, static_cast<double>(newest_heartbeat)) > kLongestSilence ||
                       (header.keeper == 0 && is_running_here(header).has_value());
  // What is left is a copy that was made while the process lived.
  if (!is_gone) return ending;
  if (was_just_caught) return ended(Fate::kSignalled, header.caught.code, caught);
  return ended(Fate::kVanished, 0, witnessed_end(header, ending.last_alive));
}

}  // namespace paceline::trace::native
