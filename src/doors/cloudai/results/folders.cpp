#include "doors/cloudai/results/folders.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <ctime>

#include "base/documents/toml.h"
#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/cloudai/slurm/script.h"
#include "engine/run_folder.h"
#include "job/node_record.h"

namespace paceline::cloudai {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 2> kStreams = {
    {{"stdout.txt", ".out"}, {"stderr.txt", ".err"}}};

constexpr std::string_view kNodeFactsScript =
#include "data/cloudai_node_facts.sh.inc"
    ;

/// Writes in place, and not atomically: nothing reads these files yet, and a sweep has thousands.
void write_new_file(const fs::path& path, std::string_view content) {
  write_all(open_to_write(path).get(), content, path.string());
}

void write_script(const fs::path& path, std::string_view content) {
  write_new_file(path, content);
  fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
}

std::string full_command(const TestRun& run) {
  return runs_by_script(*run.system) ? main_lines(run) : task_command(run, program_of(run));
}

void write_hooks(const std::vector<TestCase>& cases, const TestRun& parent, const fs::path& folder) {
  for (const TestRun& hook : hook_runs(cases, parent, folder)) {
    make_directories(hook.out);
    write_new_file(hook.out / kVariablesFile, variables_script(hook));
  }
}

void write_folder(const ScenarioPlan& plan, const TestRun& run) {
  make_directories(run.out);
  write_new_file(run.out / "test-run.toml", to_toml(Value::map({{"name", run.of->id},
                                                                {"nnodes", run.nodes},
                                                                {"nodes", run.hosts},
                                                                {"output_path", run.out.string()},
                                                                {"iterations", run.of->iterations},
                                                                {"current_iteration", run.iteration},
                                                                {"step", run.step},
                                                                {"test_cmd", program_of(run).command},
                                                                {"full_cmd", full_command(run)},
                                                                {"test_definition", run.test}})));
  if (!runs_by_script(*run.system)) return;
  write_new_file(run.out / kVariablesFile, variables_script(run));
  write_hooks(plan.scenario->after, run, run.out / "post_test");
  if (plan.single_sbatch) return;
  make_directories(run.out / "metadata");
  write_hooks(plan.scenario->before, run, run.out / "pre_test");
  write_script(run.out / kScriptFile, job_script(plan, run));
  std::string hosts;
  for (const std::string& host : run.hosts) {
    for (int task = 0; task < run.system->tasks_per_node.value_or(1); ++task) hosts += host + "\n";
  }
  if (!hosts.empty()) write_new_file(run.out / "hostfile.txt", hosts);
}

std::vector<ProcessRecord> main_processes(const std::vector<NodeRecord>& records) {
  std::vector<ProcessRecord> processes;
  for (const NodeRecord& record : records) extend(processes, record.processes);
  std::erase_if(processes, [](const ProcessRecord& process) { return process.step != kMainStep; });
  std::ranges::sort(processes, {}, &ProcessRecord::rank);
  return processes;
}

std::string first_output_name(const TestRun& run) {
  const bool is_one_script =
      runs_by_script(*run.system) && outline_of(run).start != Program::Start::kOnSubmitHost;
  return output_name({.name = kMainStep}, 0, is_one_script ? std::nullopt : std::optional(0));
}

void gather(std::vector<fs::path> sources, const fs::path& target) {
  std::erase_if(sources, [](const fs::path& source) { return !fs::exists(source); });
  fs::remove(target);
  std::error_code cannot_link;
  if (sources.size() == 1) fs::create_hard_link(sources[0], target, cannot_link);
  if (sources.size() == 1 && !cannot_link) return;
  const Descriptor output = open_to_write(target);
  std::string buffer(kMebibyte, '\0');
  for (const fs::path& source : sources) {
    const Descriptor input = open_to_read(source);
    while (const std::size_t count = read_some(input.get(), buffer.data(), buffer.size(), source))
      write_all(output.get(), {buffer.data(), count}, target);
  }
}

/// Makes stdout.txt and stderr.txt in `folder` from those of a trial's outputs.
void gather_streams(const fs::path& trial_folder, const std::vector<std::string>& outputs,
                    const fs::path& folder) {
  for (const auto& stream : kStreams)
    gather(
        mapped(outputs, [&](const std::string& output) { return trial_folder / (output + stream.second); }),
        folder / stream.first);
}

/// Where there is no batch script, hooks are the steps pre_test_1 and so on.
void gather_hooks(const std::vector<TestCase>& cases, const TestRun& run, const std::string& kind,
                  const fs::path& trial_folder) {
  for (int number = 0; const TestRun& hook : hook_runs(cases, run, run.out / kind)) {
    const std::string output = output_name({.name = kind + "_" + std::to_string(++number)}, 0, std::nullopt);
    if (!fs::exists(trial_folder / (output + ".out"))) continue;
    make_directories(hook.out);
    gather_streams(trial_folder, {output}, hook.out);
  }
}

/// Makes slurm-job.toml from the agents' records, since not every cluster has sacct.
Value slurm_job(const TestRun& run, const engine::Trial& trial, const std::vector<ProcessRecord>& processes) {
  const Outcome& outcome = *trial.outcome;
  const bool timed_out = outcome.cause == Cause::kTimeLimit || outcome.cut_short == kStoppedAtTimeLimit;
  double started = processes.empty() ? unix_seconds() : HUGE_VAL;
  double ended = processes.empty() ? started : 0;
  ExitStatus status = outcome.exit.value_or(ExitStatus{.code = processes.empty() ? 1 : 0});
  const bool was_stopped = !outcome.exit && std::ranges::any_of(processes, &ProcessRecord::stopped_by_agent);
  for (const ProcessRecord& process : processes) {
    started = std::min(started, process.started);
    ended = std::max(ended, process.ended);
  }
  if (was_stopped) status = {.signal = SIGTERM};
  const char* state = timed_out                              ? "TIMEOUT"
                      : outcome.cause == Cause::kNodeFailure ? "NODE_FAIL"
                      : status.ok()                          ? "COMPLETED"
                      : was_stopped                          ? "CANCELLED"
                                                             : "FAILED";
  return Value::map({{"job_id", parse_integer(trial.handle).value_or(0)},
                     {"name", run.of->id},
                     {"state", state},
                     {"start_time", local_time("%Y-%m-%dT%H:%M:%S", started)},
                     {"end_time", local_time("%Y-%m-%dT%H:%M:%S", ended)},
                     {"elapsed_time_sec", std::llround(ended - started)},
                     {"exit_code", std::to_string(status.code) + ":" + std::to_string(status.signal)}});
}

/// A trial that waited for the job to be submitted has no record of its id, but the script leaves one.
std::int64_t latest_single_job(const fs::path& root) {
  constexpr std::string_view kMark = ".prepared-";
  std::int64_t id = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kMark)) id = std::max(id, parse_integer(name.substr(kMark.size())).value_or(0));
  }
  return id;
}

/// The one job of --single-sbatch spans all its cases, and keeps the first failure.
void add_to_single_job(const fs::path& root, Value job, const Value& step) {
  const fs::path path = root / kSlurmJobFile;
  if (fs::exists(path) && fs::file_size(path) < kMaxTomlBytes) {
    Value earlier = read_toml(path);
    if (earlier["state"].text() == "COMPLETED")
      earlier.set("state", job["state"]).set("exit_code", job["exit_code"]);
    earlier.set("elapsed_time_sec",
                earlier["elapsed_time_sec"].integer() + step["elapsed_time_sec"].integer());
    job = earlier.set("end_time", job["end_time"]);
  }
  job.set("name", "cloudai-single-sbatch").set("job_root", root.string()).set("job_steps", Value::list());
  write_file_atomically(path, to_toml(job.set("srun_cmd", "").set("test_cmd", "")));
}

}  // namespace

std::string local_time(const char* pattern, std::optional<double> unix_time) {
  const auto seconds = static_cast<std::time_t>(unix_time.value_or(unix_seconds()));
  std::tm parts{};
  localtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

std::string slurm_file_pattern(const fs::path& path) { return replaced(path.string(), "%", "%%"); }

fs::path new_results_folder(const fs::path& output, const Scenario& scenario) {
  return engine::new_folder(output / (scenario.name + local_time("_%Y-%m-%d_%H-%M-%S")));
}

void write_folders(const ScenarioPlan& plan) {
  for (const CasePlan& each : plan.cases) {
    for (const TestRun& run : each.runs) write_folder(plan, run);
  }
  if (!runs_by_script(*plan.system)) return;
  write_new_file(plan.root / kNodeFactsFile, kNodeFactsScript);
  if (!plan.single_sbatch) return;
  make_directories(plan.root / "metadata");
  write_hooks(plan.scenario->before, plan.cases.front().runs.front(), plan.root / "pre_test");
  write_script(plan.root / kScriptFile, single_script(plan));
}

void remove_folder(const TestRun& run) {
  fs::remove_all(run.out);
  std::error_code not_empty;
  fs::remove(run.out.parent_path(), not_empty);
}

void link_output(const TestRun& run, const fs::path& trial_folder) {
  for (const auto& [name, extension] : kStreams) {
    // The link is only a convenience, and some file systems have no links.
    std::error_code ignored;
    fs::remove(run.out / name, ignored);
    fs::create_symlink(trial_folder.lexically_relative(run.out) / (first_output_name(run) + extension),
                       run.out / name, ignored);
  }
}

void collect_output(const ScenarioPlan& plan, const TestRun& run, const engine::Trial& trial,
                    const fs::path& trial_folder) {
  make_directories(run.out);
  const std::vector<ProcessRecord> processes = main_processes(read_node_records(trial_folder));
  std::vector<std::string> outputs = mapped(processes, &ProcessRecord::output);
  if (outputs.empty()) outputs = {first_output_name(run)};
  gather_streams(trial_folder, outputs, run.out);
  gather_hooks(plan.scenario->before, run, "pre_test", trial_folder);
  gather_hooks(plan.scenario->after, run, "post_test", trial_folder);
  if (!run.system->is_slurm()) return;
  Value job = slurm_job(run, trial, processes);
  if (plan.single_sbatch && job["job_id"] == 0) job.set("job_id", latest_single_job(plan.root));
  Value step = job;
  step.set("step_id", "batch").set("submit_line", full_command(run));
  job.set("srun_cmd", full_command(run)).set("test_cmd", program_of(run).command);
  job.set("is_single_sbatch", plan.single_sbatch)
      .set("job_root", run.out.string())
      .set("job_steps", Value::List{step});
  write_file_atomically(run.out / kSlurmJobFile, to_toml(job));
  if (plan.single_sbatch) add_to_single_job(plan.root, std::move(job), step);
}

bool is_collected(const TestRun& run) {
  return fs::is_regular_file(fs::symlink_status(run.out / "stdout.txt"));
}

void mask_secrets(const TestRun& run, const Environment& secrets) {
  if (secrets.empty()) return;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(run.out, fs::directory_options::skip_permission_denied)) {
    const bool is_text =
        entry.path().extension().empty() ||
        is_among(entry.path().extension().string(), ".txt .log .out .err .sh .json .jsonl .yaml .yml .toml");
    if (is_text && entry.is_regular_file() && !entry.is_symlink())
      apply_masks(entry.path(), masks_of(secrets));
  }
}

}  // namespace paceline::cloudai
