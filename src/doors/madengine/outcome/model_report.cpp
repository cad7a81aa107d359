#include "doors/madengine/outcome/model_report.h"

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "engine/performance.h"

namespace paceline::madengine {
namespace {

/// Joins the nodes' logs and makes the tools' tables. Returns the number of GPUs that the model used.
int gather_nodes(const EndedModel& model, const std::vector<NodeRecord>& nodes, ModelReport& report) {
  int gpus = 0;
  for (const NodeRecord& node : nodes) {
    report.logs.push_back(model.folder / (node_folder_name(node.node) + ".log"));
    const std::optional<int> stated = join_node_log(model, node, report.logs.back());
    const int found = static_cast<int>(node.environment["gpu_count"].integer());
    const int given = model.record.gpus > 0 ? model.record.gpus : found;
    gpus += model.is_on("local") || given == 0 ? given : stated.value_or(given);
    write_sampler_tables(model.record, model.folder, node, model.job().nodes > 1, report.notes);
    if (const auto left = noted_facts(model.folder, node.node, "left_behind"); !left.empty())
      report.notes.push_back("lost with its copy of the repository, being in scripts/ or over 1 GiB: " +
                             printable(shortened(join(left, ", "), 300)));
    for (const ProcessRecord& process : node.processes) {
      if (process.step == kMainStep)
        report.duration = std::max(report.duration.value_or(0), process.ended - process.started);
    }
  }
  const auto lacks_gpus = [](const NodeRecord& node) { return node.environment["gpu_count"] == 0; };
  if (!model.is_on("local") && std::ranges::any_of(nodes, lacks_gpus))
    report.notes.emplace_back("the job found no GPU on its nodes, so the model ran on the CPU");
  return gpus;
}

/// Fills in the columns that describe the run, and are the same in all of the model's rows.
PerfRow common_row(const EndedModel& model, ModelReport& report) {
  const std::vector<NodeRecord> nodes = read_node_records(model.folder);
  const int gpus = gather_nodes(model, nodes, report);
  const int size = model.job().nodes;
  const auto noted = [&](const char* key) { return noted_facts(model.folder, 0, key); };
  Value columns = model.record.columns;
  // A record from the journal spells 0 as 0.0.
  columns.set("build_duration", parse_number(columns["build_duration"].text()));
  if (std::ssize(nodes) == size)
    columns.set("n_gpus", std::to_string(gpus)).set("gpus_per_node", std::to_string(gpus / size));
  if (!model.is_on("local")) columns.set("machine_name", model.trial.handle);
  const std::string found = nodes.empty() ? "" : nodes[0].environment["gpu_models"][0].text();
  columns.set("nnodes", std::to_string(size))
      .set("gpu_architecture", first_of({join(noted("architecture"), ","), found}))
      .set("test_duration", report.duration)
      .set("git_commit", join(noted("git_commit"), ","))
      .set("data_size", join(noted("data_size"), ","));
  for (const std::string& seconds : noted("data_seconds"))
    columns.set("data_download_duration",
                columns["data_download_duration"].number() + parse_number(seconds).value_or(0));
  const fs::path here = fs::current_path();
  return {columns, find_configs(columns["args"].text(), here / model.record.script_folder, here)};
}

/// The engine names files by their whole paths, and madengine from the repository, which is the current
/// folder.
std::string from_repository(const std::string& text) {
  const std::string here = fs::current_path() / "";
  // Only a word's start counts, since /work/ is also a part of /home/work/a.py.
  return here == "/" ? text : replaced(" " + text, " " + here, " ").substr(1);
}

/// Words the journal's outcome as madengine would, with the rows that it calls for.
void word_outcome(const EndedModel& model, PerfRow row, ModelReport& report) {
  const Outcome& outcome = *model.trial.outcome;
  const std::optional<PerformanceRule>& rule = model.job().pass.performance;
  std::map<std::string, std::string> reported = outcome.detectors.captured;
  std::ranges::copy(outcome.notes, std::back_inserter(report.notes));
  report.performance = from_repository(reported["performance"]);
  if (outcome.status != TrialStatus::kPassed) {
    // The steps' errors are in the joined log, not in the file to which the engine points.
    const std::string why = from_repository(outcome.evidence);
    report.error =
        first_of({why.substr(0, why.ends_with(".err") ? why.rfind("; see ") : why.size()), "the job failed"})
            .text();
  } else if (!rule || fs::exists(model.folder / rule->skipped)) {
    report.status = kSkipped;
    report.error = rule ? "its skip_gpu_arch names " + row["gpu_architecture"] : "--skip-model-run";
  } else {
    report.status = kSuccess;
  }
  if (const std::string& table = reported["table"]; rule && !table.empty()) {
    // The rows of the card's own file take the model's name, and those of a script's perf.csv keep theirs.
    const bool is_named = table == rule->table ||
                          (!rule->name.empty() && (table == rule->files.at(0) || table == rule->files.at(1)));
    if (is_named) report.performance = rule->name;
    const Masks secrets = masks_of(model.experiment.secrets);
    report.rows = perf_rows(row, engine::reported_rows(*rule, model.folder, model.job().nodes, secrets),
                            is_named ? row["model"] + "_" : "");
  } else if (!reported["metric"].empty()) {
    row.columns.set("status", report.status)
        .set("performance", report.performance)
        .set("metric", reported["metric"]);
    report.rows = {row};
  } else if (report.status != kSuccess && report.performance.empty() && (rule || report.status == kFailure)) {
    // A model has no row here if it needs no figure, is left out, or has added its own rows to the output.
    row.columns.set("status", report.status);
    report.rows = {row};
  }
}

}  // namespace

ModelReport report_model(const EndedModel& model) {
  ModelReport report;
  // The outcome stands even if the trial's files cannot be read or copied.
  const auto attempt = [&](const auto& part) {
    try {
      part();
    } catch (const std::exception& error) {
      report.notes.push_back(std::string(error.what()) + "; the files are in " + model.folder.string());
    }
  };
  PerfRow row{model.record.columns};
  attempt([&] { row = common_row(model, report); });
  word_outcome(model, std::move(row), report);
  attempt([&] { publish_files(model, report); });
  return report;
}

std::vector<std::string> noted_facts(const fs::path& trial_folder, int node, const std::string& key) {
  std::vector<std::string> values;
  const std::string text = read_file_end(trial_folder / node_folder_name(node) / "facts", kMebibyte);
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key + "=")) values.emplace_back(trim(line.substr(key.size() + 1)));
  }
  return values;
}

}  // namespace paceline::madengine
