// Copies a model's logs and files from its trial's folder to where madengine's users look for them.
#include <fmt/core.h>

#include <algorithm>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/madengine/job/deployment.h"
#include "doors/madengine/outcome/model_report.h"
#include "engine/apply_workload.h"
#include "launch/backend.h"
#include "trace/live/live.h"

namespace paceline::madengine {
namespace {

/// A container's root may own what is there, so files are replaced and not overwritten.
void copy_over(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (fs::is_directory(fs::symlink_status(from, error))) {
    for (const fs::path& entry : folder_entries(from)) copy_over(entry, to / entry.filename());
  } else if (fs::is_regular_file(from, error)) {
    make_directories(fs::absolute(to).parent_path());
    fs::remove(to, error);
    fs::copy_file(from, to, fs::copy_options::overwrite_existing);
  }
}

/// rocprofv3 puts a process id in its files' names. Where several processes wrote one, none is chosen.
void give_fixed_names(const fs::path& profiles, const fs::path& gathered) {
  std::vector<fs::path> files = trace::files_in(profiles);
  extend(files, trace::files_in(gathered));
  for (const std::string_view kind :
       split("agent_info domain_stats kernel_stats kernel_trace hip_api_trace counter_collection", ' ')) {
    const std::string ending = fmt::format("_{}.csv", kind);
    const auto is_of_kind = [&](const fs::path& file) { return file.string().ends_with(ending); };
    const fs::path fixed = gathered / ("rocprofv3_output" + ending);
    if (std::ranges::count_if(files, is_of_kind) == 1 && !fs::exists(fixed))
      copy_over(*std::ranges::find_if(files, is_of_kind), fixed);
  }
}

/// Whether `path` holds the results of all runs, which no file of one model may replace.
bool is_shared_result(const fs::path& path, const ModelRecord& record) {
  return is_among(path.lexically_normal().string(),
                  "perf.csv perf_super.csv perf_entry.csv perf_entry_super.csv") ||
         fs::absolute(path).lexically_normal() == fs::absolute(record.perf_csv).lexically_normal();
}

void copy_node_files(const EndedModel& model, int node, const fs::path& to) {
  const ModelRecord& record = model.record;
  const fs::path own = model.folder / node_folder_name(node);
  for (const std::string& tool : record.tools) {
    const fs::path profiles = model.folder / kProfilesFolder / tool / ("node-" + std::to_string(node));
    const bool is_rocprof = tool.starts_with("rocprof");
    if (is_rocprof) give_fixed_names(profiles, own / "files/rocprof_output");
    copy_over(profiles, to / (is_rocprof ? "rocprof_output" : tool + "_output"));
  }
  for (const fs::path& entry : folder_entries(own / "files")) {
    if (!is_shared_result(to / entry.filename(), record)) copy_over(entry, to / entry.filename());
  }
  const fs::path results = to / fs::path(record.results_file).filename();
  if (!record.results_file.empty() && !is_shared_result(results, record))
    copy_over(own / "results.csv", results);
}

void write_summary(const fs::path& folder, const EndedModel& model, const ModelReport& report) {
  write_json(folder / "results_summary.json", Value::map({{"job_id", model.trial.handle},
                                                          {"status", report.status},
                                                          {"error", first_of({report.error})},
                                                          {"nodes", model.trial.outcome->hosts},
                                                          {"results", mapped(report.rows, to_record)}}));
}

void publish_for_slurm(const EndedModel& model, const ModelReport& report) {
  const fs::path output = model.record.output_dir;
  const std::string& label = model.experiment.name;
  const std::string& handle = model.trial.handle;
  copy_over(model.folder / launch::kSlurmScriptFile, output / ("madengine_" + label + ".sh"));
  if (handle.empty()) return;
  const fs::path folder = output / label / handle;
  for (int node = 0; node < std::ssize(report.logs); ++node) {
    const fs::path own = folder / ("node_" + std::to_string(node));
    copy_over(report.logs[node], output / fmt::format("madengine-{}_{}_node_{}.out", label, handle, node));
    copy_over(report.logs[node], own / "stdout.out");
    copy_node_files(model, node, own);
  }
  write_summary(folder, model, report);
  if (model.record.columns["launcher"] != "slurm_multi") return;
  const Outcome& outcome = *model.trial.outcome;
  const bool only_broke_rule = std::ranges::count(outcome.detectors.failures, engine::kPassRuleDetector) > 0;
  const int usual = outcome.status == TrialStatus::kPassed || only_broke_rule ? 0 : 1;
  write_file_atomically(
      output / fmt::format("madengine_{}_{}.complete", label, handle),
      fmt::format("exit_code={}\ntimestamp={}\n", outcome.exit ? outcome.exit->shell_code() : usual,
                  format_utc(unix_seconds())));
}

void publish_for_kubernetes(const EndedModel& model, const ModelReport& report) {
  const fs::path folder = "k8s_results/madengine-" + kubernetes_name(model.record.columns["model"].text());
  for (int node = 0; node < std::ssize(report.logs); ++node) {
    const fs::path own = folder / (model.trial.handle + "-" + std::to_string(node));
    copy_over(report.logs[node], own / "pod.log");
    copy_node_files(model, node, own / "pvc");
  }
  write_summary(folder, model, report);
  const fs::path output = model.record.output_dir;
  if (output.empty()) return;
  copy_over(model.folder / launch::kJobManifest, output / "job.yaml");
  copy_over(model.folder / launch::kServiceManifest, output / "service.yaml");
}

}  // namespace

void publish_files(const EndedModel& model, const ModelReport& report) {
  // The agent has masked the job's output, but not the tables that its scripts wrote.
  for (int node = 0; node < model.job().nodes; ++node) {
    const fs::path own = model.folder / node_folder_name(node);
    for (const fs::path& folder : {own, own / "files"}) {
      for (const fs::path& file : folder_entries(folder)) {
        if (file.extension() == ".csv") apply_masks(file, masks_of(model.experiment.secrets));
      }
    }
  }
  if (model.is_on("kubernetes")) return publish_for_kubernetes(model, report);
  if (model.is_on("slurm")) publish_for_slurm(model, report);
  if (model.job().nodes > 1 || report.logs.empty()) return;
  copy_over(report.logs.front(), model.record.log_stem + ".run.live.log");
  copy_node_files(model, 0, ".");
}

}  // namespace paceline::madengine
