#include "inspect/thread_status.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/process_table.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::inspect {
namespace {

struct SystemCall {
  int number;
  const char* name;
  Interruption interruption;
};

#define PACELINE_CALL(name, interruption) \
  SystemCall { SYS_##name, #name, Interruption::interruption }
constexpr SystemCall kSystemCalls[] = {
    PACELINE_CALL(futex, kHarmless),
    PACELINE_CALL(nanosleep, kHarmless),
    PACELINE_CALL(clock_nanosleep, kHarmless),
    PACELINE_CALL(restart_syscall, kHarmless),
    PACELINE_CALL(ppoll, kHarmless),
    PACELINE_CALL(pselect6, kHarmless),
    PACELINE_CALL(epoll_pwait, kHarmless),
    SystemCall{441, "epoll_pwait2", Interruption::kHarmless},
    PACELINE_CALL(rt_sigtimedwait, kHarmless),
    PACELINE_CALL(rt_sigsuspend, kHarmless),
    PACELINE_CALL(semop, kHarmless),
    PACELINE_CALL(semtimedop, kHarmless),
    PACELINE_CALL(wait4, kHarmless),
    PACELINE_CALL(waitid, kHarmless),
    PACELINE_CALL(accept, kHarmless),
    PACELINE_CALL(accept4, kHarmless),
    PACELINE_CALL(connect, kHarmless),
    PACELINE_CALL(flock, kHarmless),
    PACELINE_CALL(sched_yield, kHarmless),
#ifdef SYS_poll
    PACELINE_CALL(poll, kHarmless),
    PACELINE_CALL(select, kHarmless),
    PACELINE_CALL(epoll_wait, kHarmless),
    PACELINE_CALL(pause, kHarmless),
#endif
    PACELINE_CALL(read, kMayShorten),
    PACELINE_CALL(readv, kMayShorten),
    PACELINE_CALL(pread64, kMayShorten),
    PACELINE_CALL(write, kMayShorten),
    PACELINE_CALL(writev, kMayShorten),
    PACELINE_CALL(pwrite64, kMayShorten),
    PACELINE_CALL(recvfrom, kMayShorten),
    PACELINE_CALL(recvmsg, kMayShorten),
    PACELINE_CALL(recvmmsg, kMayShorten),
    PACELINE_CALL(sendto, kMayShorten),
    PACELINE_CALL(sendmsg, kMayShorten),
    PACELINE_CALL(sendmmsg, kMayShorten),
    PACELINE_CALL(sendfile, kMayShorten),
    PACELINE_CALL(io_getevents, kMayShorten),
    SystemCall{426, "io_uring_enter", Interruption::kMayShorten},
    PACELINE_CALL(ioctl, kUnknown),
    PACELINE_CALL(openat, kUnknown),
    PACELINE_CALL(close, kUnknown),
    PACELINE_CALL(fcntl, kUnknown),
    PACELINE_CALL(fsync, kUnknown),
    PACELINE_CALL(fdatasync, kUnknown),
    PACELINE_CALL(newfstatat, kUnknown),
    PACELINE_CALL(getdents64, kUnknown),
    PACELINE_CALL(mmap, kUnknown),
    PACELINE_CALL(munmap, kUnknown),
};
#undef PACELINE_CALL

const SystemCall* find_system_call(int number) {
  const SystemCall* found = std::ranges::find(kSystemCalls, number, &SystemCall::number);
  return found == std::end(kSystemCalls) ? nullptr : found;
}

/// The file has "running", or the call's number, its arguments if any, and then the two registers.
std::optional<BlockedAt> parse_blocked_at(std::string_view text) {
  const std::vector<std::string_view> words = split(trim(text), ' ');
  if (words.size() < 3) return std::nullopt;
  const auto from_end = [&](std::size_t place) {
    return std::strtoull(std::string(words[words.size() - place]).c_str(), nullptr, 16);
  };
  return BlockedAt{static_cast<int>(parse_integer(words[0]).value_or(-1)), from_end(2), from_end(1)};
}

}  // namespace

std::vector<int> thread_ids(int pid) {
  std::vector<int> ids{pid};
  for (const fs::path& entry : folder_entries(process_path(pid, "task"))) {
    const auto id = parse_integer(entry.filename().native());
    if (id && *id != pid) ids.push_back(static_cast<int>(*id));
  }
  return ids;
}

std::optional<ThreadStatus> read_thread_status(int pid, int id, const ThreadStatus* earlier) {
  const std::string folder = process_path(pid, "task/" + std::to_string(id) + "/");
  // It has the time on a CPU, the time in the queue, and the number of turns. Some kernels keep no such
  // count.
  std::string schedule = read_system_file(folder + "schedstat");
  if (schedule.starts_with("0 0 0")) schedule.clear();
  if (earlier != nullptr && !earlier->is_running() && schedule == earlier->run_mark) return *earlier;

  const std::string stat = read_system_file(folder + "stat");
  const std::size_t name_start = stat.find('(') + 1;
  const std::size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> fields = split(std::string_view(stat).substr(name_end + 2), ' ');
  if (fields.size() < 26) return std::nullopt;
  // The numbers are those of proc(5).
  const auto field = [&](std::size_t number) { return std::string(fields[number - 3]); };
  const auto integer = [](std::string_view text) { return parse_integer(text).value_or(0); };
  const std::string status = read_system_file(folder + "status");
  if (status.empty()) return std::nullopt;
  const std::string_view ids = labelled_value(status, "NSpid:");

  ThreadStatus thread{.id = id,
                      .inner_id = ids.empty() ? id : static_cast<int>(integer(split(ids, '\t').back())),
                      .name = printable(stat.substr(name_start, name_end - name_start)),
                      .state = field(3)[0],
                      .cpu_nanoseconds = integer(split(schedule, ' ').front()),
                      .voluntary_switches = integer(labelled_value(status, "voluntary_ctxt_switches:")),
                      .is_traced = integer(labelled_value(status, "TracerPid:")) != 0,
                      .run_mark = schedule,
                      .start_time = field(22),
                      .program_mark = field(26) + " " + field(27) + " " + field(28)};
  if (schedule.empty()) {
    thread.cpu_nanoseconds =
        (integer(field(14)) + integer(field(15))) * (1'000'000'000 / sysconf(_SC_CLK_TCK));
    thread.run_mark =
        std::to_string(thread.voluntary_switches) + "/" + std::to_string(thread.cpu_nanoseconds);
  }
  if (thread.is_running() || thread.has_ended()) return thread;
  const std::string call = read_system_file(folder + "syscall");
  if (call.starts_with("running")) thread.state = 'R';
  thread.blocked = parse_blocked_at(call);
  return thread;
}

std::string system_call_name(int number) {
  const SystemCall* call = find_system_call(number);
  return call != nullptr ? call->name : "system call " + std::to_string(number);
}

Interruption interruption_of(int system_call) {
  const SystemCall* call = find_system_call(system_call);
  return call != nullptr ? call->interruption : Interruption::kUnknown;
}

}  // namespace paceline::inspect
