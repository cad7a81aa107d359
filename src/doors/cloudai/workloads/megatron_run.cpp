#include <algorithm>

#include "base/documents/toml.h"
#include "base/text.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/output.h"
#include "doors/cloudai/workloads/workloads.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

using enum Key::Type;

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

void check(const Field& file, Value& definition) {
  for (const Field& entry : file.at("cmd_args").entries()) {
    if (entry.key().find('-') != std::string::npos)
      entry.fail("write this key with underscores, and no dashes");
    if (entry.value().is_map()) entry.fail("expected a value or a list, found a table");
    if (entry.key() != "save" && entry.key() != "load") continue;
    for (const Field& folder : entry.value().is_list() ? entry.items() : std::vector{entry})
      check_checkpoint_folder(folder, definition["extra_container_mounts"]);
  }
}

Program program(const TestRun& run) {
  const std::string script = run.argument("run_script").text();
  const std::string image = run.argument("docker_image_url").text();
  const bool is_bare = image.empty() || !run.system->runtime;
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
  return {.command = line.extras(run.test["extra_cmd_args"]).text(),
          .image = image,
          .setup = "hash python 2>/dev/null || python() { python3 \"$@\"; };"};
}

/// Also says whether the log has a validation loss, which is all that a run that only evaluates prints.
bool read_checkpoints(const fs::path& log, Reading& reading) {
  static const logs::Pattern timer(
      R"((?P<kind>save|load)-checkpoint[ .]*:\s+(?:\((?P<min>\d+\.\d+),\s+(?P<max>\d+\.\d+)\)|(?P<both>\d+\.\d+)))");
  Sheet sheet{{"checkpoint_type", "min", "max"}};
  bool validated = false;
  for_each_line(log, [&](std::string_view line) {
    validated = validated || line.find("validation loss at iteration") != std::string_view::npos;
    if (line.find("-checkpoint") == std::string_view::npos) return;
    auto match = timer.find(line);
    if (!match) return;
    const auto cell = [&](const char* name) {
      return real_text(parse_number(match->groups[match->groups.contains(name) ? name : "both"]).value_or(0));
    };
    sheet.rows.push_back({match->groups["kind"], cell("min"), cell("max")});
  });
  std::ranges::stable_partition(sheet.rows, [](const auto& row) { return row[0] == "save"; });
  if (!sheet.rows.empty()) reading.files["report.csv"] = csv_text(sheet);
  return validated;
}

Reading read(const TestRun& run) {
  const LastSteps last = last_steps(run.out / "stdout.txt");
  Reading reading{.figures = {{"metric_type", "avg", "median", "min", "max", "std"}},
                  .summary = last.summary,
                  .steps = last.times_ms.size()};
  const auto add = [&](const char* row, const char* metric, const std::vector<double>& values) {
    if (values.empty()) return;
    reading.figures.rows.push_back(five_figures(values));
    reading.figures.rows.back().insert(reading.figures.rows.back().begin(), row);
    reading.metrics[metric] = mean_of(values);
  };
  add("iteration_time_ms", "iteration-time", last.times_ms);
  add("tflops_per_gpu", "tflops-per-gpu", last.tflops);
  if (!reading.metrics.empty())
    reading.files["megatron_run_report.csv"] = csv_text(reading.figures, LineEnd::kCrLf);
  if (!read_checkpoints(run.out / "stdout.txt", reading) && reading.metrics.empty())
    reading.problem = "stdout.txt has no iteration line and no validation loss";
  return reading;
}

}  // namespace

Workload megatron_run() {
  return {.name = "MegatronRun",
          .arguments = {required("docker_image_url"),
                        required("run_script"),
                        {"global_batch_size", kInteger, 16},
                        {"hidden_size", kInteger, 4096},
                        {"max_position_embeddings", kInteger, 4096},
                        {"num_attention_heads", kInteger, 32},
                        {"num_layers", kInteger, 32},
                        {"pipeline_model_parallel_size", kInteger, 1},
                        {"recompute_activations", kScalar},
                        {"seq_length", kInteger, 4096},
                        {"tensor_model_parallel_size", kInteger, 2},
                        {"save"},
                        {"load"},
                        {"tokenizer_model"},
                        {"tensorboard_dir", kString, "/cloudai_run_results/tensorboard"},
                        {"log_timers_to_tensorboard", kScalar, ""},
                        {"log_throughput", kScalar, ""},
                        {"log_memory_to_tensorboard", kScalar, ""},
                        {"log_interval", kInteger, 1}},
          .passes_unknown_arguments = true,
          .check = check,
          .program = program,
          .read = read,
          .metrics = [](const Value&) -> std::vector<WorkloadMetric> {
            return {{"iteration-time"}, {"tflops-per-gpu", Direction::kHigherIsBetter}};
          },
          .may_reach_time_limit = true};
}

}  // namespace paceline::cloudai
