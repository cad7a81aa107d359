#include "trace/analysis/gpu_shares.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/lists.h"
#include "base/table.h"
#include "base/units.h"

namespace paceline::trace {
namespace {

/// Work says what a span keeps a GPU busy with.
enum Work : std::uint8_t { kCompute, kCommunication, kCopy, kNoWork };

/// ActivityEdge is a moment at which a GPU begins or ends some work.
struct ActivityEdge {
  Nanoseconds time;
  Work work;
  /// +1 where work begins, -1 where it ends.
  int change;
};

/// ShareColumn is one part of a GPU's time, with its JSON key and its heading.
struct ShareColumn {
  const char* key;
  const char* heading;
  Nanoseconds GpuShares::* time;
};

constexpr std::array<ShareColumn, 5> kShareColumns{
    {{"compute", ">compute", &GpuShares::compute},
     {"overlap", ">overlap", &GpuShares::overlap},
     {"exposed_communication", ">exposed communication", &GpuShares::exposed_communication},
     {"copy", ">copies", &GpuShares::copy},
     {"idle", ">idle", &GpuShares::idle}}};

constexpr std::size_t kMostRows = 8;

Work work_of(std::string_view category) {
  if (category == kComputeCategory) return kCompute;
  if (category == kCommunicationCategory) return kCommunication;
  return category == kCopyCategory ? kCopy : kNoWork;
}

std::map<int, std::vector<ActivityEdge>> edges_by_device(const Rank& rank, const std::vector<Work>& works) {
  std::map<int, std::vector<ActivityEdge>> devices;
  for (const Track& track : rank.tracks) {
    if (track.kind != TrackKind::kStream) continue;
    std::vector<ActivityEdge>& edges = devices[track.device];
    for (const Span& span : track.spans) {
      if (works[span.type] == kNoWork || span.end <= span.begin) continue;
      edges.push_back({span.begin, works[span.type], +1});
      edges.push_back({span.end, works[span.type], -1});
    }
  }
  return devices;
}

/// When each recording but the first began. What went on between two of them is unknown, not idle.
std::vector<Nanoseconds> later_recordings(const Rank& rank, const EventTable& table) {
  std::vector<Nanoseconds> begins;
  for (const Track& track : rank.tracks) {
    for (const Span& span : track.spans) {
      if (table.names[table.span_types()[span.type].category] == kRecordingCategory)
        begins.push_back(span.begin);
    }
  }
  std::ranges::sort(begins);
  if (!begins.empty()) begins.erase(begins.begin());
  return begins;
}

Nanoseconds& part_for(const std::array<int, 3>& running, GpuShares& shares) {
  if (running[kCompute] > 0) return running[kCommunication] > 0 ? shares.overlap : shares.compute;
  if (running[kCommunication] > 0) return shares.exposed_communication;
  return running[kCopy] > 0 ? shares.copy : shares.idle;
}

double fraction(const GpuShares& shares, Nanoseconds GpuShares::* part) {
  return static_cast<double>(shares.*part) / static_cast<double>(shares.total());
}

/// All of a few GPUs; of many, those with the most and the least exposed communication and idle time.
std::set<const GpuShares*> worth_showing(const std::vector<GpuShares>& shares) {
  std::set<const GpuShares*> shown;
  if (shares.size() <= kMostRows) {
    for (const GpuShares& gpu : shares) shown.insert(&gpu);
    return shown;
  }
  for (const auto part : {&GpuShares::exposed_communication, &GpuShares::idle}) {
    const auto [least, most] =
        std::ranges::minmax_element(shares, {}, [&](const GpuShares& gpu) { return fraction(gpu, part); });
    shown.insert({&*least, &*most});
  }
  return shown;
}

}  // namespace

std::vector<GpuShares> gpu_shares(const EventTable& table) {
  const std::vector<Work> works =
      mapped(table.span_types(), [&](const SpanType& type) { return work_of(table.names[type.category]); });
  std::vector<GpuShares> all;
  if (!table.source.sees_compute) return all;
  for (const auto& [number, rank] : table.ranks) {
    const std::vector<Nanoseconds> recordings = later_recordings(rank, table);
    for (auto& [device, edges] : edges_by_device(rank, works)) {
      std::ranges::sort(edges, {}, &ActivityEdge::time);
      GpuShares shares{.rank = number, .device = device};
      std::array<int, 3> running{};
      Nanoseconds now = edges.empty() ? 0 : edges.front().time;
      for (const ActivityEdge& edge : edges) {
        const auto next_recording = std::ranges::upper_bound(recordings, now);
        const bool unrecorded = next_recording != recordings.end() && *next_recording <= edge.time;
        if (!unrecorded) part_for(running, shares) += edge.time - now;
        now = edge.time;
        running[edge.work] += edge.change;
      }
      if (shares.total() > 0) all.push_back(shares);
    }
  }
  return all;
}

std::string gpu_shares_text(const std::vector<GpuShares>& shares) {
  if (shares.empty()) return "";
  std::vector<std::string> headings{">rank", ">GPU", ">time"};
  for (const ShareColumn& part : kShareColumns) headings.emplace_back(part.heading);
  Table text(headings);
  for (const GpuShares* gpu : worth_showing(shares)) {
    std::vector<std::string> row{std::to_string(gpu->rank),
                                 gpu->device < 0 ? "" : std::to_string(gpu->device),
                                 format_duration(to_seconds(gpu->total()))};
    for (const ShareColumn& part : kShareColumns) row.push_back(format_percent(fraction(*gpu, part.time)));
    text.add_row(std::move(row));
  }
  if (shares.size() > 1) {
    std::vector<std::string> row{"mean of " + std::to_string(shares.size()), "", ""};
    for (const ShareColumn& part : kShareColumns) {
      double sum = 0;
      for (const GpuShares& gpu : shares) sum += fraction(gpu, part.time);
      row.push_back(format_percent(sum / static_cast<double>(shares.size())));
    }
    text.add_row(std::move(row));
  }
  return text.to_text();
}

Value to_value(const std::vector<GpuShares>& shares) {
  return mapped(shares, [](const GpuShares& gpu) {
    Value item = Value::map({{"rank", gpu.rank},
                             {"device", gpu.device < 0 ? Value() : Value(gpu.device)},
                             {"seconds", to_seconds(gpu.total())}});
    for (const ShareColumn& part : kShareColumns) item.set(part.key, fraction(gpu, part.time));
    return item;
  });
}

}  // namespace paceline::trace
