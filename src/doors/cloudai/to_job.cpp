#include <fmt/core.h>

#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/installables.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/slurm/request.h"
#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/to_experiments.h"

namespace paceline::cloudai {
namespace {

using Start = Program::Start;

std::vector<Text> by_bash(const std::string& script) { return {"bash", "-c", script}; }

/// The script must find the variables of a batch job, and not those of the step that the agent is.
std::string batch_environment(const TestRun& run, const Program& program) {
  const System& system = *run.system;
  const SiteOptions site = site_options(system);
  std::string text =
      "unset NNODES NODE_RANK NPROC_PER_NODE SRUN_CPUS_PER_TASK ${!SLURM_CPU_BIND*} "
      "SLURM_{NTASKS,NPROCS,NTASKS_PER_NODE,CPUS_PER_TASK,TRES_PER_TASK,DISTRIBUTION,WHOLE}\nexport "
      "SLURM_OVERLAP=1\n";
  if (site.cpus_per_task)
    text += "export {SLURM,SRUN}_CPUS_PER_TASK=" + std::to_string(*site.cpus_per_task) + "\n";
  // The script's own steps say how many tasks they have.
  if (site.tasks_per_node && program.start == Start::kInBatchShell) {
    text += fmt::format(
        "export SLURM_{{NTASKS,NPROCS}}={0} SLURM_NTASKS_PER_NODE={1} SLURM_TASKS_PER_NODE='{1}(x{2})'\n",
        *site.tasks_per_node * run.nodes, *site.tasks_per_node, run.nodes);
  }
  if (!system.text("distribution").empty())
    text += "export SLURM_DISTRIBUTION=" + shell_quote(system.text("distribution")) + "\n";
  return text;
}

/// Lists the files of the run's folder that its rules read.
std::set<std::string> judged_files(const JobSpec& rules) {
  std::set<std::string> names;
  for (const DerivedMetric& metric : rules.metrics) names.insert(metric.file);
  for (const auto* checks : {&rules.pass.forbid, &rules.pass.require}) {
    for (const Check& check : *checks) {
      for (const Sign& sign : check.any) names.insert(sign.file);
    }
  }
  std::erase_if(names, names_output);
  return names;
}

/// Makes the job that runs cloudai_sbatch_script.sh. The trials of a plain case take its iterations in turn.
JobSpec script_job(const ScenarioPlan& plan, const TestRun& run, const Program& program) {
  const fs::path folder = run.out.lexically_relative(plan.root);
  std::string call = fmt::format(
      R"(exec bash "$PACELINE_TRIAL_DIR/cloudai-start.sh" {} {} {})", shell_quote(plan.root.string()),
      run.step > 0 ? shell_quote(folder.string())
                   : shell_quote(folder.parent_path().string()) + "/$((PACELINE_TRIAL - 1))",
      plan.single_sbatch ? "shared" : "own");
  JobSpec job = with_rules(run);
  for (const std::string& name : judged_files(job)) call += " " + shell_quote(name);
  job.files["cloudai-start.sh"] =
#include "data/cloudai_start_script.sh.inc"
      ;
  if (program.start == Start::kOnSubmitHost) {
    if (plan.single_sbatch)
      throw InputError(run.of->place + ": " + run.workload().name +
                       " submits its own job, so it cannot run with --single-sbatch");
    constexpr double kTimeToCancel = 30;
    job.command =
        by_bash("unset RANK LOCAL_RANK WORLD_SIZE MASTER_ADDR MASTER_PORT NNODES NODE_RANK\n" + call);
    job.stop_grace = kTimeToCancel;
    return job;
  }
  // srun needs a moment to end its tasks.
  constexpr double kTimeToEndSteps = 10;
  job.command = by_bash(batch_environment(run, program) + call);
  job.launcher = {.name = "srun", .script = true};
  job.nodes = run.nodes;
  job.timeout = run.time_limit;
  job.stop_grace = kTimeToEndSteps;
  return job;
}

Variables variables_of(const TestRun& run) {
  Variables variables;
  const Value given = run.variables();
  for (const auto& [name, value] : given.entries()) {
    const bool is_the_launchers = name == "RANK" || name == "LOCAL_RANK" || name == "WORLD_SIZE";
    if (is_the_launchers || value.text() == "$" + name) continue;
    variables.push_back(
        {name, {has_expansion(value.text()) ? Text::Kind::kShell : Text::Kind::kLiteral, value.text()}});
  }
  return variables;
}

void add_container(const TestRun& run, const Program& program, JobSpec& job) {
  const System& system = *run.system;
  if (program.image.empty() || !system.runtime) return;
  job.image = replaced(with_own_variables(program.image), "#", "/");
  job.container.runtime = *system.runtime;
  std::vector<std::string> mounts = container_mounts(run, program);
  // Pods share no folder with the machine that holds the results.
  if (system.scheduler == System::Scheduler::kKubernetes) {
    if (!run.test["git_repos"].items().empty())
      throw InputError(run.of->place + ": git_repos are unsupported on Kubernetes; put them in the image");
    mounts = texts_of(run.test["extra_container_mounts"]);
  }
  for (const std::string& mount : mounts) {
    const std::string text = with_own_variables(mount);
    const auto parts = split(text, ':');
    job.container.mounts.push_back(
        {std::string(parts[0]), std::string(parts[parts.size() > 1 ? 1 : 0]), parts.back() == "ro"});
  }
}

std::vector<Step> hook_steps(const std::vector<TestCase>& cases, const TestRun& parent, const Program& main,
                             bool is_gate) {
  std::vector<Step> steps;
  const std::string kind = is_gate ? "pre_test" : "post_test";
  for (int number = 0; const TestRun& hook : hook_runs(cases, parent, parent.out / kind)) {
    ++number;
    const Program program = program_of(hook);
    const bool fits = (program.start == Start::kTasks || program.start == Start::kInBatchShell) &&
                      (program.image.empty() || program.image == main.image || !parent.system->runtime);
    // CloudAI runs hooks on Slurm alone, so its scenarios for other systems may name any.
    if (!fits && !parent.system->is_slurm()) continue;
    if (!fits)
      throw InputError(hook.of->place +
                       ": without Pyxis, a hook must use the image of the case that it runs with");
    steps.push_back({.name = kind + "_" + std::to_string(number),
                     .scope = Scope::kOnce,
                     .command = by_bash(task_command(hook, program)),
                     .env = variables_of(hook),
                     .optional = !is_gate});
  }
  return steps;
}

/// Makes the job for a system without the batch script, where Paceline starts each task itself.
JobSpec direct_job(const ScenarioPlan& plan, const TestRun& run, const Program& program) {
  const System& system = *run.system;
  const auto refuse = [&](const std::string& what) {
    throw InputError(run.of->place + ": " + run.workload().name + what +
                     " is unsupported here; it needs Slurm, with Pyxis or with no image");
  };
  if (program.start == Start::kOwnSteps || program.start == Start::kOnSubmitHost) refuse("");
  JobSpec job{.command = by_bash(task_command(run, program)),
              .env = variables_of(run),
              .before = hook_steps(plan.scenario->before, run, program, true),
              .after = hook_steps(plan.scenario->after, run, program, false)};
  add_container(run, program, job);
  if (system.scheduler == System::Scheduler::kStandalone) return job;
  job.timeout = run.time_limit;
  if (program.start == Start::kInBatchShell || program.is_one_task) return job;
  job.nodes = run.nodes;
  const auto usual = system.is_slurm()    ? site_options(system).tasks_per_node
                     : program.needs_gpus ? system.gpus_per_node
                                          : 1;
  job.ranks = {Ranks::Rule::kPerNode, program.tasks_per_node.value_or(usual.value_or(1))};
  if (!program.needs_mpi) return job;
  if (run.nodes > 1 && system.is_slurm()) refuse(" on several nodes");
  job.launcher.name = "mpirun";
  return job;
}

}  // namespace

Environment secrets_of(const ScenarioPlan& plan, const TestRun& run) {
  Environment secrets = run.of->test.secrets;
  secrets.insert(run.system->secrets.begin(), run.system->secrets.end());
  for (const auto* hook : {&plan.scenario->before, &plan.scenario->after}) {
    for (const TestCase& each : *hook) secrets.insert(each.test.secrets.begin(), each.test.secrets.end());
  }
  return secrets;
}

JobSpec to_job(const ScenarioPlan& plan, const TestRun& run) {
  const Program program = program_of(run);
  JobSpec job = runs_by_script(*run.system) ? script_job(plan, run, program)
                                            : with_rules(run, direct_job(plan, run, program));
  // Secrets come first, since other variables may use them. The engine keeps values with such names out of
  // its files.
  for (const auto& [name, value] : secrets_of(plan, run)) {
    if (find_variable(job.env, name) == nullptr) job.env.insert(job.env.begin(), {name, value});
  }
  return job;
}

}  // namespace paceline::cloudai
