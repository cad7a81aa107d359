// Its launcher runs on the login node, submits a job of its own, and follows that job's log.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "doors/cloudai/installables.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/slurm/request.h"
#include "doors/cloudai/workloads/megatron_bridge_limits.h"
#include "doors/cloudai/workloads/output.h"
#include "doors/cloudai/workloads/workloads.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

constexpr const char* kLog = "cloudai_megatron_bridge_launcher.log";

struct Flag {
  const char* key;
  Key::Type type = kString;
  /// Without one it is --KEY, and an empty one is never sent.
  const char* flag = nullptr;
  bool is_switch = false;
};

// clang-format off
constexpr Flag kFlags[] = {
    {"gpu_type", kString, "-g"}, {"log_dir", kString, "-l"}, {"container_image", kString, "-i"},
    {"num_gpus", kInteger, "-ng"}, {"enable_vboost", kBoolean, "-vb"}, {"dryrun", kBoolean, "-d", true},
    {"enable_nsys", kBoolean, "-en", true}, {"domain"}, {"hidden_size", kInteger}, {"num_layers", kInteger},
    {"pipeline_model_parallel_layout"}, {"first_k_dense_replace", kInteger}, {"model_family_name", kString, "-m"},
    {"model_recipe_name", kString, "-mr"}, {"use_recipes", kBoolean, nullptr, true}, {"task"},
    {"compute_dtype", kString, "-c"}, {"hf_token", kString, ""}, {"nemo_home", kString, "-nh"},
    {"wandb_key", kString, "-wdk"}, {"wandb_project_name", kString, "-wdp"}, {"wandb_entity_name", kString, "-wde"},
    {"wandb_experiment_name", kString, "-wdj"}, {"wandb_save_dir", kString, "-wds"}, {"max_retries", kInteger},
    {"use_tokendrop", kBoolean}, {"use_megatron_fsdp", kBoolean}, {"cuda_graph_impl"}, {"cuda_graph_scope"},
    {"tp", kInteger, "-tp"}, {"pp", kInteger, "-pp"}, {"cp", kInteger, "-cp"}, {"vp", kInteger, "-vp"},
    {"ep", kInteger, "-ep"}, {"et", kInteger, "-et"}, {"mb", kInteger, "-mb"}, {"gb", kInteger, "-gb"},
    {"seq_length", kInteger, "-sl"}, {"lr", kNumber}, {"min_lr", kNumber}, {"warmup_iters", kInteger},
    {"pretrained_checkpoint"}, {"save_dir"}, {"load_dir"}, {"save_interval", kInteger}, {"most_recent_k", kInteger},
    {"save_config_filepath"}, {"data"}, {"dataset_paths"}, {"dataset_root"}, {"index_mapping_dir"}, {"dataset_name"},
    {"packed_sequence", kBoolean, nullptr, true}, {"head_only", kBoolean, nullptr, true}, {"tokenizer_type"},
    {"tokenizer_model"}, {"vocab_size", kInteger}, {"pytorch_profiler", kBoolean, "-pyp"},
    {"profiling_start_step", kInteger}, {"profiling_stop_step", kInteger}, {"record_memory_history", kBoolean, "-mh"},
    {"profiling_gpu_metrics", kBoolean, nullptr, true}, {"profiling_ranks", kScalar}, {"nsys_trace"},
    {"nsys_extra_args"}, {"nccl_ub", kBoolean}, {"moe_a2a_overlap", kBoolean}, {"moe_flex_dispatcher_backend"},
    {"max_steps", kInteger, "-ms"}, {"recompute_num_layers", kInteger, "-rl"},
    {"activation_offload_layers", kInteger, "-ol"}, {"recompute_modules"},
    {"num_distributed_optimizer_instances", kInteger, ""}, {"config_variant", kString, "-cv"},
    {"list_config_variants", kBoolean, nullptr, true}};
// clang-format on

std::vector<Key> arguments() {
  std::vector<Key> keys;
  for (const Flag& flag : kFlags) {
    Key& key = keys.emplace_back(Key{flag.key, flag.type});
    key.required = key.name == "model_family_name" || key.name == "model_recipe_name";
    if (key.name == "num_gpus") key.fallback = 8;
    if (key.name == "save_config_filepath") key.fallback = "/nemo_run/configs/ConfigContainer.yaml";
  }
  return keys;
}

const Value* bridge_repository(const Value& test) {
  for (const Value& repository : test["git_repos"].items()) {
    if (repository["url"].text().find("Megatron-Bridge") != std::string::npos ||
        fs::path(repository["mount_as"].text()) / "" == "/opt/Megatron-Bridge/")
      return &repository;
  }
  return nullptr;
}

void check(const Field& file, Value& definition) {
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

std::vector<Installable> needs(const TestRun& run) {
  const Installable source = repository_to_install(*run.system, run.test["nemo_run_repo"]);
  const fs::path folder = environment_folder(run);
  return {source,
          {.name = "the Python environment " + folder.filename().string(),
           .path = folder,
           .commands = {{"python3", "-m", "venv", folder},
                        {folder / "bin/python", "-m", "pip", "install", "--quiet", source.path, "wandb"}}}};
}

void add_flags(const TestRun& run, CommandLine& line) {
  for (const Flag& each : kFlags) {
    const std::string key = each.key;
    const std::string flag = each.flag == nullptr ? "--" + key : each.flag;
    const Value& value = run.argument(key);
    if (flag.empty() || (value.text().empty() && !value.is_list())) continue;
    if (each.is_switch) {
      line.option_or_switch(flag, value);
    } else if (key == "container_image") {
      line.option(flag, run.system->runtime ? pyxis_image(*run.system, value.text()) : value.text());
    } else if (key == "cuda_graph_scope" || key == "recompute_modules" ||
               (value.is_list() && key != "dataset_paths")) {
      line.option(flag, join(comma_names(value), ","));
    } else {
      line.option(flag, key == "vp" && value.integer() == 1 ? "None"
                        : each.type == kBoolean             ? value.text()
                                                            : value);
    }
  }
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

std::string launcher_line(const TestRun& run) {
  const System& system = *run.system;
  CommandLine line("NEMORUN_HOME=" + shell_quote(run.out.string()));
  line.literal((environment_folder(run) / "bin/python").string());
  line.literal(
      (repository_folder(system, *bridge_repository(run.test)) / "scripts/performance/setup_experiment.py")
          .string());
  line.option("-a", system.keys["account"]).option("-p", system.keys["default_partition"]);
  if (run.of->time_limit) line.option("-t", time_limit_text(*run.of->time_limit));
  line.option("-hf", run.argument("hf_token")).option("-gn", system.gpus_per_node);
  std::vector<std::string> mounts = texts_of(run.test["extra_container_mounts"]);
  for (const Value& repository : run.test["git_repos"].items()) {
    if (!repository["mount_as"].text().empty())
      mounts.push_back(repository_folder(system, repository).string() + ":" + repository["mount_as"].text());
  }
  if (!mounts.empty()) line.option("-cm", join(mounts, ","));
  Value::Map variables = run.variables().entries();
  std::ranges::sort(variables, {}, &Value::Entry::key);
  for (const auto& [name, value] : variables)
    line.shell("-cb").literal("export " + name + "=" + expanding_word(value.text()));
  add_flags(run, line);
  line.shell("--detach false");
  if (const std::string more = slurm_parameters(run); !more.empty())
    line.option("--additional_slurm_params", more);
  return line
      .extras(merged(Value::map({{"logger.tensorboard_dir", "/nemo_run/tb_logs"},
                                 {"logger.log_timers_to_tensorboard", "true"},
                                 {"logger.log_throughput_to_tensorboard", "true"},
                                 {"logger.log_memory_to_tensorboard", "true"}}),
                     run.test["extra_cmd_args"]))
      .text();
}

Program program(const TestRun& run) {
  return {.command = fmt::format(R"sh(set -o pipefail
cancel_job() {{
  grep -Eio '(Job id:?|Submitted batch job) +[0-9]+' {0} | tail -n 1 | grep -Eo '[0-9]+' | xargs -r scancel
}}
trap 'cancel_job; exit 143' TERM INT
{1} 2>&1 | tee {0}
)sh",
                                 shell_quote((run.out / kLog).string()), launcher_line(run)),
          .start = Program::Start::kOnSubmitHost,
          .image = run.argument("container_image").text()};
}

Reading read(const TestRun& run) {
  static const logs::Pattern step(
      R"((?i)Step Time\s*:\s*(?P<s>\d+(?:\.\d+)?)\s*s.*?GPU utilization:\s*(?P<tflops>\d+(?:\.\d+)?)\s*(?:MODEL_)?TFLOP/s/GPU)");
  std::vector<double> seconds;
  std::vector<double> tflops;
  for_each_line(run.out / kLog, [&](std::string_view line) {
    auto match = step.find(line);
    if (!match) return;
    for (const auto& [values, group] : {std::pair{&seconds, "s"}, {&tflops, "tflops"}}) {
      if (values->size() == kLastSteps) values->erase(values->begin());
      values->push_back(parse_number(match->groups[group]).value_or(0));
    }
  });
  // Some recipes print only Megatron's own lines, which are also what the steady state comes from.
  const LastSteps last = last_steps(run.out / kLog);
  if (seconds.empty()) {
    for (const double milliseconds : last.times_ms) seconds.push_back(milliseconds / 1000);
    tflops = last.tflops;
  }
  if (seconds.empty()) return {.problem = std::string(kLog) + " has no Step Time line"};
  Reading reading{.figures = {{"", "avg", "median", "min", "max", "std"}},
                  .summary = last.summary,
                  .steps = seconds.size()};
  std::string& text = reading.files["report.txt"] = "Source log: " + (run.out / kLog).string() + "\n";
  const auto add = [&](const std::string& title, const char* metric, const std::vector<double>& values) {
    if (values.empty()) return;
    reading.metrics[metric] = mean_of(values);
    auto& row = reading.figures.rows.emplace_back(five_figures(values));
    row.insert(row.begin(), title);
    text += "\n" + title + "\n";
    for (std::size_t i = 1; i < row.size(); ++i)
      text += "  " + reading.figures.headings[i] + ": " + row[i] + "\n";
  };
  add("Step Time (s)", "step-time", seconds);
  add("TFLOP/s per GPU", "tflops-per-gpu", tflops);
  return reading;
}

}  // namespace

Workload megatron_bridge() {
  return {.name = "MegatronBridge",
          .arguments = arguments(),
          .own_keys = {{"nemo_run_repo", kTable,
                        Value::map({{"url", "https://github.com/NVIDIA-NeMo/Run.git"}, {"commit", "main"}})}},
          .check = check,
          .objection = bridge_objection,
          .program = program,
          .needs = needs,
          .read = read,
          .metrics = [](const Value&) -> std::vector<WorkloadMetric> {
            return {{"step-time"}, {"tflops-per-gpu", Direction::kHigherIsBetter}};
          },
          .log = kLog};
}

}  // namespace paceline::cloudai
