#include "trace/analysis/diagnose.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "base/command.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/hardware/trial_hardware.h"
#include "trace/analysis/diagnose_logs.h"
#include "trace/readers/load.h"

namespace paceline::cli {
namespace {

using trace::Diagnosis;
using trace::Nanoseconds;

constexpr Nanoseconds kLongestWatch = 6 * trace::kSecond;

/// One look at a running job cannot tell a young hang from an ordinary wait, and a second can.
Diagnosis diagnose_patiently(const fs::path& path, std::optional<Nanoseconds> hang_after) {
  Diagnosis diagnosis = trace::diagnose_path(path, hang_after);
  if (!diagnosis.undecided_for || *diagnosis.undecided_for > kLongestWatch) return diagnosis;
  const Nanoseconds pause = *diagnosis.undecided_for + trace::kSecond / 2;
  fmt::print(stderr, "The job is running and a rank is waiting. Looking again in {}.\n",
             format_duration(trace::to_seconds(pause)));
  std::this_thread::sleep_for(std::chrono::nanoseconds(pause));
  return trace::diagnose_path(path, hang_after);
}

void print_warning(const std::string& warning) { fmt::print(stderr, "warning: {}\n", printable(warning)); }

Diagnosis diagnose_trace_or_logs(const fs::path& path, std::optional<Nanoseconds> hang_after) {
  try {
    return path == "-" ? trace::diagnose_logs(path).value() : diagnose_patiently(path, hang_after);
  } catch (const trace::NoTrace&) {
    if (std::optional<Diagnosis> from_logs = trace::diagnose_logs(path)) return *std::move(from_logs);
    throw;
  }
}

int diagnose_job(const fs::path& path, std::optional<Nanoseconds> hang_after, bool json) {
  Diagnosis diagnosis = diagnose_trace_or_logs(path, hang_after);
  engine::add_hardware(path, diagnosis.findings);
  std::ranges::for_each(diagnosis.warnings, print_warning);
  fmt::print("{}",
             json ? to_json(to_value(diagnosis)) + "\n" : findings_text(diagnosis) + tables_text(diagnosis));
  return diagnosis.findings.empty() ? kExitGood : kExitBadNews;
}

/// "3 of the 4 trials with a culprit blame a rank on node7."
std::vector<std::string> notes_on_hosts(const std::vector<Diagnosis>& diagnoses) {
  std::map<std::string, int> trials_blaming;
  int trials = 0;
  for (const Diagnosis& diagnosis : diagnoses) {
    // On a single host the blame can fall nowhere else.
    if (diagnosis.hosts < 2 || diagnosis.findings.empty()) continue;
    if (!diagnosis.findings.front().hosts.empty()) ++trials;
    for (const std::string& host : diagnosis.findings.front().hosts) ++trials_blaming[host];
  }
  std::vector<std::string> notes;
  for (const auto& [host, count] : trials_blaming) {
    if (count < 3 || 2 * count <= trials) continue;
    notes.push_back(
        fmt::format("{} of the {} trials with a culprit blame a rank on {}.", count, trials, host));
  }
  return notes;
}

int diagnose_run(const fs::path& path, const std::vector<trace::TrialFolder>& folders,
                 std::optional<Nanoseconds> hang_after, bool json) {
  std::vector<Diagnosis> diagnoses;
  std::vector<std::string> errors;
  std::map<std::string, std::vector<std::string>> trials_warned;
  Value trials = Value::list();
  Value findings = Value::list();
  std::set<FindingKind> unmeasured;
  std::string text;
  int ranks = 0;
  for (const auto& [name, folder] : folders) {
    try {
      diagnoses.push_back(diagnose_patiently(folder, hang_after));
    } catch (const trace::NoTrace&) {
      continue;
    } catch (const InputError& error) {
      errors.push_back(fmt::format("trial {}: {}", name, error.what()));
      print_warning(errors.back());
      continue;
    }
    Diagnosis& diagnosis = diagnoses.back();
    engine::add_hardware(folder, diagnosis.findings);
    for (const std::string& warning : diagnosis.warnings) trials_warned[warning].push_back(name);
    for (const trace::Unmeasured& each : diagnosis.unmeasured) unmeasured.insert(each.kind);
    ranks = std::max(ranks, diagnosis.ranks);
    text += "trial " + printable(name) + ": " + findings_text(diagnosis);
    trials.push(to_value(diagnosis).set("trial", name));
    for (Finding finding : diagnosis.findings) {
      finding.evidence = "Trial " + name + ": " + finding.evidence;
      findings.push(to_value(finding).set("trial", name));
    }
  }
  for (const auto& [warning, names] : trials_warned) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    print_warning(fmt::format("trial {}{}: {}", names.front(), more, warning));
  }
  if (diagnoses.empty()) {
    throw InputError(errors.empty()
                         ? path.string() + ": no trial was traced; set `trace: true` in the experiment"
                         : errors.front());
  }

  const std::vector<std::string> notes = notes_on_hosts(diagnoses);
  if (json) {
    const auto kinds = mapped(unmeasured, [](FindingKind kind) { return name_of(kind); });
    fmt::print("{}\n", to_json(Value::map({{"format", 1},
                                           {"ranks", ranks},
                                           {"findings", findings},
                                           {"unmeasured", kinds},
                                           {"notes", notes},
                                           {"warnings", errors},
                                           {"trials", trials}})));
  } else {
    for (const std::string& note : notes) text += "note: " + printable(note) + "\n";
    fmt::print("{}{}", text,
               diagnoses.size() == 1 ? tables_text(diagnoses.front())
                                     : "\nGive one trial's folder to see its operations and bandwidth.\n");
  }
  if (!findings.items().empty()) return kExitBadNews;
  return errors.empty() ? kExitGood : kExitBadInput;
}

int run_diagnose(const Arguments& arguments) {
  const fs::path path = *arguments.value("PATH");
  std::optional<Nanoseconds> hang_after;
  if (const auto seconds = arguments.duration("--hang-after")) {
    hang_after = static_cast<Nanoseconds>(std::min(*seconds, 1e9) * 1e9);
  }
  const std::vector<trace::TrialFolder> trials = trace::trials_in(path);
  return trials.empty() ? diagnose_job(path, hang_after, arguments.has("--json"))
                        : diagnose_run(path, trials, hang_after, arguments.has("--json"));
}

}  // namespace

Command diagnose_command() {
  return {
      .name = "diagnose",
      .summary = "Name the rank that is hung, slow, dead or out of step",
      .options = {{.names = "PATH",
                   .help = "A trace, dump or log, a folder of them, or a run or trial folder",
                   .required = true},
                  {.names = "--json", .help = "Print one JSON object"},
                  {.names = "--hang-after",
                   .value_name = "TIME",
                   .help =
                       "How long a wait must have lasted to be a hang (default: from the job's history)"}},
      .footer =
          "Reads Paceline's traces, also of a running job, PyTorch's flight-recorder dumps and profiler\n"
          "traces, NPKit dumps, what `attach --out` keeps, py-spy's dumps and NCCL's RAS reports.\n"
          "With none of those, it reads the job's logs. - is a log on standard input.\n"
          "Exits with 1 on a finding and 0 on none.",
      .run = run_diagnose};
}

}  // namespace paceline::cli
