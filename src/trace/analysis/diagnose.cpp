#include "trace/analysis/diagnose.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "trace/analysis/diagnosis/backlogs.h"
#include "trace/analysis/diagnosis/crash.h"
#include "trace/analysis/diagnosis/hang.h"
#include "trace/analysis/diagnosis/hidden_messages.h"
#include "trace/analysis/diagnosis/mismatch.h"
#include "trace/analysis/diagnosis/unmeasured.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/straggler/straggler.h"
#include "trace/readers/load.h"

namespace paceline::trace {
namespace {

/// The trace's own word on an ending is more exact than the agent's, who may only have seen a wrapper.
void add_seen_endings(EventTable& table, const DiagnoseOptions& options) {
  for (const auto& [number, seen] : options.endings) {
    const bool has_file = table.ranks.contains(number);
    Rank& rank = table.rank(number);
    if (!has_file) rank.cut_short = true;
    if (rank.host.empty()) rank.host = seen.host;
    Ending& ending = rank.ending;
    if (ending.fate == Fate::kExited || ending.fate == Fate::kSignalled || ending.fate == Fate::kAborted)
      continue;
    ending.fate = seen.status.signal != 0 ? Fate::kSignalled : Fate::kExited;
    ending.code = seen.status.signal != 0 ? seen.status.signal : seen.status.code;
    if (ending.time == kNoTime) ending.time = seen.time;
  }
}

std::vector<int> ranks_without_file(const EventTable& table) {
  std::vector<int> missing;
  for (int rank = 0; rank < table.world_size; ++rank) {
    if (!table.ranks.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

int count_hosts(const EventTable& table) {
  std::set<std::string_view> hosts;
  for (const auto& [number, rank] : table.ranks) {
    if (!rank.host.empty()) hosts.insert(rank.host);
  }
  return static_cast<int>(hosts.size());
}

/// A hang and a crash in one job are mostly one fault seen twice.
std::vector<Finding> hang_or_crash(const std::optional<Finding>& hang, const std::optional<Crash>& crash) {
  if (!hang) return crash ? std::vector{crash->finding} : std::vector<Finding>{};
  if (!crash) return {*hang};
  if (crash->gave_up_waiting || crash->finding.ranks.empty()) return {*hang};
  if (std::ranges::includes(crash->finding.ranks, hang->ranks)) return {crash->finding};
  return {*hang, crash->finding};
}

bool follows_from(const Finding& finding, const Mismatch& mismatch, const EventTable& table) {
  if (mismatch.survived) return false;
  if (mismatch.is_unseen && finding.kind == FindingKind::kHang) return true;
  const std::vector<int>& members = table.communicators[mismatch.communicator].members;
  const auto is_member = [&](int rank) { return std::ranges::find(members, rank) != members.end(); };
  return finding.ranks.empty() || members.empty() || std::ranges::any_of(finding.ranks, is_member);
}

void find_failures(const EventTable& table, const Matching& matching, const DiagnoseOptions& options,
                   Diagnosis& diagnosis) {
  const std::vector<Mismatch> mismatches = find_mismatches(table, matching);
  for (const Mismatch& mismatch : mismatches) diagnosis.findings.push_back(mismatch.finding);

  const WaitGraph graph(table);
  std::vector<std::string> on_endings;
  std::optional<Crash> crash = find_crash(table, graph, options, on_endings);
  HangSearch search = find_hang(table, graph, options, crash ? crash->time : kLatestTime);
  if (search.hang) search.hang = without_unseen_waiters(table, graph, *search.hang);
  weigh_backlogs(table, graph, options, search, crash);
  if (!crash && !search.hang && mismatches.empty()) {
    diagnosis.notes.insert(diagnosis.notes.end(), on_endings.begin(), on_endings.end());
    if (!search.note.empty()) diagnosis.unmeasured.push_back({FindingKind::kHang, search.note});
    diagnosis.undecided_for = search.undecided_for;
  }

  for (Finding& finding : hang_or_crash(search.hang, crash)) {
    const auto cause = [&](const Mismatch& mismatch) { return follows_from(finding, mismatch, table); };
    if (std::ranges::any_of(mismatches, cause)) {
      diagnosis.notes.emplace_back(finding.kind == FindingKind::kHang ? "The job hung after the mismatch."
                                                                      : "The job died after the mismatch.");
    } else {
      diagnosis.findings.push_back(std::move(finding));
    }
  }
}

}  // namespace

DiagnoseOptions options_from(const std::vector<NodeRecord>& records) {
  DiagnoseOptions options;
  for (const NodeRecord& record : records) {
    // One node's failure cancels the others, so that is the reason to keep last.
    if (record.stopped && (!options.stopped || *options.stopped == StopReason::kCancelled)) {
      options.stopped = record.stopped;
    }
    for (const ProcessRecord& process : record.processes) {
      if (!process.rank || *process.rank >= kMaxRanks) continue;
      const double ended = std::clamp(process.ended, 0.0, to_seconds(kLatestTime) - 1);
      options.endings[*process.rank] = {record.host, process.status, static_cast<Nanoseconds>(ended * 1e9),
                                        process.stopped_by_agent};
    }
  }
  return options;
}

DiagnoseOptions options_in(const fs::path& path, EventTable& table) {
  try {
    if (!fs::is_directory(path)) return {};
    // A trial's records lie beside its trace, and say who stopped the job.
    std::error_code absent;
    const bool is_trials_trace = fs::equivalent(path, path / "../trace", absent) &&
                                 fs::exists(path / ".." / node_record_name(0), absent);
    return options_from(read_node_records(is_trials_trace ? path / ".." : path));
  } catch (const InputError& error) {
    table.warn(error.what());
  }
  return {};
}

Diagnosis diagnose(EventTable& table, const DiagnoseOptions& options) {
  Diagnosis diagnosis{.source = table.source.name, .notes = table.notes, .warnings = table.warnings()};
  if (!options.endings.empty()) table.expect_ranks(options.endings.rbegin()->first + 1);
  diagnosis.ranks = table.world_size;
  diagnosis.missing_ranks = ranks_without_file(table);
  if (!diagnosis.missing_ranks.empty()) {
    diagnosis.notes.push_back(fmt::format("There is no file from {}.", ranks_text(diagnosis.missing_ranks)));
  }
  if (table.source.sees_the_end) add_seen_endings(table, options);
  diagnosis.hosts = count_hosts(table);

  const Matching matching(table);
  if (table.source.has_times) diagnosis.alignment = align_clocks(table, matching);
  if (table.source.sees_the_end) {
    find_failures(table, matching, options, diagnosis);
  } else {
    for (Mismatch& mismatch : find_mismatches(table, matching)) {
      diagnosis.findings.push_back(std::move(mismatch.finding));
    }
  }
  // After a mismatch, equal numbers no longer mean the same point in the program.
  const auto is_mismatch = [](const Finding& finding) { return finding.kind == FindingKind::kMismatch; };
  if (table.source.has_times && std::ranges::none_of(diagnosis.findings, is_mismatch)) {
    StragglerSearch search = find_stragglers(table, matching);
    if (!search.why_unmeasured.empty())
      diagnosis.unmeasured.push_back({FindingKind::kStraggler, search.why_unmeasured});
    // Beside a failure, remarks on the job's pace only distract.
    if (diagnosis.findings.empty())
      diagnosis.notes.insert(diagnosis.notes.end(), search.notes.begin(), search.notes.end());
    if (search.straggler) diagnosis.findings.push_back(*search.straggler);
  } else if (table.source.has_times) {
    diagnosis.unmeasured.push_back(
        {FindingKind::kStraggler, "After a mismatch, the ranks' steps cannot be compared."});
  }
  add_unmeasured(table, diagnosis);
  diagnosis.summary = summarize(table, matching);
  diagnosis.gpus = gpu_shares(table);
  return diagnosis;
}

Diagnosis diagnose_path(const fs::path& path, std::optional<Nanoseconds> hang_after) {
  EventTable table = load(path, {.timeline = false});
  DiagnoseOptions options = options_in(path, table);
  options.hang_after = hang_after;
  return diagnose(table, options);
}

}  // namespace paceline::trace
