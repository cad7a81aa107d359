#include "trace/readers/npkit/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "trace/readers/reader.h"

namespace paceline::trace::npkit {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(Record) == 16);

enum class Content { kGpuEvents, kCpuEvents, kGpuRate, kCpuNumerator, kCpuDenominator };

struct NamePattern {
  std::string_view before_rank;
  /// Empty for a file that a rank has one of.
  std::string_view before_index;
};

/// In the order of Content.
constexpr std::array<NamePattern, 5> kPatterns{{{"gpu_events_rank_", "_buf_"},
                                                {"cpu_events_rank_", "_channel_"},
                                                {"gpu_clock_rate_rank_", ""},
                                                {"cpu_clock_period_num_rank_", ""},
                                                {"cpu_clock_period_den_rank_", ""}}};

struct FileName {
  Content content;
  int rank;
  int index;

  auto operator<=>(const FileName&) const = default;
};
using Files = std::map<FileName, fs::path>;

std::optional<FileName> parse_name(std::string_view name) {
  for (std::size_t content = 0; content < kPatterns.size(); ++content) {
    const auto& [before_rank, before_index] = kPatterns[content];
    if (!name.starts_with(before_rank)) continue;
    name.remove_prefix(before_rank.size());
    const std::size_t rank_end = before_index.empty() ? name.size() : name.find(before_index);
    if (rank_end == std::string_view::npos) return std::nullopt;
    const auto rank = as_rank(parse_integer(name.substr(0, rank_end)));
    const auto index =
        before_index.empty() ? 0 : as_rank(parse_integer(name.substr(rank_end + before_index.size())));
    if (!rank || !index) return std::nullopt;
    return FileName{static_cast<Content>(content), *rank, *index};
  }
  return std::nullopt;
}

/// The text of a clock file that holds a number from 1 to 10^18.
std::optional<std::string> clock_text(const Files& files, Content content, int rank, EventTable& table) {
  constexpr std::size_t kLongest = 256;
  const auto file = files.find({content, rank, 0});
  if (file == files.end()) return std::nullopt;
  try {
    const std::string bytes = read_file(file->second, kLongest);
    std::string text(trim(without_byte_order_mark(bytes)));
    const double number = parse_number(text).value_or(0);
    if (number >= 1 && number <= 1e18) return text;
  } catch (const std::runtime_error& error) {
    const std::string name = file->second.string();
    const std::string problem = error.what();
    table.warn(problem.find(name) != std::string::npos ? problem : name + ": " + problem);
  }
  return std::nullopt;
}

void read_cpu_clocks(const Files& files, Dump& dump, EventTable& table) {
  std::vector<int> lacking;
  for (auto& [rank, own] : dump) {
    const auto numerator = clock_text(files, Content::kCpuNumerator, rank, table);
    const auto denominator = clock_text(files, Content::kCpuDenominator, rank, table);
    if (numerator && denominator) {
      own.clocks.cpu_numerator = static_cast<std::uint64_t>(*parse_number(*numerator));
      own.clocks.cpu_denominator = static_cast<std::uint64_t>(*parse_number(*denominator));
    } else {
      lacking.push_back(rank);
    }
  }
  if (lacking.empty()) return;
  table.warn(
      fmt::format("a cpu_clock_period file is missing or holds no number for rank {}; a tick is taken "
                  "to be 1 ns",
                  range_list(lacking)));
}

void read_gpu_clocks(const Files& files, Dump& dump, EventTable& table) {
  std::vector<int> lacking;
  std::set<double> rates;
  for (auto& [rank, own] : dump) {
    if (const auto rate = clock_text(files, Content::kGpuRate, rank, table)) {
      own.clocks.gpu_kilohertz = parse_number(*rate);
      own.clocks.gpu_rate_has_decimals = rate->find('.') != std::string::npos;
      rates.insert(*own.clocks.gpu_kilohertz);
    } else if (!own.gpu.empty()) {
      lacking.push_back(rank);
    }
  }
  if (lacking.empty()) return;
  const bool all_alike = rates.size() == 1;
  table.warn(fmt::format("the gpu_clock_rate file is missing or holds no number for rank {}; {}",
                         range_list(lacking),
                         all_alike ? "the other ranks' rate is used" : "the GPU events there are left out"));
  if (!all_alike) return;
  for (const int rank : lacking) dump[rank].clocks.gpu_kilohertz = *rates.begin();
}

/// NPKit writes the same files, even if empty, for every rank.
void warn_of_missing_files(const Dump& dump, EventTable& table) {
  std::set<int> buffers;
  std::set<int> channels;
  for (const auto& [rank, own] : dump) {
    for (const auto& file : own.gpu) buffers.insert(file.first);
    for (const auto& file : own.cpu) channels.insert(file.first);
  }
  std::vector<int> absent;
  std::vector<int> incomplete;
  for (int rank = 0; rank <= dump.rbegin()->first; ++rank) {
    const auto own = dump.find(rank);
    if (own == dump.end()) {
      absent.push_back(rank);
    } else if (own->second.gpu.size() < buffers.size() || own->second.cpu.size() < channels.size()) {
      incomplete.push_back(rank);
    }
  }
  if (!absent.empty()) {
    table.warn(
        fmt::format("the dump has no files for rank {}; each host writes its own, when the "
                    "communicator is destroyed",
                    range_list(absent)));
  }
  if (!incomplete.empty()) {
    table.warn(
        fmt::format("event files that other ranks have are missing for rank {}", range_list(incomplete)));
  }
}

}  // namespace

Nanoseconds Clocks::cpu_time(std::uint64_t ticks) const {
  if (cpu_numerator == 1 && cpu_denominator == kSecond) {
    return ticks <= kLatestTime ? static_cast<Nanoseconds>(ticks) : kNoTime;
  }
  // A double cannot hold nanoseconds since 1970.
  const long double time = static_cast<long double>(ticks) * cpu_numerator * kSecond / cpu_denominator;
  return time <= kLatestTime ? static_cast<Nanoseconds>(time) : kNoTime;
}

bool has_dump_name(const fs::path& path) { return parse_name(path.filename().string()).has_value(); }

Dump open_dump(const std::vector<fs::path>& paths, EventTable& table) {
  Files files;
  Dump dump;
  for (const fs::path& path : paths) {
    const auto name = parse_name(path.filename().string());
    if (!name) continue;
    const auto [earlier, added] = files.emplace(*name, path);
    if (!added) {
      throw InputError(fmt::format("{} and {} belong to different NPKit dumps; name the folder of one",
                                   earlier->second.string(), path.string()));
    }
    RankFiles& own = dump[name->rank];
    if (name->content == Content::kGpuEvents) own.gpu[name->index] = path;
    if (name->content == Content::kCpuEvents) own.cpu[name->index] = path;
  }
  if (dump.empty()) return dump;
  read_cpu_clocks(files, dump, table);
  read_gpu_clocks(files, dump, table);
  warn_of_missing_files(dump, table);
  return dump;
}

void read_records(const fs::path& path, EventTable& table,
                  const std::function<void(std::span<const Record>)>& take) {
  std::array<Record, 4096> batch;
  char* const bytes = reinterpret_cast<char*>(batch.data());
  std::size_t held = 0;
  try {
    const Descriptor file = open_to_read(path);
    while (const std::size_t count =
               read_some(file.get(), bytes + held, sizeof batch - held, path.string())) {
      const std::size_t records = (held + count) / sizeof(Record);
      held = (held + count) % sizeof(Record);
      if (records > 0) take({batch.data(), records});
      std::memmove(bytes, bytes + records * sizeof(Record), held);
    }
  } catch (const std::runtime_error& error) {
    table.warn(error.what());
  }
  if (held > 0) table.warn(path.string() + " is cut short in the middle of a record");
}

}  // namespace paceline::trace::npkit
