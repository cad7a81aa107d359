#include "trace/readers/npkit/survey.h"

#include <algorithm>

namespace paceline::trace::npkit {
namespace {

/// AMD's GPUs count time at one of two fixed rates, far below any NVIDIA clock.
constexpr double kHighestAmdKilohertz = 100'000;

/// Returns the first two records, or the only one twice.
std::optional<std::array<Record, 2>> count_ids(const fs::path& path, Survey::Counts& counts,
                                               EventTable& table) {
  std::optional<std::array<Record, 2>> first;
  read_records(path, table, [&](std::span<const Record> records) {
    if (!first) first = {records[0], records[records.size() > 1 ? 1 : 0]};
    for (const Record& record : records) ++counts[record.id()];
  });
  return first;
}

}  // namespace

std::int64_t Survey::misfits(const Events& events) const {
  std::int64_t count = 0;
  for (std::size_t id = 0; id < kEventIds; ++id) {
    const Event& event = events[id];
    if (event.role == Role::kUnknown || event.on_cpu) count += gpu[id];
    if (!event.on_cpu) count += cpu[id];
    if (event.role == Role::kExit) count += std::max<std::int64_t>(gpu[id] - gpu[event.entry], 0);
  }
  return count;
}

Nanoseconds Survey::start(const Events& events) const {
  Nanoseconds earliest = earliest_cpu;
  for (const auto& [id, time] : earliest_gpu_first) {
    if (events[id].role == Role::kSyncCpu) earliest = std::min(earliest, time);
  }
  return earliest == kLatestTime ? 0 : earliest;
}

Survey survey_dump(const Dump& dump, EventTable& table) {
  Survey survey;
  for (const auto& [rank, files] : dump) {
    const Clocks& clocks = files.clocks;
    const auto lower = [&](Nanoseconds& earliest, const Record& record) {
      const Nanoseconds time = clocks.cpu_time(record.timestamp);
      if (time != kNoTime) earliest = std::min(earliest, time);
    };
    if (clocks.gpu_rate_has_decimals ||
        (clocks.gpu_kilohertz && *clocks.gpu_kilohertz <= kHighestAmdKilohertz)) {
      survey.looks_like_amd = true;
    }
    for (const auto& [buffer, path] : files.gpu) {
      if (const auto first = count_ids(path, survey.gpu, table)) {
        const auto [one, two] = *first;
        ++survey.gpu_beginnings[{one.id(), two.id()}];
        lower(survey.earliest_gpu_first.try_emplace(one.id(), kLatestTime).first->second, one);
      }
    }
    for (const auto& [channel, path] : files.cpu) {
      if (const auto first = count_ids(path, survey.cpu, table)) lower(survey.earliest_cpu, first->front());
    }
  }
  return survey;
}

const Flavour& likeliest_flavour(const Survey& survey) {
  const auto cost = [&](const Flavour& flavour) {
    // The synchronising pair that a GPU file begins with says more than all that follows it.
    std::int64_t synchronised = 0;
    for (const auto& [ids, files] : survey.gpu_beginnings) {
      const Events& events = flavour.events;
      if (events[ids.first].role == Role::kSyncCpu && events[ids.second].role == Role::kSyncGpu)
        synchronised += files;
    }
    // RCCL's table is the largest of three that begin alike, so it must not win on a few stray ids. MSCCL++
    // runs on both vendors' GPUs.
    const bool for_amd = flavour.name == "rccl";
    const bool wrong_vendor = flavour.name != "mscclpp" && for_amd != survey.looks_like_amd;
    const std::int64_t misfits = survey.misfits(flavour.events);
    return std::pair(-synchronised, wrong_vendor ? 2 * misfits + 1 : misfits);
  };
  return *std::ranges::min_element(built_in_flavours(), {}, cost);
}

}  // namespace paceline::trace::npkit
