#include "trace/analysis/diagnosis/unmeasured.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

using enum FindingKind;

/// A reason, and the kinds of fault that it hides.
struct BlindSpot {
  std::vector<FindingKind> kinds;
  std::string why;
};

template <typename Test>
std::vector<int> ranks_where(const EventTable& table, Test test) {
  std::vector<int> ranks;
  for (const auto& [number, rank] : table.ranks) {
    if (test(rank)) ranks.push_back(number);
  }
  return ranks;
}

std::vector<BlindSpot> blind_spots(const EventTable& table, const Diagnosis& diagnosis) {
  std::vector<BlindSpot> spots;
  const auto knows_no_fate = [](const Rank& rank) { return rank.ending.fate == Fate::kUnknown; };
  const auto has_operations = [](const Rank& rank) { return !rank.operations.empty(); };
  if (!table.source.sees_the_end) {
    spots.push_back({{kHang, kCrash},
                     fmt::format("{} covers only a part of a job, and so shows neither a hang nor a crash.",
                                 table.source.noun)});
  } else if (!ranks_where(table, knows_no_fate).empty()) {
    spots.push_back({{kCrash}, "The record does not say how the ranks ended."});
  }
  if (!table.source.has_times)
    spots.push_back(
        {{kStraggler},
         fmt::format("{} does not time the work between operations, which is where a straggler shows.",
                     table.source.noun)});
  if (ranks_where(table, has_operations).empty())
    spots.push_back({{kHang, kMismatch, kStraggler}, "No operation between ranks was recorded."});
  if (std::ranges::count(table.communicators, Numbering::kByPosition, &Communicator::numbering) > 0)
    spots.push_back({{kMismatch}, "Collectives that carry no number cannot be compared across ranks."});
  if (const auto ranks = ranks_where(table, std::mem_fn(&Rank::has_unseen_work)); !ranks.empty()) {
    spots.push_back(
        {{kHang},
         fmt::format(
             "Completion on the GPU was not recorded for {}, so a stuck GPU would not show. "
             "PyTorch's flight recorder can show one, and with TORCH_NCCL_ENABLE_TIMING=1 whose it is.",
             ranks_text(ranks))});
  }
  std::vector<int> unrecorded = ranks_where(table, std::mem_fn(&Rank::cut_short));
  unrecorded.insert(unrecorded.end(), diagnosis.missing_ranks.begin(), diagnosis.missing_ranks.end());
  if (!unrecorded.empty()) {
    spots.push_back(
        {{kHang, kMismatch, kCrash, kStraggler},
         fmt::format("Without a whole record of {}, a fault there may not show.", ranks_text(unrecorded))});
  }
  return spots;
}

}  // namespace

void add_unmeasured(const EventTable& table, Diagnosis& diagnosis) {
  std::vector<Unmeasured>& all = diagnosis.unmeasured;
  for (const BlindSpot& spot : blind_spots(table, diagnosis)) {
    for (const FindingKind kind : spot.kinds) all.push_back({kind, spot.why});
  }
  for (const Unmeasured& each : all) {
    if (diagnosis.findings.empty() && std::ranges::count(diagnosis.notes, each.why) == 0)
      diagnosis.notes.push_back(each.why);
  }
  std::erase_if(all, [&](const Unmeasured& each) {
    const auto has = [&](FindingKind kind) {
      return std::ranges::count(diagnosis.findings, kind, &Finding::kind) > 0;
    };
    // A hang after a mismatch or a crash would only be its consequence.
    return has(each.kind) || (each.kind == kHang && (has(kMismatch) || has(kCrash)));
  });
  std::ranges::stable_sort(all, {}, &Unmeasured::kind);
  all.erase(std::ranges::unique(all, {}, &Unmeasured::kind).begin(), all.end());
}

}  // namespace paceline::trace
