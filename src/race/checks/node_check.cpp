#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "race/checks/checks.h"
#include "race/checks/exercise.h"
#include "race/checks/planted.h"
#include "race/device/device.h"
#include "race/meeting.h"
#include "stats/random.h"
#include "stats/summary.h"

namespace paceline::race {
namespace {

/// A Regimen says how one kind of device is measured.
struct Regimen {
  std::size_t bytes;
  /// The share of the time whose repeats do not count.
  double warm_up;
  /// The quantile of the repeats' speeds that is reported, for compute and for memory.
  std::array<double, 2> quantiles;
};

/// Other processes can only slow a CPU's repeats, so the fast ones tell of the hardware. The very fastest
/// reads may have come from a cache.
constexpr Regimen kCpuRegimen{std::size_t{256} << 20, 0, {0.99, 0.9}};
constexpr double kCpuSeconds = 1;
/// A job has its GPUs to itself, and their fastest repeats would hide throttling.
constexpr Regimen kGpuRegimen{std::size_t{1} << 30, 1.0 / 3, {0.5, 0.5}};
constexpr double kSecondsPerGpu = 0.75;
constexpr std::size_t kFewestRepeats = 5;

/// A NodeMetric is one of the two speeds, in the order of `Measure`.
struct NodeMetric {
  Measure measure;
  const char* name;
  const char* unit;
};
constexpr std::array kNodeMetrics = {NodeMetric{Measure::kCompute, "compute_gflops", "GFLOP/s"},
                                     NodeMetric{Measure::kMemory, "memory_gb_s", "GB/s"}};

/// A Speed is one device's figure for one metric.
struct Speed {
  double value;
  std::string device;
};

/// Names the slowest device, and says how it stands against the others.
std::string note_on_slowest(const NodeMetric& metric, const std::vector<Speed>& sorted) {
  const Speed& slowest = sorted.front();
  const std::string figure = format_number(slowest.value) + " " + metric.unit;
  if (sorted.size() == 1) return fmt::format("{}: {} on {}", name_of(metric.measure), figure, slowest.device);
  const double others = stats::median(mapped(std::span(sorted).subspan(1), &Speed::value));
  return fmt::format("{}: {} is the slowest of {} at {}, {:.1f}% below the others' median of {}",
                     name_of(metric.measure), slowest.device, sorted.size(), figure,
                     100 * (1 - slowest.value / others), format_number(others));
}

/// A NodeCheck measures this node's devices, one after another.
class NodeCheck {
 public:
  NodeCheck(const CheckConfig& config, const Environment& environment)
      : config_(config),
        environment_(environment),
        faults_(config, stats::mix(0, own_seed(environment)), {host_}) {}

  WorkloadReport run() {
    const std::vector<Subject> subjects = find_subjects();
    for (const Subject& subject : subjects) {
      const auto count = static_cast<double>(subjects.size());
      try {
        measure(subject,
                config_.seconds.value_or(subject.gpu ? kSecondsPerGpu * count : kCpuSeconds) / count);
      } catch (const RunError& error) {
        blame(FindingKind::kCrash, subject.name + " cannot be used: " + error.what())
            .details.set("gpu", subject.gpu);
      }
    }
    // A figure that left out a faulty device would not be the node's.
    if (report_.findings.empty()) report_speeds();
    extend(report_.notes, faults_.notes());
    return report_;
  }

 private:
  Finding& blame(FindingKind kind, const std::string& evidence) {
    return report_.findings.emplace_back(
        Finding{.kind = kind, .ranks = {0}, .hosts = {host_}, .evidence = evidence, .details = Value::map()});
  }

  std::vector<Subject> find_subjects() {
    const std::int64_t shown = gpus_shown(environment_);
    const GpuSurvey survey = may_have_gpus(environment_) ? survey_gpus() : GpuSurvey{};
    const std::int64_t usable = std::ssize(survey.gpus);
    report_.metrics["gpus"] = static_cast<double>(usable);
    if (usable < shown || survey.is_broken) {
      blame(FindingKind::kCrash,
            fmt::format("the node shows {}, but {}", shown > 0 ? count_of(shown, "GPU") : "a GPU's driver",
                        usable > 0 ? fmt::format("the driver offers only {}", usable)
                                   : "no GPU can be used: " + survey.reason));
      return {};
    }
    if (usable > 0) return survey.gpus;
    report_.notes.push_back(std::string(has_gpu_driver()
                                            ? "this node has a GPU's driver but shows the job no GPU"
                                            : "this node has no GPU") +
                            ", so the figures are those of one CPU core");
    return cpu_subjects();
  }

  /// Returns false after a wrong result.
  bool verify(Exercise& exercise, const Subject& subject, const Spot& spot) {
    const std::span<std::uint32_t> results = exercise.results();
    const std::span<const std::uint32_t> expected = exercise.expected();
    const bool planted = faults_.has(FaultKind::kBitFlip, 0, spot);
    if (planted) results[results.size() / 2] ^= 1U;
    for (std::size_t first = 0; first < results.size(); first += expected.size()) {
      if (std::equal(expected.begin(), expected.end(), &results[first])) continue;
      const auto [right, wrong] = std::mismatch(expected.begin(), expected.end(), &results[first]);
      Finding& finding =
          blame(FindingKind::kCorruption,
                fmt::format("{} gave a wrong result in the {} check: word {} is {:#010x} and not {:#010x}",
                            subject.name, name_of(spot.measure), wrong - results.data(), *wrong, *right));
      finding.planted = planted;
      finding.details.set("measure", name_of(spot.measure)).set("gpu", subject.gpu);
      return false;
    }
    return true;
  }

  /// The two exercises take turns, so that each is sampled over the whole time.
  void measure(const Subject& subject, double seconds) {
    const Regimen& regimen = subject.gpu ? kGpuRegimen : kCpuRegimen;
    const Exercises exercises = subject.open(config_.bytes.value_or(regimen.bytes));
    std::array<std::vector<double>, 2> rates;
    const double start = monotonic_seconds();
    while (rates.back().size() < kFewestRepeats || monotonic_seconds() < start + seconds) {
      const bool counts = monotonic_seconds() >= start + seconds * regimen.warm_up;
      for (std::size_t index = 0; index < rates.size(); ++index) {
        Exercise& exercise = index == 0 ? *exercises.compute : *exercises.memory;
        const Spot spot{kNodeMetrics[index].measure, subject.gpu};
        faults_.disturb(0, spot);
        exercise.prepare();
        const double began = monotonic_seconds();
        const double work = exercise.run();
        const double took = faults_.stop_clock(began, spot);
        if (!verify(exercise, subject, spot)) return;
        if (counts) rates[index].push_back(work / took / 1e9);
      }
    }
    for (std::size_t index = 0; index < rates.size(); ++index)
      speeds_[index].push_back({stats::quantile(rates[index], regimen.quantiles[index]), subject.name});
  }

  void report_speeds() {
    for (std::size_t index = 0; index < speeds_.size(); ++index) {
      std::ranges::sort(speeds_[index], {}, &Speed::value);
      report_.metrics[kNodeMetrics[index].name] = speeds_[index].front().value;
      report_.notes.push_back(note_on_slowest(kNodeMetrics[index], speeds_[index]));
    }
  }

  const CheckConfig& config_;
  const Environment& environment_;
  std::string host_ = host_name();
  PlantedFaults faults_;
  std::array<std::vector<Speed>, 2> speeds_;
  WorkloadReport report_{.ranks = 1};
};

}  // namespace

int check_node(const CheckConfig& config, const Environment& environment, const Outlets& outlets) {
  const WorkloadReport report = NodeCheck(config, environment).run();
  outlets.publish(report);
  return report.findings.empty() ? kExitGood : kExitBadNews;
}

}  // namespace paceline::race
