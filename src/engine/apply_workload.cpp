#include "engine/apply_workload.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <span>

#include "base/lists.h"
#include "base/text.h"
#include "stats/summary.h"

namespace paceline::engine {
namespace {

using Metrics = std::map<std::string, double>;

/// A Sampled is one value that a trial printed.
struct Sampled {
  double value = 0;
  bool warmup = false;
};

/// A Reading is what one pass over some files found for a workload's rules.
struct Reading {
  logs::LogReport report;
  /// By `source_of` each metric.
  std::map<std::string, std::vector<Sampled>> samples;
};

/// This starts the name under which a pattern's matches are read. No printed metric's name starts so.
constexpr char kMatchMark = '=';

std::string source_of(const DerivedMetric& metric) {
  return metric.pattern.empty() ? metric.of : kMatchMark + metric.pattern;
}

std::string watch_id(const Sign& sign) { return sign.line + '\n' + sign.unless; }

logs::Watch watch_for(const Sign& sign) {
  const auto accepts = [](const auto& groups) { return !groups.contains("unless"); };
  return {.id = watch_id(sign), .pattern = sign.line, .accepts = accepts, .unless = sign.unless};
}

bool is_sampled(const DerivedMetric& metric) {
  return !metric.pattern.empty() || metric.last || metric.reduce;
}

/// Reads `files` once, for what `options` ask and for the samples of all these metrics.
Reading read_once(const std::vector<OutputFile>& files, const std::vector<DerivedMetric>& metrics,
                  logs::ReadOptions options) {
  Reading reading;
  for (const DerivedMetric& metric : metrics) {
    if (reading.samples.try_emplace(source_of(metric)).second && !metric.pattern.empty())
      options.settings.metrics.push_back({source_of(metric), metric.pattern});
  }
  const auto keep = [&](const logs::Sample& sample) {
    for (auto& [source, samples] : reading.samples) {
      const bool is_wanted = source.starts_with('*') && !sample.metric.starts_with(kMatchMark)
                                 ? sample.metric.ends_with(std::string_view(source).substr(1))
                                 : sample.metric == source;
      if (is_wanted) samples.push_back({sample.value, sample.warmup});
    }
  };
  if (!metrics.empty()) options.on_sample = keep;
  reading.report = logs::read_logs(mapped(files, &OutputFile::log), options);
  return reading;
}

bool is_not_finite(const Sampled& sample) { return !std::isfinite(sample.value); }

std::vector<double> counted_values(const DerivedMetric& metric, std::vector<Sampled> samples) {
  std::erase_if(samples, is_not_finite);
  const std::size_t count = metric.last ? static_cast<std::size_t>(*metric.last) : samples.size();
  // In a short run the last steps could reach into the warm-up, which is therefore dropped first.
  if (metric.last && samples.size() <= 2 * count && !samples.empty() && !samples.back().warmup)
    std::erase_if(samples, [](const Sampled& sample) { return sample.warmup; });
  return mapped(std::span(samples).last(std::min(count, samples.size())), &Sampled::value);
}

/// A Measurement holds a trial's metrics together with all those that its workload derives.
class Measurement {
 public:
  Measurement(const JobSpec& spec, const TrialOutput& output, const Outcome& outcome)
      : spec_(spec), output_(output), all_(outcome.metrics.begin(), outcome.metrics.end()) {
    for (const auto& [name, value] : spec.params.entries()) {
      if (const auto number = parse_number(value.text())) all_["params." + name] = *number;
    }
    for (const DerivedMetric& metric : spec.metrics) {
      if (derived_.contains(metric.name)) continue;
      const std::optional<double> value = value_of(metric);
      if (value && std::isfinite(*value * metric.scale))
        all_[metric.name] = derived_[metric.name] = *value * metric.scale;
    }
  }

  /// Why the first check that fails does so. Empty when all hold.
  std::string broken_check() {
    for (const Check& check : spec_.pass.forbid) {
      for (const Sign& sign : check.any) {
        const auto seen = find(sign);
        if (seen)
          return replaced(check.message.empty() ? "the pass rule forbids: {line}" : check.message, "{line}",
                          *seen);
      }
    }
    for (const Check& check : spec_.pass.require) {
      if (std::ranges::any_of(check.any, [&](const Sign& sign) { return find(sign).has_value(); })) continue;
      if (!check.message.empty()) return check.message;
      const std::string lacking = what_lacks(check.any.front());
      return "the pass rule requires " + describe(check.any.front()) +
             (lacking.empty() ? "" : ", but " + lacking);
    }
    return "";
  }

  /// The first steps of a run that then hung say nothing about its pace. Returns why there is no score.
  std::string add_to(Outcome& outcome) const {
    const bool has_window =
        std::ranges::any_of(spec_.metrics, [](const auto& each) { return each.last > 0; });
    if (has_window && !outcome.cut_short.empty() && steps_ < spec_.pass.min_steps)
      return fmt::format("no score from {} of {} steps: {}", steps_, spec_.pass.min_steps, outcome.cut_short);
    for (const auto& [name, value] : derived_) {
      if (!name.starts_with('_')) outcome.metrics[name] = value;
    }
    return "";
  }

  /// Tells of values that were not counted, and of what a trial that passed could not be checked for.
  std::set<std::string> doubts() const {
    std::set<std::string> notes = notes_;
    for (const Check& check : spec_.pass.forbid) {
      for (const Sign& sign : check.any) {
        if (const std::string lacking = what_lacks(sign); !lacking.empty())
          notes.insert("The pass rule forbids " + describe(sign) + ", which was not checked: " + lacking +
                       ".");
      }
    }
    for (const auto& [files, reading] : readings_) {
      for (const logs::Remark& remark : reading.report.remarks) {
        if (remark.kind == "damaged") notes.insert(remark.text);
      }
    }
    for (const DerivedMetric& metric : spec_.metrics) {
      if (!metric.name.starts_with('_') && !derived_.contains(metric.name))
        notes.insert("A trial passed with no value for the metric " + metric.name + ".");
    }
    return notes;
  }

 private:
  /// Says why the trial cannot show the sign, whatever it printed. Empty when it can.
  std::string what_lacks(const Sign& sign) const {
    if (!sign.line.empty() && !names_output(sign.file) && files_of(output_, sign.file).empty())
      return "the trial's folder has no file " + sign.file;
    if (!sign.condition.empty() && !over_metrics(sign.condition).number(all_))
      return "a metric that it names has no value";
    return "";
  }

  static std::string describe(const Sign& sign) {
    return !sign.line.empty()     ? "a line that matches " + sign.line
           : !sign.file.empty()   ? "the file " + sign.file
           : !sign.metric.empty() ? "the metric " + sign.metric
                                  : "that " + sign.condition;
  }

  /// The first rule that needs some files has them read for every rule with the same `file`.
  const Reading& reading_of(const std::string& file, const std::vector<OutputFile>& files) {
    const std::pair key(file, mapped(files, [](const OutputFile& each) { return each.log.path.string(); }));
    if (const auto known = readings_.find(key); known != readings_.end()) return known->second;
    logs::ReadOptions options{.settings = spec_.logs, .secrets = output_.secrets};
    for (const std::vector<Check>* checks : {&spec_.pass.forbid, &spec_.pass.require}) {
      for (const Check& check : *checks) {
        for (const Sign& sign : check.any) {
          if (!sign.line.empty() && sign.file == file) options.watches.push_back(watch_for(sign));
        }
      }
    }
    const auto samples_it = [&](const DerivedMetric& each) { return each.file == file && is_sampled(each); };
    return readings_[key] = read_once(files, those(spec_.metrics, samples_it), std::move(options));
  }

  /// The line that shows the sign, or else a description of it. Nothing when the trial does not show it.
  std::optional<std::string> find(const Sign& sign) {
    if (!sign.line.empty()) {
      const auto& watched = reading_of(sign.file, files_of(output_, sign.file)).report.watched;
      const auto matches = watched.find(watch_id(sign));
      return matches == watched.end() ? std::nullopt : std::optional(matches->second.front().text);
    }
    const bool is_seen = !sign.file.empty()     ? !files_of(output_, sign.file).empty()
                         : !sign.metric.empty() ? all_.contains(sign.metric)
                                                : over_metrics(sign.condition).holds(all_);
    return is_seen ? std::optional(describe(sign)) : std::nullopt;
  }

  std::optional<double> value_of(const DerivedMetric& metric) {
    if (!metric.formula.empty()) return over_metrics(metric.formula).number(all_);
    std::map<int, std::vector<OutputFile>> by_node;
    for (const OutputFile& file : files_of(output_, metric.file))
      by_node[metric.across_nodes ? file.node : 0].push_back(file);
    std::vector<double> values;
    for (const auto& [node, files] : by_node) {
      if (const auto value = value_in(files, metric)) values.push_back(*value);
    }
    return reduced(values, metric.across_nodes.value_or(Reduction::kFirst));
  }

  std::optional<double> value_in(const std::vector<OutputFile>& files, const DerivedMetric& metric) {
    const Reading& reading = reading_of(metric.file, files);
    if (!is_sampled(metric)) {
      const Metrics& figures = reading.report.metrics;
      return figures.contains(metric.of) ? std::optional(figures.at(metric.of)) : std::nullopt;
    }
    const std::vector<Sampled>& samples = reading.samples.at(source_of(metric));
    if (std::ranges::any_of(samples, is_not_finite)) {
      notes_.insert("The output gives " + metric.name +
                    " a value that is not finite, which was not counted.");
      // An earlier value would be taken for the one with which the run ended.
      if (metric.reduce == Reduction::kLast && is_not_finite(samples.back())) return std::nullopt;
    }
    const std::vector<double> values = counted_values(metric, samples);
    if (steps_ == 0 && metric.last) steps_ = std::ssize(values);
    return reduced(values, metric.reduce.value_or(Reduction::kMedian));
  }

  const JobSpec& spec_;
  const TrialOutput& output_;
  Expression::Names all_;
  Metrics derived_;
  /// By a rule's `file` and the paths that were read for it, which may be those of one node.
  std::map<std::pair<std::string, std::vector<std::string>>, Reading> readings_;
  std::ptrdiff_t steps_ = 0;
  std::set<std::string> notes_;
};

/// A tolerated cause excuses a trial only if nothing else is wrong with it.
bool is_excused(const PassRule& rule, const Outcome& outcome) {
  const auto comes_with_time_limit = [&](const std::string& detector) {
    return outcome.cause == Cause::kTimeLimit && (detector.starts_with("tier1") || detector == "tier2:hang");
  };
  const auto is_harmless = [](const Finding& finding) { return finding.kind == FindingKind::kStraggler; };
  return outcome.status == TrialStatus::kFailed && std::ranges::count(rule.tolerate, outcome.cause) > 0 &&
         std::ranges::all_of(outcome.detectors.failures, comes_with_time_limit) &&
         std::ranges::all_of(outcome.findings, is_harmless);
}

void find_files(const fs::path& folder, fs::path::iterator part, const fs::path& glob,
                std::vector<OutputFile>& found) {
  std::error_code absent;
  if (part == glob.end()) {
    if (fs::is_regular_file(folder, absent)) found.push_back({{folder}});
    return;
  }
  for (const fs::path& entry : folder_entries(folder)) {
    if (fnmatch(part->c_str(), entry.filename().c_str(), 0) == 0)
      find_files(entry, std::next(part), glob, found);
  }
}

}  // namespace

std::optional<double> reduced(const std::vector<double>& values, Reduction how) {
  if (values.empty()) return std::nullopt;
  const stats::Summary all = stats::summarize(values);
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  // The choices are in the order of `Reduction`.
  const std::array choices = {all.median, all.mean, all.min, all.max, sum, values.back(), values.front()};
  return choices.at(static_cast<std::size_t>(how));
}

std::vector<OutputFile> files_of(const TrialOutput& output, const std::string& file) {
  if (!names_output(file)) {
    std::vector<OutputFile> found;
    const fs::path glob = fs::path(file).lexically_normal();
    find_files(output.folder, glob.begin(), glob, found);
    std::ranges::sort(found, {}, [](const OutputFile& each) { return each.log.path; });
    return found;
  }
  return those(output.files, [&](const OutputFile& each) {
    std::error_code absent;
    const bool is_meant = file.empty() ? !each.only_prepares : file == "every-step" || file == each.stream;
    return is_meant && fs::is_regular_file(each.log.path, absent) && !fs::is_empty(each.log.path, absent);
  });
}

std::vector<double> samples_of(const DerivedMetric& metric, const std::vector<OutputFile>& files) {
  return counted_values(metric, read_once(files, {metric}, {}).samples.at(source_of(metric)));
}

void fail_by_pass_rule(const std::string& why, const TrialOutput& output, Outcome& outcome) {
  outcome.status = TrialStatus::kFailed;
  outcome.cause = Cause::kUnknown;
  outcome.evidence = masked(why, output.secrets);
  outcome.detectors.failures = {kPassRuleDetector};
}

void derive_metrics(const JobSpec& spec, const TrialOutput& output, Outcome& outcome) {
  Measurement(spec, output, outcome).add_to(outcome);
}

void apply_workload(const JobSpec& spec, const TrialOutput& output, Outcome& outcome) {
  Measurement measured(spec, output, outcome);
  const bool excused = is_excused(spec.pass, outcome);
  const bool timed_out = outcome.cause == Cause::kTimeLimit;
  const bool ended_well = excused || outcome.status == TrialStatus::kPassed;
  const std::string broken = ended_well ? measured.broken_check() : "";
  if (excused && timed_out) outcome.cut_short = kStoppedAtTimeLimit;
  if (!broken.empty()) outcome.cut_short.clear();
  const std::string too_short = measured.add_to(outcome);
  // A check that fails after a time limit only shows what the time limit cut off.
  if (!ended_well || (timed_out && !broken.empty())) return;
  if (excused && !timed_out) outcome.notes.push_back(kPassedDespite + outcome.evidence);
  outcome.evidence = broken + too_short;
  if (outcome.evidence.empty()) {
    outcome.status = TrialStatus::kPassed;
    outcome.cause = Cause::kNone;
    outcome.detectors.failures.clear();
    // Whoever read the output for a cause of failure has already told of damage to it.
    for (const std::string& doubt : measured.doubts()) {
      if (std::ranges::count(outcome.notes, doubt) == 0) outcome.notes.push_back(doubt);
    }
  } else if (!timed_out) {
    fail_by_pass_rule(outcome.evidence, output, outcome);
  }
}

}  // namespace paceline::engine
