#include "report/history/record.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "engine/verdicts/advice.h"
#include "report/bundle/redactor.h"

namespace paceline::report {
namespace {

/// A fault that was planted, or that the job's own code explains, says nothing about its host.
std::map<std::string, std::string> named_hosts(const engine::RunState& state, const engine::Result& result) {
  std::map<std::string, std::string> hosts;
  if (const engine::FleetResult* fleet = result.fleet()) {
    // Where most hosts are suspect, the run has told none from the others.
    const auto suspects =
        std::ranges::count(fleet->hosts, engine::HostVerdict::kSuspect, &engine::HostResult::verdict);
    const bool keeps_suspects = 2 * suspects < std::ssize(fleet->hosts);
    for (const engine::HostResult& host : fleet->hosts) {
      if (result.finished &&
          (host.needs_draining || (keeps_suspects && host.verdict == engine::HostVerdict::kSuspect)))
        hosts[host.name] = engine::kHostVerdicts[host.verdict];
    }
    return hosts;
  }
  for (const engine::Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    for (const Finding& finding : trial.outcome->findings) {
      const bool singles_out = finding.hosts.size() < trial.outcome->hosts.size();
      if (finding.planted || engine::is_fault_of_code(finding, *trial.outcome) ||
          (!singles_out && !engine::points_to_hardware(finding, *trial.outcome)))
        continue;
      for (const std::string& host : finding.hosts) hosts.emplace(host, name_of(finding.kind));
    }
  }
  return hosts;
}

}  // namespace

RunRecord make_record(const engine::RunIdentity& identity, const engine::RunState& state,
                      const engine::Result& result, const fs::path& folder) {
  // Names are made from what users write, such as the values of a sweep.
  const Redactor redactor({});
  const auto safe = [&](const std::string& name) {
    return redactor.masked(masked(name, masks_of(state.experiment().secrets)));
  };
  const fs::path place = fs::absolute(folder).lexically_normal();
  RunRecord run{.id = identity.id,
                .name = safe(result.name),
                .started = identity.started,
                .folder = safe(place.has_filename() ? place : place.parent_path()),
                .finished = result.finished,
                .exit_status = result.exit_status};
  for (const auto& [host, verdict] : named_hosts(state, result)) run.hosts[safe(host)] = verdict;
  std::set<std::string> taken;
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    const engine::CaseResult& each = result.cases[index];
    if (each.trials() == 0) continue;
    CaseRecord record{safe(each.name), each.passed, each.failed, each.errors};
    if (!taken.insert(record.name).second) record.name += " #" + std::to_string(index + 1);
    if (result.best == index) run.best = record.name;
    for (const auto& [name, estimate] : each.metrics) {
      const bool is_goal = result.goal && result.goal->metric == name;
      const LogSettings logs = metric_declarations(state.case_at(index).job);
      record.metrics.push_back({safe(name), unit_of(name, logs),
                                is_goal ? result.goal->direction : direction_of(name, logs), estimate});
    }
    run.passed += each.passed;
    run.failed += each.failed;
    run.errors += each.errors;
    run.cases.push_back(std::move(record));
  }
  return run;
}

std::vector<fs::path> find_runs(const fs::path& folder) {
  constexpr std::size_t kMostFolderEntries = 2'000'000;
  std::error_code error;
  std::error_code ignored;
  if (fs::exists(folder / engine::kJournalFile, ignored)) return {folder};
  std::vector<fs::path> runs;
  std::size_t entries = 0;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (++entries > kMostFolderEntries) {
      throw InputError(folder.string() + ": holds more than " + count_of(kMostFolderEntries, "file") +
                       "; name a folder closer to the runs");
    }
    if (!entry->is_directory(ignored) || !fs::exists(entry->path() / engine::kJournalFile, ignored)) continue;
    runs.push_back(entry->path());
    entry.disable_recursion_pending();
  }
  if (error) throw InputError(folder.string() + ": cannot be listed: " + error.message());
  if (runs.empty())
    throw InputError(folder.string() + ": holds no run; a run's folder has a " + engine::kJournalFile);
  std::ranges::sort(runs);
  return runs;
}

RunRecord read_record(const fs::path& run_folder) {
  const engine::StoredRun run = engine::read_run(run_folder);
  return make_record(run.identity, run.state, engine::make_result(run.state, run_folder), run_folder);
}

}  // namespace paceline::report
