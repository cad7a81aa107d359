#include "doors/cloudai/slurm/script.h"

#include <fmt/core.h>

#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/installables.h"
#include "doors/cloudai/results/folders.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/slurm/request.h"
#include "doors/cloudai/workloads/templates.h"

namespace paceline::cloudai {
namespace {

using Start = Program::Start;

constexpr const char* kMasterLine =
    "export SLURM_JOB_MASTER_NODE=$(scontrol show hostname $SLURM_JOB_NODELIST | head -n 1)\n";

/// Under Paceline, Slurm's variables describe only the nodes of the case that came first.
constexpr const char* kWholeJobLines =
    "export SLURM_JOB_NODELIST=$(squeue --noheader --jobs=\"$SLURM_JOB_ID\" --format=%N)\n"
    "unset SLURM_NNODES SLURM_JOB_NUM_NODES\n";

std::string word_for(const fs::path& path) { return shell_quote(path.string()); }

std::string export_lines(const TestRun& run) {
  std::string text;
  const Value variables = run.variables();
  for (const auto& [name, value] : variables.entries())
    text += "export " + name + "=" + expanding_word(value.text()) + "\n";
  return text;
}

std::string outputs(const fs::path& output, const fs::path& errors, std::string_view pattern = "") {
  return shell_command(
      {"--output=" + slurm_file_pattern(output).append(pattern), "--error=" + slurm_file_pattern(errors)});
}

/// Gives the options for the nodes and tasks of a step that runs the workload's command.
std::string task_shape(const TestRun& run, const Program& program) {
  CommandLine shape;
  const int nodes = program.is_one_task ? 1 : run.nodes;
  shape.shell("-N" + std::to_string(nodes));
  if (!run.hosts.empty())
    shape.literal("--nodelist=" + join({run.hosts.begin(), run.hosts.begin() + nodes}, ","));
  if (run.hosts.empty() && run.shares_job)
    shape.shell(nodes == run.nodes ? "--nodelist=\"$CASE_NODES\"" : "--nodelist=\"$SLURM_JOB_MASTER_NODE\"");
  const auto tasks = program.is_one_task      ? 1
                     : program.tasks_per_node ? program.tasks_per_node
                                              : site_options(*run.system).tasks_per_node;
  if (!tasks) return shape.text();
  shape.shell("--ntasks-per-node=" + std::to_string(*tasks));
  // Without --ntasks, a step on fewer nodes would inherit the job's total. But it would also defeat a user's
  // own --ntasks-per-node, so it is left out then.
  const std::string own = run.system->text("extra_srun_args") + run.of->extra_srun_args + program.srun_args;
  if (program.is_one_task || own.find("--ntasks") == std::string::npos)
    shape.shell("--ntasks=" + std::to_string(nodes * *tasks));
  return shape.text();
}

/// Makes the srun line of a workload. Without --kill-on-bad-exit, a crashed task's peers would wait until the
/// time limit.
std::string task_lines(const TestRun& run, const Program& program, const std::string& more) {
  const std::string shape =
      CommandLine(task_shape(run, program)).shell("--kill-on-bad-exit=1").shell(more).text();
  return srun_line(run, program, shape) + " " + in_task_shell(run, profiled(run, program.command));
}

/// Makes the steps that record the ranks' places and the nodes' facts. Their failure does not fail the run.
std::string survey_lines(const ScenarioPlan& plan, const TestRun& run, const fs::path& folder) {
  Program program = outline_of(run);
  program.is_one_task = false;
  program.mpi = "none";
  const std::string one_each = fmt::format("-N{0} --ntasks={0} --ntasks-per-node=1 ", run.nodes);
  std::string text;
  if (run.variables()["ENABLE_VBOOST"].text() == "1") {
    text +=
        srun_line(run, {.mpi = "none"}, one_each + outputs(folder / "vboost.out", folder / "vboost.err")) +
        " sudo nvidia-smi boost-slider --vboost 1\n";
  }
  text += srun_line(run, program,
                    task_shape(run, program) + " " +
                        outputs(folder / "mapping-stdout.txt", folder / "mapping-stderr.txt")) +
          " bash -c 'echo \"$(date): $(hostname):node $SLURM_NODEID:rank $SLURM_PROCID.\"'\n";
  return text +
         srun_line(run, program,
                   one_each + outputs(folder / "metadata/node-", folder / "metadata/nodes.err", "%N.toml")) +
         " bash -c \"$(cat " + word_for(plan.root / kNodeFactsFile) + ")\"\n";
}

/// Gives the options with which a hook asks for a job of its own, when its workload has none yet.
std::string own_job_options(const TestRun& hook) {
  const System& system = *hook.system;
  std::vector<std::string> words = gpu_options(system);
  words.push_back("--partition=" + system.text("default_partition"));
  if (!system.text("account").empty()) words.push_back("--account=" + system.text("account"));
  if (hook.time_limit) words.push_back("--time=" + time_limit_text(*hook.time_limit));
  return shell_command(words);
}

/// Makes one command that runs a hook, and succeeds when the hook has passed.
std::string hook_command(const TestRun& hook, const TestRun& parent) {
  const bool has_job = outline_of(parent).start != Start::kOnSubmitHost;
  if (has_job && hook.nodes > parent.nodes) {
    throw InputError(fmt::format("{}: the hook needs {}, but runs in the job of {}, which has {}",
                                 hook.of->place, count_of(hook.nodes, "node"), parent.of->id, parent.nodes));
  }
  const Program program = program_of(hook);
  const fs::path output = hook.out / "stdout.txt";
  const fs::path errors = hook.out / "stderr.txt";
  const std::string command =
      program.start == Start::kTasks
          ? task_lines(
                hook, program,
                CommandLine(outputs(output, errors)).shell(has_job ? "" : own_job_options(hook)).text())
          : main_lines(hook) + " >" + word_for(output) + " 2>" + word_for(errors);
  const std::string check =
      shell_text(hook.workload().data["hook_check"], values_of(hook).set("output", word_for(output)));
  return check.empty() ? command : command + " &&\n  " + check;
}

std::string hook_lines(const std::vector<TestCase>& cases, const TestRun& parent, const fs::path& folder,
                       bool is_gate) {
  std::string text;
  for (const TestRun& hook : hook_runs(cases, parent, folder)) {
    const std::string complaint =
        fmt::format("The {} hook failed; see {}", folder.filename().string(), hook.out.string());
    text += fmt::format("\n{} ||\n  {{ echo {} >&2;{} }}\n", hook_command(hook, parent),
                        shell_quote(complaint), is_gate ? " exit 1;" : "");
  }
  return text;
}

std::string workload_lines(const ScenarioPlan& plan, const TestRun& run) {
  std::string text = "\n" + main_lines(run) + "\n";
  if (plan.scenario->after.empty()) return text;
  return text + "status=$?\n" + hook_lines(plan.scenario->after, run, run.out / "post_test", false) +
         "exit $status\n";
}

}  // namespace

bool runs_by_script(const System& system) {
  return system.is_slurm() &&
         system.runtime.value_or(Container::Runtime::kPyxis) == Container::Runtime::kPyxis;
}

std::string srun_line(const TestRun& run, const Program& program, const std::string& shape) {
  const System& system = *run.system;
  CommandLine line("srun --export=ALL");
  const std::string mpi = program.mpi.value_or(system.text("mpi"));
  if (!mpi.empty()) line.literal("--mpi=" + mpi);
  line.shell(shape);
  if (const std::string image = pyxis_image(system, program.image); !image.empty()) {
    line.shell(expanding_word("--container-image=" + image));
    line.shell("--container-mounts=" + expanding_word(join(container_mounts(run, program), ",")));
    if (!system.keys["container_mount_home"].boolean()) line.shell("--no-container-mount-home");
  }
  return line.shell(system.text("extra_srun_args"))
      .shell(run.of->extra_srun_args)
      .shell(program.srun_args)
      .text();
}

std::string in_task_shell(const TestRun& run, const std::string& command) {
  return "bash -c " + shell_quote("source " + word_for(run.out / kVariablesFile) + "; " + command);
}

std::string profiled(const TestRun& run, const std::string& command) {
  const Value& nsys = run.test["nsys"];
  if (!nsys["enable"].boolean()) return command;
  CommandLine line;
  line.value(nsys["nsys_binary"]).value(nsys["task"]);
  line.option("-s", nsys["sample"]).option("-o", nsys["output"]).option("-t", nsys["trace"]);
  for (const char* key :
       {"force_overwrite", "capture_range", "capture_range_end", "cuda_graph_trace", "gpu_metrics_devices"}) {
    if (!nsys[key].is_null()) line.value(dashed_flag(key) + "=" + nsys[key].text());
  }
  for (const Value& item : nsys["extra_args"].items()) line.extras(Value::map({{item.text(), ""}}));
  return line.shell(command).text();
}

std::string task_command(const TestRun& run, const Program& program) {
  return CommandLine(program.setup).shell(profiled(run, program.command)).text();
}

std::string main_lines(const TestRun& run) {
  const Program program = program_of(run);
  if (program.start == Start::kTasks) return task_lines(run, program, "");
  if (program.start == Start::kInBatchShell) return in_task_shell(run, profiled(run, program.command));
  return "(\n" + program.command + ")";
}

std::string variables_script(const TestRun& run) {
  std::string text;
  const Value variables = run.variables();
  for (const auto& [name, value] : variables.entries()) {
    const std::string word = expanding_word(value.text());
    text += fmt::format("export {0}={1}{2}{1}\n", name, word.starts_with('"') ? "" : "\"", word);
  }
  const std::string setup = outline_of(run).setup;
  return setup.empty() ? text : text + setup + "\n";
}

std::string job_script(const ScenarioPlan& plan, const TestRun& run) {
  const std::string hooks = hook_lines(plan.scenario->before, run, run.out / "pre_test", true);
  if (outline_of(run).start == Start::kOnSubmitHost)
    return "#!/bin/bash\n# For bash, on the login node: the launcher submits the job.\n" + hooks +
           workload_lines(plan, run);
  return "#!/bin/bash\n" +
         sbatch_lines(*run.system, request_of(run), run.out / "stdout.txt", run.out / "stderr.txt") + "\n" +
         kMasterLine + export_lines(run) + "\n" + survey_lines(plan, run, run.out) + hooks +
         workload_lines(plan, run);
}

std::string single_script(const ScenarioPlan& plan) {
  const Request request = request_of(plan);
  TestRun whole = plan.cases.front().runs.front();
  whole.nodes = request.nodes;
  whole.hosts.clear();
  whole.shares_job = false;
  std::string text = "#!/bin/bash\n" +
                     sbatch_lines(*plan.system, request, plan.root / "common.out", plan.root / "common.err");
  text += fmt::format("\nprepare() (\n{}{}{}{}{}exit 0\n)\n", kWholeJobLines, kMasterLine,
                      export_lines(whole), survey_lines(plan, whole, plan.root),
                      hook_lines(plan.scenario->before, whole, plan.root / "pre_test", true));
  text += fmt::format(R"sh(
# Once in each job, whichever case comes first.
is_prepared() (
  exec 9>>{0}-"$SLURM_JOB_ID"
  flock 9 2>/dev/null
  [[ -s /dev/fd/9 ]] || {{ prepare >>{1} 2>>{2}; echo $? >&9; }}
  grep -qx 0 {0}-"$SLURM_JOB_ID" || {{ echo {3} >&2; exit 1; }}
)

use_nodes() {{
  CASE_NODES=$(scontrol show hostname "$2" | head -n "$1" | paste -sd ,)
  export SLURM_JOB_MASTER_NODE=${{CASE_NODES%%,*}}
}}

run_case() (
is_prepared || exit
case $1 in
)sh",
                      word_for(plan.root / ".prepared"), word_for(plan.root / "common.out"),
                      word_for(plan.root / "common.err"),
                      shell_quote("The pre_test hook failed; see " + (plan.root / "pre_test").string()));
  std::string calls;
  for (const std::size_t index : plan.scenario->order) {
    for (const TestRun& run : plan.cases[index].runs) {
      const std::string name = word_for(run.out.lexically_relative(plan.root));
      text += fmt::format("{})\nuse_nodes {} {}\n{}{};;\n", name, run.nodes,
                          run.hosts.empty() ? "\"$SLURM_JOB_NODELIST\"" : shell_quote(join(run.hosts, ",")),
                          export_lines(run), workload_lines(plan, run));
      calls += fmt::format("run_case {} >{} 2>{} || status=1\n", name, word_for(run.out / "stdout.txt"),
                           word_for(run.out / "stderr.txt"));
    }
  }
  return text + "esac\n)\n\nif (($# > 0)); then\n  run_case \"$1\"\n  exit\nfi\nstatus=0\n" + calls +
         "exit $status\n";
}

}  // namespace paceline::cloudai
