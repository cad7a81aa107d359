#include "doors/madengine/outcome/artifacts.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "agent/node/system_files.h"
#include "base/documents/csv.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/madengine/job/cluster_targets.h"
#include "doors/madengine/repository/cards.h"
#include "job/job.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/slurm/scripts.h"
#include "trace/readers/telemetry/file_format.h"

namespace paceline::madengine {
namespace {

using Kind = Deployment::Kind;

/// By time, and then by GPU.
using Samples = std::map<std::int64_t, std::map<std::int64_t, double>>;

Samples read_samples(const fs::path& folder, const std::string& host, const Sampler& sampler) {
  Samples samples;
  for (const fs::path& file : agent::folder_entries(folder)) {
    if (file.extension() != trace::telemetry::kFileExtension) continue;
    std::ifstream stream(file);
    // A sampler that was killed may leave a cut line.
    for (std::string line; std::getline(stream, line) && line.ends_with('}');) {
      const Value sample = parse_json(line, file);
      if (!host.empty() && sample.find("paceline") != nullptr && sample["host"] != host) break;
      const Value& reading = sample[sampler.is_power ? "power_watts" : "memory_bytes"];
      const bool is_wanted =
          sampler.devices.empty() || std::ranges::count(sampler.devices, sample["gpu"].text()) > 0;
      if (sample["gpu"].is_number() && reading.is_number() && is_wanted)
        samples[sample["time_ns"].integer()][sample["gpu"].integer()] = reading.number();
    }
  }
  return samples;
}

std::string samples_table(const Samples& samples, const Sampler& sampler, std::optional<double> gpu_bytes) {
  constexpr std::int64_t kBillion = 1'000'000'000;
  std::set<std::int64_t> gpus;
  for (const auto& round : samples) {
    for (const auto& reading : round.second) gpus.insert(reading.first);
  }
  const char* heading = sampler.is_power ? "Power(Watt)" : gpu_bytes ? "vram(%)" : "vram(MiB)";
  const double unit = sampler.is_power ? 1 : gpu_bytes ? *gpu_bytes / 100 : static_cast<double>(kMebibyte);
  std::vector<std::string> cells = {"time"};
  for (const std::int64_t gpu : gpus) cells.push_back(fmt::format("{} GPU{}", heading, gpu));
  std::string text = csv_line(cells);
  for (const auto& [time, readings] : samples) {
    const std::int64_t seconds = time / kBillion;
    cells = {format_utc(static_cast<double>(seconds), "%Y-%m-%d %H:%M:%S") +
             fmt::format(".{:06}", time % kBillion / 1000)};
    for (const std::int64_t gpu : gpus)
      cells.push_back(readings.contains(gpu) ? fmt::format("{:.2f}", readings.at(gpu) / unit) : "");
    text += csv_line(cells);
  }
  return text;
}

/// A container's root may own what is there, so files are replaced and not overwritten.
void copy_over(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (fs::is_directory(fs::symlink_status(from, error))) {
    for (const fs::path& entry : agent::folder_entries(from)) copy_over(entry, to / entry.filename());
  } else if (fs::is_regular_file(from, error)) {
    make_directories(fs::absolute(to).parent_path());
    fs::remove(to, error);
    fs::copy_file(from, to, fs::copy_options::overwrite_existing);
  }
}

/// rocprofv3 puts a process id in its files' names. Where several processes wrote one, none is chosen.
void give_fixed_names(const fs::path& profiles, const fs::path& gathered) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& folder : {profiles, gathered}) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, absent))
      files.push_back(entry);
  }
  for (const std::string_view kind :
       split("agent_info domain_stats kernel_stats kernel_trace hip_api_trace counter_collection", ' ')) {
    const std::string ending = fmt::format("_{}.csv", kind);
    const auto is_of_kind = [&](const fs::path& file) { return file.string().ends_with(ending); };
    const fs::path fixed = gathered / ("rocprofv3_output" + ending);
    if (std::ranges::count_if(files, is_of_kind) == 1 && !fs::exists(fixed))
      copy_over(*std::ranges::find_if(files, is_of_kind), fixed);
  }
}

bool is_history(const fs::path& path, const RunFlags& flags) {
  return is_among(path.lexically_normal().string(),
                  "perf.csv perf_super.csv perf_entry.csv perf_entry_super.csv") ||
         fs::absolute(path).lexically_normal() == fs::absolute(flags.output).lexically_normal();
}

void copy_node_files(const Request& request, const Plan& plan, const fs::path& trial, int node,
                     const fs::path& to) {
  const fs::path own = trial / node_folder_name(node);
  for (const std::string& tool : plan.tools) {
    const fs::path profiles = trial / kProfilesFolder / tool / ("node-" + std::to_string(node));
    const bool is_rocprof = tool.starts_with("rocprof");
    if (is_rocprof) give_fixed_names(profiles, own / "files/rocprof_output");
    copy_over(profiles, to / (is_rocprof ? "rocprof_output" : tool + "_output"));
  }
  for (const fs::path& entry : agent::folder_entries(own / "files")) {
    if (!is_history(to / entry.filename(), request.flags)) copy_over(entry, to / entry.filename());
  }
  const fs::path results = to / fs::path(plan.results_file).filename();
  if (!plan.results_file.empty() && !is_history(results, request.flags))
    copy_over(own / "results.csv", results);
}

void write_summary(const fs::path& folder, const EndedTrial& trial, const ModelOutcome& outcome) {
  Value rows = Value::list();
  for (const Result& row : outcome.rows) rows.push(to_record(row));
  make_directories(folder);
  write_file_atomically(folder / "results_summary.json",
                        to_pretty_json(Value::map({{"job_id", trial.handle},
                                                   {"status", outcome.status},
                                                   {"error", first_of({outcome.error})},
                                                   {"nodes", trial.outcome.hosts},
                                                   {"results", rows}})));
}

void publish_for_slurm(const Request& request, const Plan& plan, const EndedTrial& trial,
                       const ModelOutcome& outcome) {
  const fs::path output = first_of({plan.deployment.settings["output_dir"], "./slurm_results"}).text();
  const std::string label = file_label(plan.build.card);
  copy_over(trial.folder / launch::slurm::kScriptFile, output / ("madengine_" + label + ".sh"));
  if (trial.handle.empty()) return;
  const fs::path folder = output / label / trial.handle;
  for (int node = 0; node < std::ssize(outcome.logs); ++node) {
    const fs::path own = folder / ("node_" + std::to_string(node));
    copy_over(outcome.logs[node],
              output / fmt::format("madengine-{}_{}_node_{}.out", label, trial.handle, node));
    copy_over(outcome.logs[node], own / "stdout.out");
    copy_node_files(request, plan, trial.folder, node, own);
  }
  write_summary(folder, trial, outcome);
  if (!plan.deployment.runs_on_host()) return;
  const int usual = trial.outcome.status == TrialStatus::kPassed ? 0 : 1;
  write_file_atomically(
      output / fmt::format("madengine_{}_{}.complete", label, trial.handle),
      fmt::format("exit_code={}\ntimestamp={}\n",
                  trial.outcome.exit ? trial.outcome.exit->shell_code() : usual, format_utc(unix_seconds())));
}

void publish_for_kubernetes(const Request& request, const Plan& plan, const EndedTrial& trial,
                            const ModelOutcome& outcome) {
  const std::string job = "madengine-" + kubernetes_name(plan.build.card);
  const fs::path folder = fs::path("k8s_results") / job;
  for (int node = 0; node < std::ssize(outcome.logs); ++node) {
    const fs::path own = folder / (trial.handle + "-" + std::to_string(node));
    copy_over(outcome.logs[node], own / "pod.log");
    copy_node_files(request, plan, trial.folder, node, own / "pvc");
  }
  write_summary(folder, trial, outcome);
  if (!is_on(request.context["debug"], false)) return;
  const fs::path output = first_of({plan.deployment.settings["output_dir"], "./k8s_manifests"}).text();
  copy_over(trial.folder / launch::kubernetes::kJobManifest, output / "job.yaml");
  copy_over(trial.folder / launch::kubernetes::kServiceManifest, output / "service.yaml");
}

}  // namespace

Facts read_facts(const fs::path& trial_folder, int node) {
  Facts facts;
  const std::string text = read_file_end(trial_folder / node_folder_name(node) / "facts", kMebibyte);
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals != std::string_view::npos)
      facts.emplace(line.substr(0, equals), trim(line.substr(equals + 1)));
  }
  return facts;
}

void write_tool_files(const Plan& plan, const fs::path& trial_folder, const NodeRecord& node,
                      const LibraryCalls* calls, Warnings& notes) {
  const auto write = [&](const fs::path& name, const std::string& text) {
    const fs::path folder = trial_folder / node_folder_name(node.node) / "files";
    make_directories(folder);
    write_file_atomically(folder / name.filename(), text);
  };
  const Facts facts = read_facts(trial_folder, node.node);
  const auto size = facts.find("gpu_memory_bytes");
  for (const Sampler& sampler : plan.samplers) {
    const Samples samples =
        read_samples(trial_folder / kTraceFolder, plan.deployment.nodes > 1 ? node.host : "", sampler);
    if (samples.empty())
      notes.push_back(sampler.file + " has no rows, since no GPU of " + node.host + " could be read");
    write(sampler.file,
          samples_table(samples, sampler, size == facts.end() ? std::nullopt : parse_number(size->second)));
  }
  if (calls == nullptr) return;
  const std::string date = format_utc(unix_seconds(), "%Y-%m-%d %H:%M:%S");
  std::string text = csv_line({"jobid", "created_date", "model", "library", "config", "calls"});
  for (const auto& [call, count] : *calls) {
    text += csv_line({environment_variable("BUILD_NUMBER").value_or("0"), date,
                      plan.build.card["name"].text(), call.first, call.second, std::to_string(count)});
  }
  write(plan.library_trace_file, text);
}

void publish_files(const Request& request, const Plan& plan, const EndedTrial& trial,
                   const ModelOutcome& outcome) {
  const Deployment& deployment = plan.deployment;
  if (deployment.kind == Kind::kKubernetes) return publish_for_kubernetes(request, plan, trial, outcome);
  if (deployment.kind == Kind::kSlurm) publish_for_slurm(request, plan, trial, outcome);
  if (deployment.nodes > 1 || outcome.logs.empty()) return;
  copy_over(outcome.logs.front(), log_stem(plan.build) + ".run.live.log");
  copy_node_files(request, plan, trial.folder, 0, ".");
}

}  // namespace paceline::madengine
