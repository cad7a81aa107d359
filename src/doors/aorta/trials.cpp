#include "doors/aorta/trials.h"

#include <algorithm>

#include "agent/node/hardware.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/secrets.h"
#include "base/units.h"
#include "doors/aorta/collectors.h"
#include "doors/aorta/recipe.h"
#include "engine/run_folder.h"
#include "job/fields.h"
#include "logs/log_reader.h"
#include "report/environment.h"

namespace paceline::aorta {
namespace {

std::vector<double> logged_step_times(const TrialView& trial) {
  const auto median = trial.outcome->metric(kStepTimeMetric);
  if (!median) return {};
  std::vector<double> series = logs::read_logs(report::main_logs(trial.folder)).step_times_ms;
  return series.empty() ? std::vector{*median} : series;
}

/// The same bytes under aorta's name too, at no cost in space.
void link_file(const fs::path& from, const fs::path& to) {
  if (!fs::exists(from)) return;
  make_directories(to.parent_path());
  std::error_code error;
  fs::remove(to, error);
  fs::create_hard_link(from, to, error);
  if (error) fs::copy_file(from, to);
}

Value failure_details(const TrialView& trial) {
  const Outcome& outcome = *trial.outcome;
  Value details = Value::list();
  if (outcome.status == TrialStatus::kPassed) return details;
  for (const Finding& finding : outcome.findings)
    details.push(to_value(finding).set("type", name_of(finding.kind)).set("hint", headline(finding)));
  if (outcome.findings.empty()) {
    Value detail = Value::map({{"error", outcome.evidence}, {"type", name_of(outcome.cause)}});
    details.push(trial.started() ? detail : detail.set("phase", "setup"));
  }
  return details;
}

Value result_value(const TrialView& trial) {
  const bool passed = trial.outcome->status == TrialStatus::kPassed;
  const auto& report = trial.report;
  const std::int64_t failed = std::max<std::int64_t>(report ? report->iterations_failed : 0, passed ? 0 : 1);
  return Value::map({{"passed", passed},
                     {"failure_count", failed},
                     {"first_failure_iteration", report ? Value(report->first_failed_iteration) : Value()},
                     {"failure_details", failure_details(trial)},
                     {"total_iterations", report ? report->iterations_done : 0},
                     {"step_times_ms", trial.step_times_ms},
                     {"elapsed_sec", trial.seconds()},
                     {"metrics", trial.metrics},
                     {"main_work_started", trial.started()},
                     {"executed_iterations", report ? Value(report->iterations_done) : Value()},
                     {"configured_iterations", report ? Value(report->iterations_planned) : Value()}});
}

int probe_exit_code(const Outcome& outcome, bool timed_out) {
  if (timed_out) return -1;
  if (outcome.exit) return outcome.exit->code - outcome.exit->signal;
  if (std::ranges::count(outcome.detectors.errors, "tier1:exec_failed") == 0) return 0;
  const auto says = [&](const char* words) { return outcome.evidence.find(words) != std::string::npos; };
  return says("Permission denied") ? 126 : says("o such") ? 127 : 1;
}

Value probe_capture(const TrialView& trial, const Recipe& recipe) {
  const Outcome& outcome = *trial.outcome;
  Value capture = map_value(outcome.detectors.captured);
  Value tiers;
  Value ids;
  for (const std::string& name : recipe.detectors.disabled)
    (name.find(':') == std::string::npos ? tiers : ids).push(name);
  if (!tiers.is_null()) capture.set("disabled_detector_tiers", tiers);
  if (!ids.is_null()) capture.set("disabled_detectors", ids);
  const bool was_idle = std::ranges::any_of(trial.nodes, &NodeRecord::went_idle);
  if (was_idle && outcome.status == TrialStatus::kPassed)
    capture.set("tier2_hang_latched_but_reconciled", true);
  const Retention level = recipe.retain[static_cast<std::size_t>(outcome.status)];
  if (level != Retention::kFull) capture.set("retention", Value::map({{"level", kRetentionNames[level]}}));
  return capture;
}

void write_probe_folder(const TrialView& trial, const Cell& cell, const Recipe& recipe,
                        const std::vector<std::string>& command, const fs::path& folder) {
  const Outcome& outcome = *trial.outcome;
  make_directories(folder);
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(trial.folder, absent)) {
    const std::string name = entry.path().lexically_relative(trial.folder);
    if (!entry.is_regular_file() || name == kJobFile || name.starts_with("node-") ||
        name.starts_with("attempt-"))
      continue;
    link_file(entry.path(), folder / (name == "rank-0.out"   ? "stdout.log"
                                      : name == "rank-0.err" ? "stderr.log"
                                                             : name));
  }
  const bool timed_out = std::ranges::count(trial.nodes, StopReason::kTimeLimit, &NodeRecord::stopped) > 0;
  const Value vram = trial.nodes.empty()
                         ? Value()
                         : Value(std::max(trial.nodes[0].vram_before_mib, trial.nodes[0].vram_after_mib));
  const Value result = Value::map({{"verdict", kVerdictNames[outcome.status]},
                                   {"exit_code", probe_exit_code(outcome, timed_out)},
                                   {"walltime_sec", trial.seconds()},
                                   {"peak_vram_mib", vram},
                                   {"argv", command},
                                   {"cell_name", cell.name},
                                   {"trial_index", trial.index},
                                   {"failure_detectors_fired", outcome.detectors.failures},
                                   {"error_detectors_fired", outcome.detectors.errors},
                                   {"warn_detectors_fired", outcome.detectors.warnings},
                                   {"capture", probe_capture(trial, recipe)},
                                   {"tier_durations_ms", Value::map()},
                                   {"env_passthrough_mode", recipe.writes_env_file ? "file" : "inherit"},
                                   {"timed_out", timed_out},
                                   {"env", without_secrets(to_value(cell_variables(cell)))},
                                   {"cause", name_of(outcome.cause)},
                                   {"evidence", outcome.evidence}});
  write_file_atomically(folder / "result.json", to_pretty_json(result));
}

}  // namespace

std::string TrialView::exit_status() const {
  if (outcome->status == TrialStatus::kPassed) return "ok";
  if (started()) return "workload_failed";
  const bool not_set_up = outcome->cause == Cause::kUserError ||
                          std::ranges::count(outcome->detectors.errors, "tier1:exec_failed") > 0;
  return not_set_up ? "workload_setup_failed" : "infrastructure_failed";
}

std::string TrialView::progress() const {
  if (!started()) return "did_not_run";
  if (!report) return "unknown";
  if (report->iterations_done >= report->iterations_planned) return "completed";
  return outcome->status == TrialStatus::kPassed ? "unknown" : "crashed_after_iterations";
}

Value without_secrets(Value document) {
  return document.walk([](const std::string& key, Value& value) {
    // A workload gets its config as it stands, so a reference there would not replay.
    if (key == "workload_config") return Walk::kPast;
    if (key.empty() || key == "secret" || !value.is_string() || !holds_secret(key, value.text()))
      return Walk::kInto;
    value = Value::map({{"secret", key}});
    return Walk::kPast;
  });
}

std::vector<TrialView> view_trials(const Cell& cell, std::size_t case_index, const engine::RunState& state,
                                   const fs::path& run_folder) {
  std::vector<TrialView> views;
  for (const std::size_t index : state.trials_of(case_index)) {
    const engine::Trial& trial = state.trials()[index];
    if (!trial.outcome) continue;
    TrialView& view = views.emplace_back(TrialView{
        trial.number - 1, &*trial.outcome, run_folder / engine::trial_folder(cell.name, trial.number)});
    view.metrics = collector_metrics(cell.collectors, view.folder);
    for (const auto& [name, value] : view.outcome->metrics) view.metrics.set(name, value);
    if (!view.started()) continue;
    view.nodes = read_node_records(view.folder);
    view.report = find_workload_report(view.folder);
    view.step_times_ms = view.report && !view.report->step_times_ms.empty() ? view.report->step_times_ms
                                                                            : logged_step_times(view);
  }
  return views;
}

fs::path write_trial_files(const TrialView& trial, const Cell& cell, const Recipe& recipe,
                           const std::vector<std::string>& command, const fs::path& folder) {
  const std::string suffix = "_d0_m0_t" + std::to_string(trial.index);
  const std::string stem = folder / slug(recipe.workload) / ("trial" + suffix);
  const Value document =
      Value::map({{"schema_version", "0.1"},
                  {"trial_id", recipe.workload + suffix},
                  {"workload", recipe.workload},
                  {"execution_env", environment_value(cell)},
                  {"mitigations_applied", mapped(cell.mitigations, &Mitigation::name)},
                  {"config", without_secrets(cell.config).set("steps", cell.steps)},
                  {"env", trial.nodes.empty() ? Value() : snapshot_value(trial.nodes.front().environment)},
                  {"result", result_value(trial)},
                  {"wall_clock_sec", trial.seconds()},
                  {"exit_status", trial.exit_status()}});
  make_directories(folder / slug(recipe.workload));
  write_file_atomically(stem + ".json", to_pretty_json(document));
  if (recipe.save_logs) {
    link_file(trial.folder / "rank-0.out", stem + ".stdout.log");
    link_file(trial.folder / "rank-0.err", stem + ".stderr.log");
  }
  if (recipe.is_probe)
    write_probe_folder(trial, cell, recipe, command, folder / ("trial_" + std::to_string(trial.index)));
  return stem + ".json";
}

Value snapshot_value(const Value& node) {
  Value counts = Value::map();
  for (const Value& model : node["gpu_models"].items())
    counts.set(model.text(), counts[model.text()].integer() + 1);
  Value snapshot = Value::map(
      {{"schema_version", "1.7"},
       {"captured_at", format_utc(unix_seconds())},
       {"partial", true},
       {"partial_reasons",
        Value::List{"Python and the GPU libraries are not loaded to ask for their versions"}},
       {"rocm", Value::map({{"version", node["rocm_version"]},
                            {"version_dev", nullptr},
                            {"kmd_version", node["gpu_vendor"] == "amd" ? node["gpu_driver"] : Value()}})},
       {"gpu_arch", Value::map({{"agent_count", node["gpu_models"].items().size()},
                                {"gfx_targets", mapped(counts.entries(), &Value::Entry::key)},
                                {"agent_arch_counts", counts}})},
       {"runtime_context", Value::map({{"type", node["in_container"].boolean() ? "docker" : "baremetal"},
                                       {"python_env", nullptr},
                                       {"venv_path", node["variables"]["VIRTUAL_ENV"]},
                                       {"conda_env_name", node["variables"]["CONDA_DEFAULT_ENV"]}})},
       {"host", Value::map({{"kernel_release", node["kernel_release"]},
                            {"kernel_version", node["kernel_version"]},
                            {"machine", node["machine"]},
                            {"glibc_version", nullptr},
                            {"system", node["system"]}})},
       {"nics", node["network_cards"]},
       {"env_vars", node["variables"]}});
  for (const std::string& name : vocabulary("unknown_facts").texts()) snapshot.set(name, nullptr);
  return snapshot;
}

Value local_snapshot() { return snapshot_value(agent::environment_snapshot(current_environment())); }

Value environment_value(const Cell& cell) {
  const Value descriptor = Value::map({{"name", cell.environment_name},
                                       {"docker", nullptr},
                                       {"venv", nullptr},
                                       {"source_package", cell.environment.source},
                                       {"inline", cell.is_inline}});
  return merged(descriptor, map_value(cell.environment.fields));
}

}  // namespace paceline::aorta
