#include "engine/detect.h"

#include <algorithm>
#include <csignal>

#include "agent/node/watches.h"

namespace paceline::engine {
namespace {

constexpr std::int64_t kVramGrowthMib = 256;

std::vector<logs::Watch> tier_watches(std::string_view tier, const DetectorSettings& settings) {
  std::vector<logs::Watch> watches;
  for (const auto& [id, regex] : built_in_detectors()) {
    if (id.starts_with(tier) && !regex.empty() && !settings.is_disabled(id)) watches.push_back({id, regex});
  }
  return watches;
}

std::string id_of(const OutputPattern& pattern) { return "custom:" + pattern.id; }

const char* exit_detector(const ExitStatus& status) {
  static const std::map<int, const char*> by_signal = {
      {SIGSEGV, "tier1:sigsegv"}, {SIGABRT, "tier1:sigabrt"}, {SIGBUS, "tier1:sigbus"}};
  return by_signal.contains(status.signal) ? by_signal.at(status.signal) : "tier1:exit_nonzero";
}

bool has_core_file(const fs::path& folder) {
  return std::ranges::any_of(folder_entries(folder), [](const fs::path& path) {
    const std::string name = path.filename();
    return name == "core" ||
           (name.starts_with("core.") && !name.ends_with(".out") && !name.ends_with(".err"));
  });
}

logs::Watch watch_for(const OutputPattern& pattern, const Observations& seen) {
  if (pattern.condition.empty()) return {id_of(pattern), pattern.regex};
  const ExitStatus exit = seen.first_failed ? seen.first_failed->status : ExitStatus{};
  std::int64_t vram = 0;
  for (const NodeRecord& node : seen.nodes)
    vram = std::max({vram, node.vram_before_mib.value_or(0), node.vram_after_mib.value_or(0)});
  Expression::Names facts = {{"exit_code", seen.timed_out ? -1.0 : exit.code - exit.signal},
                             {"walltime_sec", seen.seconds},
                             {"peak_vram_mib", static_cast<double>(vram)}};
  auto accepts = [facts = std::move(facts),
                  condition = compile_condition(pattern.condition)](const auto& groups) {
    Expression::Names names = facts;
    for (const auto& [group, text] : groups) names["capture." + group] = text;
    return condition.holds(names);
  };
  return {id_of(pattern), pattern.regex, std::move(accepts)};
}

/// A Detector tries each tier in turn, and collects those that fire.
class Detector {
 public:
  Detector(const DetectorSettings& settings, const Observations& seen) : settings_(settings), seen_(seen) {}

  Detection run() {
    check_processes();
    check_kernel();
    report_matches(tier_watches("tier4", settings_), seen_.output);
    for (const OutputPattern& pattern : settings_.patterns) check_pattern(pattern);
    return std::move(result_);
  }

 private:
  void fire(std::vector<std::string>& list, const std::string& id, const std::string& evidence = {}) {
    if (settings_.is_disabled(id) || std::ranges::count(list, id) > 0) return;
    list.push_back(id);
    if (&list == &result_.fired.failures && result_.evidence.empty() && !evidence.empty()) {
      result_.evidence = id + ": " + evidence;
    }
  }

  /// A healthy job may print alarming text, so text fails a trial only with `strict`.
  std::vector<std::string>& suspicions() {
    return settings_.strict ? result_.fired.failures : result_.fired.warnings;
  }

  void check_processes() {
    FiredDetectors& fired = result_.fired;
    if (seen_.timed_out) fire(settings_.strict ? fired.errors : fired.failures, "tier1:timeout");
    if (seen_.first_failed) fire(fired.failures, exit_detector(seen_.first_failed->status));
    if (has_core_file(seen_.folder)) fire(suspicions(), "tier1:coredump", "a core file was left");
    const bool was_idle = std::ranges::any_of(seen_.nodes, &NodeRecord::went_idle);
    if (seen_.stopped_as_hung || (was_idle && (seen_.timed_out || seen_.first_failed)))
      fire(fired.failures, "tier2:hang");
  }

  void check_kernel() {
    std::vector<logs::LogFile> files;
    for (const NodeRecord& node : seen_.nodes) {
      const fs::path path = seen_.folder / agent::kernel_log_name(node.node);
      if (fs::exists(path)) files.push_back({path});
      if (node.vram_before_mib && node.vram_after_mib &&
          *node.vram_after_mib - *node.vram_before_mib >= kVramGrowthMib) {
        fire(result_.fired.warnings, "tier3:vram_growth");
      }
    }
    if (files.empty()) return;
    const logs::ReadOptions options{.watches = tier_watches("tier3", settings_)};
    report_matches(options.watches, logs::read_logs(files, options));
  }

  void report_matches(const std::vector<logs::Watch>& watches, const logs::LogReport& report) {
    for (const logs::Watch& watch : watches) {
      const auto matches = report.watched.find(watch.id);
      if (matches != report.watched.end()) fire(suspicions(), watch.id, matches->second.front().text);
    }
  }

  void check_pattern(const OutputPattern& pattern) {
    const std::string id = id_of(pattern);
    if (settings_.is_disabled(id)) return;
    const auto matches = seen_.output.watched.find(id);
    if (matches == seen_.output.watched.end()) {
      if (pattern.required)
        fire(result_.fired.failures, "meta:missing_pass_signal", "no line matched " + pattern.id);
      return;
    }
    const logs::WatchMatch& match = matches->second.front();
    result_.fired.captured.insert(match.groups.begin(), match.groups.end());
    if (pattern.required || pattern.on_match == OutputPattern::Effect::kInfo) return;
    fire(pattern.on_match == OutputPattern::Effect::kFail ? result_.fired.failures : result_.fired.warnings,
         id, match.text);
  }

  const DetectorSettings& settings_;
  const Observations& seen_;
  Detection result_;
};

}  // namespace

std::vector<logs::Watch> watches_for(const DetectorSettings& settings, const Observations& seen) {
  std::vector<logs::Watch> watches = tier_watches("tier4", settings);
  for (const OutputPattern& pattern : settings.patterns) {
    if (!settings.is_disabled(id_of(pattern))) watches.push_back(watch_for(pattern, seen));
  }
  return watches;
}

Detection detect(const DetectorSettings& settings, const Observations& seen) {
  return Detector(settings, seen).run();
}

}  // namespace paceline::engine
