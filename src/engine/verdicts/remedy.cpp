
#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "base/text.h"
#include "engine/apply_workload.h"
#include "engine/hardware/rules.h"
#include "engine/hardware/trial_hardware.h"
#include "engine/verdicts/advice.h"
#include "logs/failure/advice.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::engine {
namespace {

using Kind = Remedy::Kind;

bool mentions(const Outcome& outcome, std::initializer_list<std::string_view> phrases) {
  return contains_any(lowercase(outcome.evidence.substr(0, outcome.evidence.find(kHardwareLead))), phrases);
}

bool is_deadlock(const Finding& finding) { return finding.details["deadlock"] == Value(true); }

/// GPUs report a kernel's stray access as their own fault, and Xid 13, 31 and 43 are how the driver logs one.
bool is_bad_access(const Outcome& outcome) {
  return outcome.cause == Cause::kGpuFault &&
         mentions(outcome, {"illegal", "misaligned", "access fault", "page fault", "memory_fault", "aperture",
                            "protection_fault", "launch failure", "): 13,", "): 31,", "): 43,"});
}

std::string culprit_of(const Finding& finding) {
  return finding.ranks.empty() ? "the ranks" : trace::ranks_text(finding.ranks);
}

std::string node_of(const Outcome& outcome, const Finding* finding) {
  if (outcome.hosts.size() == 1) return outcome.hosts.front();
  if (finding != nullptr && !finding->hosts.empty()) return some_names(finding->hosts);
  return "the node that the evidence above comes from";
}

template <typename... Values>
Remedy mend(fmt::format_string<Values...> text, Values&&... values) {
  return {Kind::kMend, fmt::format(text, std::forward<Values>(values)...)};
}

Remedy setting(const std::string& reason) {
  return {Kind::kSetting,
          reason + " Look for a setting that cures it (--try also takes your own, as VARIABLE=VALUE):"};
}

/// A cause that a process printed of itself says more than which rank was left waiting.
std::optional<Remedy> for_own_cause(const Outcome& outcome, const Finding* finding) {
  switch (outcome.cause) {
    case Cause::kUserError:
      return mend(
          "The error above comes from the job's own code or set-up. Mend the line that raises it, and "
          "run again.");
    case Cause::kOutOfMemory:
    case Cause::kNodeFailure:
    case Cause::kPreempted:
    case Cause::kCancelled:
    case Cause::kKilled:
    case Cause::kLaunchFailure:
    case Cause::kStorage:
    case Cause::kSharedMemory:
    case Cause::kResourceLimit:
    case Cause::kCollectiveMismatch:
      return Remedy{Kind::kMend, logs::advice_named(name_of(outcome.cause)).text};
    case Cause::kGpuFault:
      if (is_bad_access(outcome)) {
        return mend(
            "Such a fault is most often a bug in a kernel; CUDA_LAUNCH_BLOCKING=1 or "
            "AMD_SERIALIZE_KERNEL=3 shows the line of code. Drain {} only if the job passes "
            "on other nodes.",
            node_of(outcome, finding));
      }
      return mend("A GPU failed. Drain {}, have its GPUs checked, and run on other nodes.",
                  node_of(outcome, finding));
    case Cause::kNetwork:
      // A peer that went away leaves these messages too, and then the finding knows better.
      if (mentions(outcome, {"closed by", "reset by", "remote process exited", "ncclremoteerror"}))
        return std::nullopt;
      if (mentions(outcome, {"http", "urlopen", "gaierror"}))
        return Remedy{Kind::kMend, logs::advice_named("remote-service").text};
      return setting("The transport failed.");
    default:
      return std::nullopt;
  }
}

/// Says what to read when the others wait for a culprit.
const char* where_to_look(const Value& culprit, bool is_traced) {
  if (is_traced && culprit["last_operation"].is_null()) return "the output there, since no call is on record";
  return culprit["stack"].items().empty() ? "the code and input there, from the last operation named above"
                                          : "the line named above, and at its input";
}

std::optional<Remedy> for_hang(const Finding& finding, bool is_traced) {
  if (const auto stuck = integers_of(finding.details["gpu_stuck"]); !stuck.empty()) {
    return mend(
        "A kernel or a GPU is stuck on {}, in work that was queued before its collective. "
        "CUDA_LAUNCH_BLOCKING=1 or AMD_SERIALIZE_KERNEL=3 shows the line of code. Drain the node "
        "only if the job passes on others, or its kernel log shows a GPU fault.",
        trace::ranks_text(stuck));
  }
  if (!finding.ranks.empty()) {
    return mend("The others only wait for {}. Look at {}; suspect the node only if the job passes on others.",
                culprit_of(finding), where_to_look(finding.details["culprits"][std::size_t{0}], is_traced));
  }
  // A trace may name the rank where stacks alone do not.
  if (!is_traced) return std::nullopt;
  if (const auto unrecorded = integers_of(finding.details["unrecorded"]); !unrecorded.empty()) {
    return mend(
        "The trace lacks a whole record of {}, so it cannot tell who holds up the others. Read "
        "the output there, check that every node can write to the trace's folder and has room, "
        "and run again.",
        trace::ranks_text(unrecorded));
  }
  if (const auto suspects = integers_of(finding.details["suspects"]); !suspects.empty()) {
    return mend(
        "The trace cannot tell which rank holds up the others. `paceline diagnose` shows any stacks that the "
        "trial left. Without those, take the stacks of {} while the job hangs (paceline attach). Look too at "
        "what any GPU of theirs runs.",
        trace::ranks_text(suspects));
  }
  if (finding.details["connecting"].boolean()) {
    return setting(
        "The ranks were still connecting. If a job of this size needs more than the wait above, set its time "
        "limits beyond that. Otherwise the transport has stalled.");
  }
  return setting("No rank is singled out, so the transport may have stalled.");
}

std::optional<Remedy> for_finding(const Finding& finding, bool is_traced) {
  const std::string who = culprit_of(finding);
  if (finding.kind == FindingKind::kMismatch || is_deadlock(finding)) {
    return mend(
        "This is a bug in the job's code: ranks must make matching calls in the same order. "
        "Mend the line that makes {} skip or change the call named above.",
        who);
  }
  if (finding.kind == FindingKind::kCorruption)
    return setting("Data was damaged on its way. If the blame stays on one node, drain that.");
  if (finding.kind == FindingKind::kHang) return for_hang(finding, is_traced);
  return std::nullopt;
}

Remedy for_symptom(const Outcome& outcome, const Finding* finding, bool is_traced) {
  const bool has_waited = outcome.cause == Cause::kTimeLimit || outcome.cause == Cause::kCollectiveTimeout;
  if (has_waited && !is_traced)
    return {Kind::kTrace,
            "If it hangs, a trace will name the rank (and --hang-timeout TIME would stop it sooner):"};
  if (outcome.cause == Cause::kWrongResults) return setting("Data was damaged on its way.");
  if (outcome.cause == Cause::kNan) return {Kind::kUnknown, logs::advice_named("nan").text};
  if (finding != nullptr && !finding->ranks.empty()) {
    return mend("The failure began with {}. Find the line of code in its output or core file.",
                culprit_of(*finding));
  }
  if (outcome.cause == Cause::kNetwork) {
    if (is_traced || !mentions(outcome, {"closed by", "reset by"})) return setting("The transport failed.");
    return {
        Kind::kTrace,
        "A rank lost its peer, which may have skipped a collective or ended early. A trace tells that from a "
        "fault of the network:"};
  }
  if (outcome.cause == Cause::kTimeLimit)
    return mend("The trace shows no hang, so the job may only need a longer --timeout.");
  if (outcome.exit && outcome.exit->signal != 0)
    return mend("A signal ended the job. Find its sender, or the line of code in the output or core file.");
  if (std::ranges::count(outcome.detectors.failures, kPassRuleDetector) > 0)
    return {Kind::kUnknown, "The job ended well but broke its pass rule, so read the trial's output first."};
  return {Kind::kUnknown, "Nothing says why it fails, so read the trial's output first."};
}

/// A fault of the hardware during the trial comes before any advice that is drawn from its symptoms. Any of
/// the job's nodes counts, since the rank that is blamed may only have been the first to notice.
Remedy with_hardware_first(const Outcome& outcome, Remedy remedy) {
  const auto fault = std::ranges::find_if(outcome.hardware, is_serious_fault);
  if (fault == outcome.hardware.end() || is_fault_of_code({}, outcome)) return remedy;
  const std::string first =
      fmt::format("During the trial on {}, {}. {}", fault->host, fault->text, advice_on(*fault));
  if (outcome.cause == Cause::kGpuFault) return {Kind::kMend, first};
  remedy.text = first + " If the job also fails without that node, the usual advice holds. " + remedy.text;
  return remedy;
}

}  // namespace

Remedy remedy_for(const Outcome& outcome, bool is_traced) {
  const auto found = std::ranges::find_if(
      outcome.findings, [](const Finding& each) { return each.kind != FindingKind::kStraggler; });
  const Finding* finding = found == outcome.findings.end() ? nullptr : &*found;
  // Libraries raise an exception on a mismatch, in whichever rank notices it.
  if (finding != nullptr && finding->kind == FindingKind::kMismatch) return *for_finding(*finding, is_traced);
  std::optional<Remedy> remedy = for_own_cause(outcome, finding);
  if (!remedy && finding != nullptr) remedy = for_finding(*finding, is_traced);
  return with_hardware_first(outcome, remedy ? *remedy : for_symptom(outcome, finding, is_traced));
}

bool is_fault_of_code(const Finding& finding, const Outcome& outcome) {
  return finding.kind == FindingKind::kMismatch || is_deadlock(finding) ||
         outcome.cause == Cause::kCollectiveMismatch || outcome.cause == Cause::kUserError ||
         outcome.cause == Cause::kOutOfMemory;
}

bool points_to_hardware(const Finding& finding, const Outcome& outcome) {
  return finding.kind == FindingKind::kCorruption ||
         std::ranges::any_of(hardware_beside(finding), is_serious) ||
         (outcome.cause == Cause::kGpuFault && !is_bad_access(outcome));
}

}  // namespace paceline::engine
