#include "inspect/dumps.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <tuple>

#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "base/units.h"
#include "inspect/listeners.h"

namespace paceline::inspect {
namespace {

constexpr std::size_t kLargestRequestedDump = 64 * kMebibyte;

/// What came of asking one rank in one way: nothing where it offers none, and empty where it gave none.
using DumpAnswer = std::optional<std::string>;

/// A rank also listens for its peers, and those ports must never get a stranger's bytes. So the debug
/// server's port is the one on which the server's own thread waits to accept.
std::optional<Listener> debug_server_of(const ProcessLook& rank) {
  for (const fs::path& thread : folder_entries(process_path(rank.pid, "task"))) {
    if (trim(read_system_file(thread / "comm")) != "pt_workerserver") continue;
    const std::string call = read_system_file(thread / "syscall");
    const auto words = split(call, ' ');
    const std::int64_t number = parse_integer(words.front()).value_or(-1);
    if (words.size() < 2 || (number != SYS_accept && number != SYS_accept4)) continue;
    const auto descriptor = std::strtol(std::string(words[1]).c_str(), nullptr, 16);
    for (const Listener& listener : listeners_of(rank.pid)) {
      if (listener.descriptor == descriptor) return listener;
    }
  }
  return std::nullopt;
}

DumpAnswer ask_debug_server(const ProcessLook& rank, double deadline) {
  const std::optional<Listener> server = debug_server_of(rank);
  if (!server) return std::nullopt;
  // Neither handler takes the GIL. The first is absent from a build without NCCL.
  for (const std::string handler : {"dump_nccl_trace_json", "fr_trace_json"}) {
    const std::string request =
        "POST /handler/" + handler +
        " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    const std::string answer =
        Conversation(*server, deadline).ask_for_all(request, deadline, kLargestRequestedDump).value_or("");
    const std::size_t body = answer.find("\r\n\r\n");
    if (answer.starts_with("HTTP/1.1 200") && body != std::string::npos &&
        contains_any(answer, {"\"profiling_name\""}))
      return answer.substr(body + 4);
  }
  return "";
}

/// The pipe as the rank itself holds it, since a file of that name may be another job's by now.
std::optional<fs::path> dump_pipe_of(const ProcessLook& rank, const std::string& stem) {
  const std::string name = fs::path(stem + std::to_string(rank.rank) + ".pipe").filename();
  std::error_code closed;
  for (const fs::path& link : folder_entries(process_path(rank.pid, "fd"))) {
    if (fs::read_symlink(link, closed).filename() == name && fs::is_fifo(link, closed)) return link;
  }
  return std::nullopt;
}

/// Where the rank may write its dump, as seen from here. The default has changed between releases.
std::vector<fs::path> dump_places(const ProcessLook& rank, Environment& variables) {
  const std::string cache =
      variables.contains("XDG_CACHE_HOME") ? variables["XDG_CACHE_HOME"] : variables["HOME"] + "/.cache";
  std::vector<std::string> stems = {variables["TORCH_FR_DUMP_TEMP_FILE"],
                                    variables["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"]};
  std::erase(stems, "");
  if (stems.empty())
    stems = {cache + "/torch/comm_lib_trace_rank_", cache + "/torch/nccl_trace_rank_",
             "/tmp/nccl_trace_rank_"};
  return mapped(stems, [&](const std::string& stem) {
    return process_path(rank.pid,
                        (stem.starts_with('/') ? "root" : "cwd/") + stem + std::to_string(rank.rank));
  });
}

/// A file that is written anew differs in one of these, whatever its file system's clock says.
auto version_of(const fs::path& file) {
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) status = {};
  return std::tuple(status.st_size, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

/// A dump through the pipe needs the GIL, and some releases' watchdog waits for it without end.
bool hoards_the_gil(const ProcessLook& rank) {
  return std::ranges::any_of(rank.threads, [](const ThreadLook& thread) {
    int samples = 0;
    for (const SeenStack& each : thread.python.seen) samples += each.samples;
    return samples > 0 && thread.gil_samples >= samples && thread.python.seen.size() == 1;
  });
}

DumpAnswer ask_dump_pipe(const ProcessLook& rank, double deadline) {
  Environment variables = variables_of(rank.pid,
                                       "TORCH_NCCL_DEBUG_INFO_PIPE_FILE TORCH_FR_DUMP_TEMP_FILE "
                                       "TORCH_NCCL_DEBUG_INFO_TEMP_FILE XDG_CACHE_HOME HOME");
  const std::string stem = variables["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"];
  const std::optional<fs::path> pipe = stem.empty() ? std::nullopt : dump_pipe_of(rank, stem);
  if (!pipe) return std::nullopt;
  if (hoards_the_gil(rank)) return "";
  const std::vector<fs::path> places = dump_places(rank, variables);
  const auto before = mapped(places, version_of);
  const Descriptor request(open(pipe->c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (write(request.get(), "1", 1) != 1) return "";
  for (auto latest = before; monotonic_seconds() < deadline;) {
    usleep(100'000);
    const auto earlier = std::exchange(latest, mapped(places, version_of));
    for (std::size_t i = 0; i < places.size(); ++i) {
      const auto size = static_cast<std::size_t>(std::get<0>(latest[i]));
      if (latest[i] == before[i] || latest[i] != earlier[i] || size > kLargestRequestedDump) continue;
      // A whole pickle begins with its protocol, and ends with a full stop.
      std::string dump = read_system_file(places[i]);
      if (dump.starts_with('\x80') && dump.ends_with('.')) return dump;
    }
  }
  return "";
}

DumpAnswer ask_for_dump(const ProcessLook& rank, double deadline) {
  // A stopped rank would find the request when it goes on, long after the look.
  if (rank.threads.empty() || contains_any(rank.threads.front().states, {"T", "t"})) return std::nullopt;
  DumpAnswer served = ask_debug_server(rank, deadline);
  if (served && !served->empty()) return served;
  const DumpAnswer piped = ask_dump_pipe(rank, deadline);
  return piped ? piped : served;
}

}  // namespace

std::map<int, std::string> request_dumps(NodeLook& look) {
  // Only its name tells a dump's rank, so a guess would put PyTorch's numbers at odds with the look's.
  if (look.ranks_are_guessed) return {};
  const double deadline = monotonic_seconds() + kLongestDumpSeconds;
  std::map<int, std::future<DumpAnswer>> asked;
  for (const ProcessLook& process : look.processes) {
    if (!process.is_helper)
      asked[process.rank] = std::async(std::launch::async, ask_for_dump, std::cref(process), deadline);
  }
  std::map<int, std::string> dumps;
  bool is_incomplete = false;
  for (auto& [rank, future] : asked) {
    DumpAnswer answer = future.get();
    if (answer && answer->empty()) is_incomplete = true;
    if (answer && !answer->empty()) dumps[rank] = std::move(*answer);
  }
  if (is_incomplete) look.notes.emplace_back("Some ranks offer a flight-recorder dump, and gave none.");
  return dumps;
}

}  // namespace paceline::inspect
