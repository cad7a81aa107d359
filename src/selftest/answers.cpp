#include "selftest/answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "selftest/checks.h"
#include "selftest/job/protocol.h"

namespace paceline::selftest {
namespace {

/// Ranks that share a GPU wait for their time slices, which their own clock counts and a kernel's does not.
/// The errors to be caught are of thirty times and more.
constexpr double kMostTimeFactor = 3;

std::string headlines(const Value::List& findings) {
  std::vector<std::string> lines;
  for (const Value& finding : findings) {
    const std::vector<int> ranks = integers_of(finding["ranks"]);
    lines.push_back(finding["kind"].text() + (ranks.empty()       ? ", rank unknown"
                                              : ranks.size() == 1 ? " by rank " + range_list(ranks)
                                                                  : " by ranks " + range_list(ranks)));
  }
  return lines.empty() ? "no finding" : join(lines, " and ");
}

bool is_of_size(const Value& row, const Value& bytes) {
  return row["least_bytes"] == bytes && row["most_bytes"] == bytes;
}

bool is_close(double said, double truth) {
  return said <= truth * kMostTimeFactor && truth <= said * kMostTimeFactor;
}

/// Series is one series of all-reduces, by the ranks' own clocks.
struct Series {
  double mean_seconds = 0;
  /// The last rank to arrive waits for nobody, so the transfer is the shortest of the ranks' times.
  double gigabytes_a_second = 0;
};

Series series_of(const std::vector<Value>& accounts, std::size_t index) {
  const Value& first = accounts.front()["times"][index];
  const std::size_t calls = first["seconds"].items().size();
  double total = 0;
  double transfer = 0;
  for (std::size_t call = 0; call < calls; ++call) {
    double shortest = HUGE_VAL;
    for (const Value& account : accounts) {
      const double seconds = account["times"][index]["seconds"][call].number();
      total += seconds;
      shortest = std::min(shortest, seconds);
    }
    transfer += shortest;
  }
  return {total / static_cast<double>(calls * accounts.size()),
          first["bytes"].number() * static_cast<double>(calls) / transfer / 1e9};
}

/// The limits are wide, and catch a wrong unit or a wrong field.
std::optional<Answer> implausible_reading(const Value& sample) {
  struct Limits {
    const char* key;
    double least;
    double most;
  };
  for (const auto& [key, least, most] :
       {Limits{"busy_percent", 0, 100}, Limits{"power_watts", 1, 5000}, Limits{"temperature_celsius", 1, 150},
        Limits{"memory_bytes", 0, 4e12}}) {
    const Value& reading = sample[key];
    if (reading.is_null() || (least <= reading.number() && reading.number() <= most)) continue;
    return wrong(fmt::format("{} from {} to {}", key, format_number(least), format_number(most)),
                 fmt::format("{} on GPU {}", format_number(reading.number()), sample["gpu"].integer()));
  }
  return std::nullopt;
}

std::optional<Answer> disagreement(const Value& sample, const std::string& vendor_rows) {
  for (const std::string_view row : split(vendor_rows, '\n')) {
    const std::vector<std::string_view> cells = split(row, ',');
    if (cells.size() != 3 || parse_integer(trim(cells[0])) != sample["gpu"].integer()) continue;
    const auto differs = [&](const char* key, std::string_view cell, double unit, double slack) {
      const auto truth = parse_number(trim(cell));
      return truth && !sample[key].is_null() &&
             std::abs(sample[key].number() / unit - *truth) > slack + *truth / 10;
    };
    // nvidia-smi leaves out what the driver reserves, which can be most of a gibibyte.
    if (!differs("memory_bytes", cells[1], kMebibyte, 1024) &&
        !differs("temperature_celsius", cells[2], 1, 5))
      continue;
    return wrong(
        fmt::format("nvidia-smi's {} MiB and {} C on GPU {}", trim(cells[1]), trim(cells[2]), trim(cells[0])),
        fmt::format("{} and {} C", format_bytes(sample["memory_bytes"].number()),
                    format_number(sample["temperature_celsius"].number())));
  }
  return std::nullopt;
}

Answer judge_gpu_samples(const std::vector<Value>& samples, const std::string& vendor_rows) {
  std::map<std::int64_t, const Value*> latest;
  std::string warning;
  for (const Value& sample : samples) {
    if (!sample["gpu"].is_null()) latest[sample["gpu"].integer()] = &sample;
    if (!sample["warning"].is_null()) warning = sample["warning"].text();
  }
  std::optional<double> most_memory;
  for (const auto& [gpu, sample] : latest) {
    if (auto answer = implausible_reading(*sample)) return *answer;
    if (auto answer = disagreement(*sample, vendor_rows)) return *answer;
    if (const Value& memory = (*sample)["memory_bytes"]; !memory.is_null())
      most_memory = std::max(most_memory.value_or(0), memory.number());
  }
  if (!most_memory && !warning.empty()) return {Grade::kCannotTell, warning};
  if (!most_memory) return wrong("samples of a GPU's memory, or a warning", "neither");
  if (*most_memory < kHeldBytes)
    return wrong("a GPU with " + format_bytes(kHeldBytes) + " in use",
                 "at most " + format_bytes(*most_memory));
  return {Grade::kPassed,
          fmt::format("{} sampled, with up to {} in use{}", count_of(std::ssize(latest), "GPU"),
                      format_bytes(*most_memory), vendor_rows.empty() ? "" : ", as nvidia-smi says")};
}

}  // namespace

Answer wrong(const std::string& expected, const std::string& came) {
  return {Grade::kWrong, "expected " + expected + ", but got " + came};
}

std::string right_answer(const std::string& kind) {
  return kind.empty() ? "no finding" : fmt::format("{} by rank {}", kind, kCulprit);
}

Answer judge_findings(const Value& diagnosis, const std::string& kind, bool may_not_tell) {
  const Value::List& findings = diagnosis["findings"].items();
  const std::string came = headlines(findings);
  if (came == right_answer(kind)) return {Grade::kPassed, came};
  const bool is_unmeasured =
      findings.empty() && std::ranges::count(diagnosis["unmeasured"].items(), Value(kind)) > 0;
  const bool names_nobody =
      findings.size() == 1 && findings[0]["kind"].text() == kind && integers_of(findings[0]["ranks"]).empty();
  const std::string said = is_unmeasured ? "word that this evidence could not show a " + kind : came;
  if (may_not_tell && (is_unmeasured || names_nobody)) return {Grade::kCannotTell, said};
  return wrong(right_answer(kind) + (may_not_tell ? " or \"cannot tell\"" : ""), said);
}

Answer judge_results(const std::vector<Value>& untraced, const std::vector<Value>& traced) {
  for (std::size_t rank = 0; rank < traced.size(); ++rank) {
    for (const auto& [step, digest] : traced[rank]["digests"].entries()) {
      if (digest == untraced.at(rank)["digests"][step]) continue;
      return wrong("the results of the untraced job",
                   fmt::format("others on rank {} in the step {}", rank, step));
    }
  }
  return {Grade::kPassed, "the same results as untraced"};
}

Answer judge_counts(const Value& diagnosis, const std::vector<Value>& accounts) {
  std::map<std::pair<std::string, std::int64_t>, std::int64_t> made;
  for (const Value& account : accounts) {
    for (const Value& row : account["calls"].items())
      made[{row["operation"].text(), row["bytes"].integer()}] += row["calls"].integer();
  }
  std::int64_t total = 0;
  for (const auto& [key, calls] : made) {
    const auto& [operation, bytes] = key;
    std::int64_t traced = 0;
    for (const Value& row : diagnosis["operations"].items()) {
      if (row["operation"].text() == operation && is_of_size(row, bytes) && row["timing"].text() != "device")
        traced += row["calls"].integer();
    }
    if (traced != calls) {
      return wrong(fmt::format("{} of {} with {}", count_of(calls, "call"), operation,
                               format_bytes(static_cast<double>(bytes))),
                   std::to_string(traced));
    }
    total += calls;
  }
  return {Grade::kPassed, count_of(total, "call") + " counted exactly"};
}

Answer judge_times(const Value& diagnosis, const std::vector<Value>& accounts, bool on_gpu) {
  const Value::List& rows = diagnosis["operations"].items();
  const Value::List& times = accounts.front()["times"].items();
  Grade grade = Grade::kPassed;
  std::vector<std::string> parts;
  for (std::size_t index = 0; index < times.size(); ++index) {
    const std::string when = times[index]["when"].text();
    const Series truth = series_of(accounts, index);
    const std::string expected =
        fmt::format("about {} a call and {} GB/s ({})", format_duration(truth.mean_seconds),
                    format_number(truth.gigabytes_a_second), when);
    const auto row = std::ranges::find_if(rows, [&](const Value& each) {
      return is_of_size(each, times[index]["bytes"]) && each["timing"].text() != "enqueue" &&
             !each["seconds"].is_null();
    });
    if (row == rows.end()) {
      if (!on_gpu) return wrong(expected, "no time");
      grade = Grade::kCannotTell;
      parts.push_back(when + ": withheld");
      continue;
    }
    const double seconds = (*row)["seconds"].number() / (*row)["calls"].number();
    const Value& bandwidth = (*row)["algbw_gbps"];
    if (!is_close(seconds, truth.mean_seconds) ||
        (bandwidth.is_null() ? !on_gpu : !is_close(bandwidth.number(), truth.gigabytes_a_second))) {
      return wrong(expected, fmt::format("{} and {} GB/s", format_duration(seconds),
                                         bandwidth.is_null() ? "no" : format_number(bandwidth.number())));
    }
    parts.push_back(fmt::format("{}: {} against {}", when, format_duration(seconds),
                                format_duration(truth.mean_seconds)));
  }
  return {grade, join(parts, "; ")};
}

Answer judge_telemetry(const std::vector<Value>& samples, bool on_gpu, const std::string& vendor_rows) {
  std::set<std::int64_t> seen;
  for (const Value& sample : samples) {
    if (!sample["rank"].is_null() && (on_gpu || sample["memory_bytes"].number() >= kHeldBytes))
      seen.insert(sample["rank"].integer());
  }
  const std::string expected = fmt::format("samples of {} ranks{}", kRanks,
                                           on_gpu ? "" : " that hold " + format_bytes(kHeldBytes) + " each");
  if (std::ssize(seen) != kRanks) return wrong(expected, std::to_string(seen.size()));
  return on_gpu ? judge_gpu_samples(samples, vendor_rows) : Answer{Grade::kPassed, expected};
}

Answer judge_doctor(const Value& report, const Value& probe) {
  std::map<std::string, std::string> offered;
  for (const Value& check : report["checks"].items()) {
    if (check["available"].boolean()) offered[check["name"].text()] = check["detail"].text();
  }
  std::vector<std::string> present = {"kit"};
  if (probe["no_mpi"].is_null()) present.emplace_back("mpi");
  const std::int64_t gpus = probe["gpus"].integer();
  if (gpus > 0) present.emplace_back("gpus");
  if (gpus > 0 && probe["no_library"].is_null()) present.push_back(probe["library"].text());
  for (const std::string& name : present) {
    if (!offered.contains(name)) return wrong("\"yes\" for " + name + ", which the job found", "\"no\"");
  }
  if (gpus > 0 && !offered["gpus"].starts_with(std::to_string(gpus) + " "))
    return wrong("the runtime's " + count_of(gpus, "GPU"), offered["gpus"]);
  return {Grade::kPassed, "it finds " + join(present, ", ")};
}

}  // namespace paceline::selftest
