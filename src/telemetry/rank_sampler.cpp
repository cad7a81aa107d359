#include "telemetry/rank_sampler.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "recorder/layout.h"
#include "trace/readers/telemetry/file_format.h"

namespace paceline::trace::telemetry {
namespace {

/// The kernel counts CPU time in hundredths of a second, so shorter spans would give only noise.
constexpr double kShortestCpuSpan = 0.09;

/// Empty when the process is gone.
std::string read_proc(const std::string& path) {
  try {
    return read_file("/proc/" + path, kMebibyte);
  } catch (const std::runtime_error&) {
    return "";
  }
}

struct ProcessState {
  std::int64_t cpu_ticks;
  std::int64_t start_time;
  std::int64_t resident_pages;
};

std::optional<ProcessState> state_of(int pid) {
  // As numbered in proc(5). The second field is the program's name, which may hold anything.
  constexpr std::size_t kState = 3, kUserTime = 14, kSystemTime = 15, kStartTime = 22, kResident = 24;
  const std::string stat = read_proc(std::to_string(pid) + "/stat");
  const std::size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> fields = split(std::string_view(stat).substr(name_end + 2), ' ');
  if (fields.size() <= kResident - kState || fields.front() == "Z") return std::nullopt;
  const auto number = [&](std::size_t field) { return parse_integer(fields[field - kState]).value_or(0); };
  return ProcessState{number(kUserTime) + number(kSystemTime), number(kStartTime), number(kResident)};
}

/// Whether `pid` is the process that wrote the header, which may have had another id in its container.
bool wrote(int pid, const recorder::Header& header) {
  const auto state = state_of(pid);
  if (!state || static_cast<std::uint64_t>(state->start_time) != header.start_time) return false;
  struct stat space{};
  const bool visible = stat(("/proc/" + std::to_string(pid) + "/ns/pid").c_str(), &space) == 0;
  if (visible && header.pid_namespace != 0 && space.st_ino != header.pid_namespace) return false;
  const std::string status = read_proc(std::to_string(pid) + "/status");
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with("NSpid:")) return parse_integer(split(line, '\t').back()) == header.pid;
  }
  return pid == header.pid;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  return names;
}

std::optional<int> find_writer(const recorder::Header& header) {
  if (wrote(header.pid, header)) return header.pid;
  for (const std::string& name : names_in("/proc")) {
    const auto pid = parse_integer(name);
    if (pid && wrote(static_cast<int>(*pid), header)) return static_cast<int>(*pid);
  }
  return std::nullopt;
}

template <std::size_t kSize>
std::string text_of(const char (&field)[kSize]) {
  return {field, strnlen(field, kSize)};
}

/// The HOST of HOST-PID-N.
std::string host_in(const std::string& file_name) {
  const std::string without_number = file_name.substr(0, file_name.rfind('-'));
  return without_number.substr(0, without_number.rfind('-'));
}

}  // namespace

RankSampler::RankSampler(fs::path folder)
    : folder_(std::move(folder)), boot_id_(trim(read_proc("sys/kernel/random/boot_id"))) {}

void RankSampler::look_for_ranks() {
  for (const std::string& name : names_in(folder_)) {
    if (!name.ends_with(recorder::kFileExtension) || examined_.contains(name)) continue;
    const std::string host = host_in(name);
    if (!other_hosts_.contains(host) && examine(folder_ / name, host)) examined_.insert(name);
  }
}

bool RankSampler::examine(const fs::path& file, const std::string& host_in_name) {
  recorder::Header header{};
  const Descriptor descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (read(descriptor.get(), &header, sizeof header) != sizeof header) return false;
  if (std::memcmp(header.magic, recorder::kMagic, sizeof header.magic) != 0 || header.pid == 0) return false;
  if (header.version != recorder::kFormatVersion) return true;

  // A container has a host name of its own, but its machine's boot id.
  const std::string host = text_of(header.host);
  const std::string boot_id(trim(text_of(header.boot_id)));
  if (boot_id.empty() || boot_id_.empty() ? host != host_name() : boot_id != boot_id_) {
    if (host != host_name()) other_hosts_.insert(host_in_name);
    return true;
  }
  if (const auto pid = find_writer(header)) {
    Process& process = processes_[*pid];
    process = {.identity = {{"host", host}, {"pid", header.pid}},
               .start_time = static_cast<std::int64_t>(header.start_time)};
    if (header.world_rank >= 0) process.identity.push_back({"rank", header.world_rank});
  }
  return true;
}

void RankSampler::add_cpu_use(std::int64_t cpu_ticks, Process& process, Value::Map& fields) {
  const double now = monotonic_seconds();
  if (process.cpu_ticks) {
    if (now - process.cpu_sampled_at < kShortestCpuSpan) return;
    const double used =
        static_cast<double>(cpu_ticks - *process.cpu_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
    fields.push_back({std::string(kRankCpu.key), std::lround(100 * used / (now - process.cpu_sampled_at))});
  }
  process.cpu_ticks = cpu_ticks;
  process.cpu_sampled_at = now;
}

void RankSampler::sample(Round& round) {
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    auto& [pid, process] = *entry;
    const auto state = state_of(pid);
    if (!state || state->start_time != process.start_time) {
      entry = processes_.erase(entry);
      continue;
    }
    Value::Map fields = process.identity;
    add_cpu_use(state->cpu_ticks, process, fields);
    fields.push_back({std::string(kRankMemory.key), state->resident_pages * sysconf(_SC_PAGESIZE)});
    round.add_sample(std::move(fields));
    ++entry;
  }
}

}  // namespace paceline::trace::telemetry
