// This is the logic of MegatronRun and MegatronBridge. Their keys, flags and limits are in data/cloudai/.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "doors/cloudai/installables.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/slurm/request.h"
#include "doors/cloudai/workload.h"
#include "doors/cloudai/workloads/templates.h"
#include "engine/apply_workload.h"
#include "job/fields.h"
#include "stats/summary.h"

namespace paceline::cloudai {
namespace {

/// Sums up the last steps: each of the file's `statistics` as a row, and their pace beside the steady state.
void read_last_steps(const TestRun& run, const char* first_heading, Reading& reading) {
  const std::vector<engine::OutputFile> output = engine::files_of({run.out}, run.workload().log);
  JobSpec rules;
  set_rules(run, rules);
  reading.figures.headings = {first_heading, "avg", "median", "min", "max", "std"};
  for (const auto& [title, name] : run.workload().data["statistics"].entries()) {
    std::vector<double> values;
    for (const DerivedMetric& way : rules.metrics) {
      if (!values.empty() || way.name != engine_metric(name.text())) continue;
      // Dividing by 1000 gives the shortest decimals, which multiplying by 0.001 does not.
      for (const double sample : engine::samples_of(way, output)) values.push_back(sample / (1 / way.scale));
    }
    if (values.empty()) continue;
    const stats::Summary all = stats::summarize(values);
    // CloudAI gives the deviation of the population, and not of a sample.
    const double deviation = all.deviation.value_or(0) *
                             std::sqrt(static_cast<double>(all.count - 1) / static_cast<double>(all.count));
    reading.figures.rows.push_back({title, real_text(all.mean), real_text(all.median), real_text(all.min),
                                    real_text(all.max), real_text(deviation)});
  }

  const auto steady = read_log(run.out / run.workload().log).metrics;
  std::vector<std::string> lately;
  std::vector<std::string> steadily;
  std::ptrdiff_t steps = 0;
  for (const auto& [metric, unit] : {std::pair{"step_time_ms", "ms"}, {"tflops_per_gpu", "TFLOP/s/GPU"}}) {
    const std::vector<double> values = engine::samples_of({.of = metric, .last = kLastSteps}, output);
    if (values.empty()) break;
    if (steps == 0) steps = std::ssize(values);
    lately.push_back(fmt::format("{:.1f} {}", stats::summarize(values).mean, unit));
    if (steady.contains(metric)) steadily.push_back(fmt::format("{:.1f} {}", steady.at(metric), unit));
  }
  if (steps > 0)
    reading.summary = fmt::format("last {}: {}; steady state: {}", count_of(steps, "step"),
                                  join(lately, ", "), join(steadily, ", "));
}

void check_checkpoint_folder(const Field& field, const Value& mounts) {
  const auto tidy = [](std::string_view path) {
    return (fs::path(with_own_variables(path)) / "").lexically_normal();
  };
  for (const Value& mount : mounts.items()) {
    const std::string text = mount.text();
    const auto parts = split(text, ':');
    if (tidy(parts[parts.size() > 1 ? 1 : 0]) != tidy(field.text())) continue;
    const std::string source = with_own_variables(parts[0]);
    if (!fs::exists(source)) field.fail("it is mounted from " + source + ", which does not exist");
    return;
  }
  field.fail(
      "it must be the destination of one of extra_container_mounts, or the checkpoint is lost with the "
      "container");
}

void check_megatron(const Field& file, Value& definition) {
  for (const Field& entry : file.at("cmd_args").entries()) {
    if (entry.key().find('-') != std::string::npos)
      entry.fail("write this key with underscores, and no dashes");
    if (entry.value().is_map()) entry.fail("expected a value or a list, found a table");
    if (entry.key() != "save" && entry.key() != "load") continue;
    for (const Field& folder : one_or_more(entry))
      check_checkpoint_folder(folder, definition["extra_container_mounts"]);
  }
}

std::string megatron_command(const TestRun& run, const Program& program, Value& values) {
  const std::string script = values["run_script"].text();
  const bool is_bare = program.image.empty() || !run.system->runtime;
  CommandLine line("python");
  line.value(script.starts_with('$') ? script : fs::absolute(script).lexically_normal().string());
  for (const auto& [key, value] : run.arguments().entries()) {
    if (key == "docker_image_url" || key == "run_script") continue;
    // With no container, nothing is mounted there.
    if (is_bare && value.text() == "/cloudai_run_results/tensorboard") {
      line.literal(dashed_flag(key)).literal((run.out / "tensorboard").string());
    } else {
      line.option_or_switch(dashed_flag(key), value);
    }
  }
  return line.extras(run.test["extra_cmd_args"]).text();
}

void read_megatron(const TestRun& run, Value& /*values*/, Reading& reading) {
  read_last_steps(run, "metric_type", reading);
  if (!reading.figures.rows.empty())
    reading.files["megatron_run_report.csv"] = csv_text(reading.figures, LineEnd::kCrLf);
}

const Value* bridge_repository(const Value& test) {
  for (const Value& repository : test["git_repos"].items()) {
    if (repository["url"].text().find("Megatron-Bridge") != std::string::npos ||
        fs::path(repository["mount_as"].text()) / "" == "/opt/Megatron-Bridge/")
      return &repository;
  }
  return nullptr;
}

void check_bridge(const Field& file, Value& definition) {
  if (bridge_repository(definition) == nullptr)
    file.fail("git_repos needs a url with Megatron-Bridge in it, or mount_as = \"/opt/Megatron-Bridge\"");
  if (const auto repository = file.find("nemo_run_repo"))
    definition.set("nemo_run_repo", read_repository(*repository));
  if (!trim(definition["cmd_args"]["hf_token"].text()).empty()) return;
  Value arguments = definition["cmd_args"];
  definition.set("cmd_args", arguments.set("hf_token", "$HF_TOKEN"));
}

fs::path environment_folder(const TestRun& run) {
  return repository_folder(*run.system, run.test["nemo_run_repo"]).string() + "-venv";
}

std::vector<Installable> bridge_needs(const TestRun& run) {
  const Installable source = repository_to_install(*run.system, run.test["nemo_run_repo"]);
  const fs::path folder = environment_folder(run);
  return {source,
          {.name = "the Python environment " + folder.filename().string(),
           .path = folder,
           .commands = {{"python3", "-m", "venv", folder},
                        {folder / "bin/python", "-m", "pip", "install", "--quiet", source.path, "wandb"}}}};
}

std::string slurm_parameters(const TestRun& run) {
  std::vector<std::string> options = gpu_options(*run.system);
  if (!run.hosts.empty()) options.push_back("--nodelist=" + join(run.hosts, ","));
  if (run.hosts.empty() && !run.of->exclude.empty())
    options.push_back("--exclude=" + join(run.of->exclude, ","));
  bool wants_value = false;
  for (const std::string& word :
       split_options(run.system->text("extra_srun_args") + " " + run.of->extra_srun_args)) {
    if (word.starts_with("--")) options.push_back(word);
    if (wants_value && !word.starts_with('-')) options.back() += "=" + word;
    wants_value = word.starts_with("--") && word.find('=') == std::string::npos;
  }
  // The launcher takes only KEY=VALUE.
  std::erase_if(options, [](const std::string& option) { return option.find('=') == std::string::npos; });
  for (std::string& option : options) option.erase(0, 2);
  return join(options, ";");
}

/// "[attn, 'mlp']", "attn,mlp" and a list of the two all give "attn,mlp".
std::string comma_names(const Value& value) {
  std::string text = value.is_list() ? join(texts_of(value), ",") : value.text();
  std::erase_if(text, [](char c) { return std::string_view("[]'\" ").find(c) != std::string_view::npos; });
  return join(comma_items({text}), ",");
}

std::string bridge_command(const TestRun& run, const Program& program, Value& values) {
  const System& system = *run.system;
  for (const Key& key : run.workload().arguments) {
    const Value& value = run.argument(key.name);
    if (value.text().empty() && !value.is_list()) {
      values.set(key.name, {});
    } else if (is_among(key.name, "cuda_graph_scope recompute_modules") ||
               (value.is_list() && key.name != "dataset_paths")) {
      values.set(key.name, comma_names(value));
    }
  }
  if (system.runtime) values.set("container_image", null_if_empty(pyxis_image(system, program.image)));
  std::vector<std::string> mounts = texts_of(run.test["extra_container_mounts"]);
  for (const Value& repository : run.test["git_repos"].items()) {
    if (!repository["mount_as"].text().empty())
      mounts.push_back(repository_folder(system, repository).string() + ":" + repository["mount_as"].text());
  }
  Value::Map variables = run.variables().entries();
  std::ranges::sort(variables, {}, &Value::Entry::key);
  CommandLine exports;
  for (const auto& [name, value] : variables)
    exports.shell("-cb").literal("export " + name + "=" + expanding_word(value.text()));
  const fs::path bridge = repository_folder(system, *bridge_repository(run.test));
  values.set("python", (environment_folder(run) / "bin/python").string())
      .set("launcher", (bridge / "scripts/performance/setup_experiment.py").string())
      .set("time_limit", run.of->time_limit ? time_limit_text(*run.of->time_limit) : Value())
      .set("gpus_per_node", system.gpus_per_node)
      .set("mounts", null_if_empty(join(mounts, ",")))
      .set("exports", exports.text())
      .set("slurm_parameters", null_if_empty(slurm_parameters(run)));
  return shell_text(run.workload().data["command"], values);
}

void read_bridge(const TestRun& run, Value& values, Reading& reading) {
  read_last_steps(run, "", reading);
  if (reading.figures.rows.empty()) return;
  std::string& text = reading.files["report.txt"] = "Source log: " + values["run"]["log"].text() + "\n";
  for (const auto& row : reading.figures.rows) {
    text += "\n" + row[0] + "\n";
    for (std::size_t i = 1; i < row.size(); ++i)
      text += "  " + reading.figures.headings[i] + ": " + row[i] + "\n";
  }
}

}  // namespace

const Logic kMegatronLogic{.check = check_megatron, .command = megatron_command, .read = read_megatron};

const Logic kBridgeLogic{
    .check = check_bridge, .needs = bridge_needs, .command = bridge_command, .read = read_bridge};

}  // namespace paceline::cloudai
