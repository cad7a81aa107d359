#include "driver/hooks.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/requests.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/hang_report.h"
#include "engine/run_folder.h"
#include "job/fields.h"
#include "job/workload_report.h"

namespace paceline::driver {
namespace {

constexpr int kHookInputFormat = 1;
/// A variable that is too long keeps a program from starting.
constexpr std::size_t kLongestSummary = 2000;

std::string summary_of(const Finding& finding) { return headline(finding) + ": " + finding.evidence; }

Environment hook_variables(const Value& input) {
  Environment variables = current_environment();
  for (const auto& [name, key] : {std::pair{"PACELINE_EVENT", "event"},
                                  {"PACELINE_RUN_DIR", "run_folder"},
                                  {"PACELINE_CASE", "case"},
                                  {"PACELINE_TRIAL", "trial"},
                                  {kTrialDirVariable, "trial_folder"}}) {
    variables[name] = input[key].is_null() ? "" : input[key].text();
  }
  variables["PACELINE_SUMMARY"] = shortened(printable(input["summary"].text()), kLongestSummary);
  return variables;
}

}  // namespace

void HookCaller::running(const engine::RunState& state, const std::vector<std::size_t>& trials) {
  tend();
  display_.running(state, trials);
}

void HookCaller::hung(const engine::RunState& state, std::size_t trial, const Finding& finding) {
  display_.hung(state, trial, finding);
  add(HookEvent::kHang, about_trial(trial)
                            .set("status", "running")
                            .set("summary", summary_of(finding))
                            .set("finding", to_value(finding)));
}

void HookCaller::ended(const engine::RunState& state, std::size_t trial) {
  display_.ended(state, trial);
  const Outcome& outcome = *state.trials()[trial].outcome;
  if (outcome.status == TrialStatus::kPassed || hooks_.commands.empty()) return;
  // A straggler explains no failure.
  const auto found = std::ranges::find_if(
      outcome.findings, [](const Finding& each) { return each.kind != FindingKind::kStraggler; });
  const bool has_finding = found != outcome.findings.end();
  const Value facts = about_trial(trial)
                          .set("status", name_of(outcome.status))
                          .set("summary", has_finding ? summary_of(*found) : outcome.evidence)
                          .set("finding", has_finding ? to_value(*found) : Value())
                          .set("outcome", to_value(outcome));
  const bool has_hung = outcome.cause == Cause::kCollectiveTimeout ||
                        std::ranges::count(outcome.findings, FindingKind::kHang, &Finding::kind) > 0;
  const auto report = engine::find_hang_report(facts["trial_folder"].text());
  if (has_hung && (!report || report->moved_again)) add(HookEvent::kHang, facts);
  add(HookEvent::kFailure, facts);
}

void HookCaller::finish(const engine::Result& result, int exit_status) {
  const bool has_finding = !result.cases.empty() && !result.cases[result.lead_case()].findings.empty();
  end_with(Value::map(
      {{"status", result.finished ? "finished" : "interrupted"},
       {"summary", result.answer},
       {"finding",
        has_finding ? to_value(result.cases[result.lead_case()].findings.front().finding) : Value()},
       {"exit_status", exit_status},
       {"result", to_value(result)}}));
}

void HookCaller::finish_in_error(const std::string& error, int exit_status) {
  end_with(Value::map({{"status", "error"},
                       {"summary", masked(error, masks_of(journal_.state().experiment().secrets))},
                       {"finding", Value()},
                       {"exit_status", exit_status},
                       {"result", Value()}}));
}

void HookCaller::end_with(const Value& facts) {
  const auto drain = [&] {
    while (tend()) usleep(5000);
  };
  drain();
  add(HookEvent::kEnd, facts);
  drain();
}

Value HookCaller::about_trial(std::size_t trial) const {
  const engine::RunState& state = journal_.state();
  const engine::Trial& planned = state.trials()[trial];
  return Value::map({{"case", state.case_at(planned.case_index).name},
                     {"trial", planned.number},
                     {"trial_folder", (journal_.folder() / engine::trial_folder(state, trial)).string()}});
}

void HookCaller::add(HookEvent event, const Value& facts) {
  if (!hooks_.commands.contains(event)) return;
  const Value head = Value::map({{"format", kHookInputFormat},
                                 {"event", kHookEvents[event]},
                                 {"name", journal_.state().experiment().name},
                                 {"run_folder", journal_.folder().string()}});
  calls_[event].push_back({merged(head, facts, Nulls::kReplace)});
  tend();
}

void HookCaller::start(HookEvent event, Call& call) const {
  // A pipe would hold up the run until the hook had read it.
  const Descriptor input(memfd_create("hook", MFD_CLOEXEC));
  write_all(input.get(), to_json(call.input) + "\n", "its input");
  lseek(input.get(), 0, SEEK_SET);
  SpawnRequest request{.environment = hook_variables(call.input),
                       .directory = journal_.identity().directory,
                       .input = input.get(),
                       .output = STDERR_FILENO,
                       .own_session = true,
                       .dies_with_parent = true};
  // A run may be resumed on a machine that lacks the directory in which it began.
  if (std::error_code gone; !fs::is_directory(request.directory, gone)) request.directory.clear();
  for (const Text& word : hooks_.commands.at(event))
    request.arguments.push_back(agent::resolve(word, request.environment, {}, request.directory));
  call.pid = spawn(request);
  call.deadline = monotonic_seconds() + hooks_.timeout;
}

/// Starts the call if it has not begun, and kills it when its time is up.
bool HookCaller::is_over(HookEvent event, Call& call) {
  const auto warn = [&](const std::string& what) {
    display_.say("Warning: the " + std::string(kHookEvents[event]) + " hook " + what);
    return true;
  };
  try {
    if (call.pid == 0) start(event, call);
  } catch (const RunError& error) {
    return warn(std::string("was not called: ") + error.what());
  }
  if (int status = 0; waitpid(call.pid, &status, WNOHANG) != 0) {
    const ExitStatus ending = ExitStatus::from_wait_status(status);
    return ending.ok() || warn(ending.describe());
  }
  if (monotonic_seconds() < call.deadline) return false;
  // It is not waited for, since a process that is stuck in the kernel outlasts any signal.
  kill(-call.pid, SIGKILL);
  return warn("was killed at its time limit of " + format_duration(hooks_.timeout));
}

/// Returns whether any call is left.
bool HookCaller::tend() {
  bool any_left = false;
  for (auto& [event, queue] : calls_) {
    while (!queue.empty() && is_over(event, queue.front())) queue.pop_front();
    any_left |= !queue.empty();
  }
  return any_left;
}

}  // namespace paceline::driver
