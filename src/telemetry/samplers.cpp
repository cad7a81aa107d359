#include "telemetry/samplers.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/json.h"
#include "base/process.h"
#include "base/process_table.h"
#include "base/text.h"
#include "base/units.h"
#include "recorder/layout.h"
#include "trace/live/process_file.h"

namespace paceline::trace::telemetry {
namespace {

/// The kernel counts CPU time in hundredths of a second, so shorter spans would give only noise.
constexpr double kShortestCpuSpan = 0.09;

/// Whether `pid` is the process that wrote the header, which may have had another id in its container.
bool wrote(int pid, const recorder::Header& header) {
  const auto usage = usage_of(pid);
  if (!usage || usage->is_zombie || usage->start_time != header.start_time) return false;
  struct stat space{};
  const bool visible = stat(("/proc/" + std::to_string(pid) + "/ns/pid").c_str(), &space) == 0;
  if (visible && header.pid_namespace != 0 && space.st_ino != header.pid_namespace) return false;
  const std::string status = read_system_file("/proc/" + std::to_string(pid) + "/status");
  const std::string_view ids = labelled_value(status, "NSpid:");
  return ids.empty() ? pid == header.pid : parse_integer(split(ids, '\t').back()) == header.pid;
}

std::optional<int> find_writer(const recorder::Header& header) {
  if (wrote(header.pid, header)) return header.pid;
  for (const fs::path& entry : folder_entries("/proc")) {
    const auto pid = parse_integer(entry.filename().string());
    if (pid && wrote(static_cast<int>(*pid), header)) return static_cast<int>(*pid);
  }
  return std::nullopt;
}

/// The HOST of HOST-PID-N.
std::string host_in(const std::string& file_name) {
  const std::string without_number = file_name.substr(0, file_name.rfind('-'));
  return without_number.substr(0, without_number.rfind('-'));
}

}  // namespace

void Round::add_sample(Value::Map fields) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  fields.insert(fields.begin(), {"time_ns", now.count()});
  lines_ += to_json(Value::map(std::move(fields))) + "\n";
}

void Round::warn(const std::string& message) { lines_ += to_json(Value::map({{"warning", message}})) + "\n"; }

void GpuSampler::sample(Round& round) {
  Lacking lacking;
  for (int device = 0; device < std::ssize(devices_); ++device) sample_device(device, round, lacking);
  for (std::size_t metric = 0; metric < lacking.size(); ++metric) {
    if (lacking[metric].empty()) continue;
    round.warn(fmt::format("{} does not report the metric \"{}\" for GPU {}, so it is left out",
                           library_name_, kGpuMetrics[metric].name, range_list(lacking[metric])));
  }
}

void GpuSampler::sample_device(int device, Round& round, Lacking& lacking) {
  constexpr int kLongestRest = 15;
  Device& state = devices_[static_cast<std::size_t>(device)];
  Value::Map fields{{"library", library_name_}, {"gpu", device}};
  const std::size_t naming_fields = fields.size();
  for (std::size_t metric = 0; metric < kGpuMetrics.size(); ++metric) {
    Gauge& gauge = state.gauges[metric];
    if (gauge.is_off || gauge.rounds_to_rest-- > 0) continue;
    const Reading reading = read_(device, static_cast<GpuMetric>(metric));
    if (reading.status == Reading::Status::kRead) {
      gauge = {.has_worked = true};
      fields.push_back({std::string(kGpuMetrics[metric].key), reading.value});
    } else if (reading.status == Reading::Status::kUnsupported && !gauge.has_worked) {
      gauge.is_off = true;
      lacking[metric].push_back(device);
    } else {
      gauge.rounds_to_rest = gauge.failures_in_a_row;
      gauge.failures_in_a_row = std::min(gauge.failures_in_a_row + 1, kLongestRest);
      if (reading.status == Reading::Status::kUnsupported || std::exchange(state.has_failed, true)) continue;
      round.warn(
          fmt::format("GPU {} failed when {} was asked for the metric \"{}\" ({}), so its samples have gaps",
                      device, library_name_, kGpuMetrics[metric].name, reading.error));
    }
  }
  if (fields.size() > naming_fields) round.add_sample(std::move(fields));
}

void RankSampler::look_for_ranks() {
  for (const fs::path& file : folder_entries(folder_)) {
    const std::string name = file.filename().string();
    if (!name.ends_with(recorder::kFileExtension) || examined_.contains(name)) continue;
    const std::string host = host_in(name);
    if (!other_hosts_.contains(host) && examine(file, host)) examined_.insert(name);
  }
}

bool RankSampler::examine(const fs::path& file, const std::string& host_in_name) {
  const recorder::Header header = native::peek_header(file).value_or(recorder::Header{});
  if (header.pid == 0) return false;
  if (header.version != recorder::kFormatVersion) return true;

  // A container has a host name of its own, but its machine's boot id.
  const std::string host = native::text_of(header.host);
  const std::string boot_id(trim(native::text_of(header.boot_id)));
  if (boot_id.empty() || native::own_boot_id().empty() ? host != host_name()
                                                       : boot_id != native::own_boot_id()) {
    if (host != host_name()) other_hosts_.insert(host_in_name);
    return true;
  }
  if (const auto pid = find_writer(header)) {
    Process& process = processes_[*pid];
    process = {.identity = {{"host", host}, {"pid", header.pid}}, .start_time = header.start_time};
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
    const auto usage = usage_of(pid);
    if (!usage || usage->is_zombie || usage->start_time != process.start_time) {
      entry = processes_.erase(entry);
      continue;
    }
    Value::Map fields = process.identity;
    add_cpu_use(usage->cpu_ticks, process, fields);
    fields.push_back({std::string(kRankMemory.key), usage->resident_pages * sysconf(_SC_PAGESIZE)});
    round.add_sample(std::move(fields));
    ++entry;
  }
}

}  // namespace paceline::trace::telemetry
