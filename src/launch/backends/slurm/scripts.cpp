#include "launch/backends/slurm/scripts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "agent/containers/payload.h"
#include "agent/slurm/batch_job.h"
#include "agent/slurm/mailbox.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/batch_script.h"
#include "experiment/space.h"
#include "job/architecture.h"
#include "launch/backends/backends.h"
#include "launch/backends/client.h"
#include "launch/backends/slurm/pyxis.h"
#include "launch/backends/slurm/queue.h"

namespace paceline::launch {
namespace slurm {
namespace {

using Words = std::vector<std::string>;

void add(Words& words, const char* option, const std::string& value) {
  if (!value.empty()) words.push_back(std::string(option) + "=" + value);
}

void add(Words& words, const char* option, std::optional<int> value) {
  if (value) add(words, option, std::to_string(*value));
}

Words usable_nodes(const SlurmTarget& target) {
  const std::set<std::string> excluded(target.exclude.begin(), target.exclude.end());
  return those(target.nodelist, [&](const std::string& node) { return !excluded.contains(node); });
}

/// The agent keeps the job's own limit, and gives clean-up steps as long again. Slurm's is a backstop.
std::optional<double> time_limit(const SlurmTarget& target, const Job& job) {
  constexpr double kMarginSeconds = 300;
  if (target.time || !job.timeout) return target.time;
  return *job.timeout * (job.after.empty() ? 1 : 2) + 2 * job.stop_grace + kMarginSeconds +
         import_seconds(job);
}

/// A Request is what one call of `sbatch` asks for, beyond the settings of its target.
struct Request {
  std::string name;
  int nodes = 1;
  std::optional<int> ranks_per_node;
  std::optional<double> seconds;
  fs::path script;
};

void add_placement(Words& words, const SlurmTarget& target, const Words& nodes) {
  add(words, "--partition", target.partition);
  add(words, "--account", target.account);
  add(words, "--qos", target.qos);
  add(words, "--reservation", target.reservation);
  add(words, "--constraint", target.constraint);
  // The kernel limits the length of one argument.
  constexpr std::size_t kMostSpeltOut = 64;
  add(words, "--nodelist", nodes.size() > kMostSpeltOut ? compress_hosts(nodes) : join(nodes, ","));
  add(words, "--exclude", join(target.exclude, ","));
  add(words, "--gpus-per-node", target.gpus_per_node);
}

void add_time(Words& words, std::optional<double> seconds) {
  constexpr double kMostMinutes = 365 * 24 * 60;
  if (!seconds) return;
  const int minutes = static_cast<int>(std::min(std::ceil(*seconds / 60), kMostMinutes));
  add(words, "--time", fmt::format("{:02}:{:02}:00", minutes / 60, minutes % 60));
}

/// Asks for nothing but what the target names, since an argument beats the script's own line.
Words sbatch_command_for_script(const SlurmTarget& target, const fs::path& script) {
  Words words = {"sbatch", "--parsable", "--no-requeue"};
  add_placement(words, target, usable_nodes(target));
  add(words, "--mincpus", target.cpus_per_node);
  add(words, "--mem", target.memory);
  add_time(words, target.time);
  extend(words, target.sbatch_args);
  words.push_back(script);
  return words;
}

Words sbatch_command(const SlurmTarget& target, const Request& request, const Words& busy) {
  Words words = {"sbatch", "--parsable", "--job-name=" + request.name};
  add(words, "--nodes", request.nodes);
  words.insert(words.end(), {"--ntasks-per-node=1", "--no-requeue", "--export=ALL", "--output=/dev/null"});
  add_placement(words, target, choose_nodes(target, request.nodes, busy));
  // The one task on a node is the agent, so it needs the processors of all ranks.
  const std::optional<int> ranks = request.ranks_per_node ? request.ranks_per_node : target.gpus_per_node;
  add(words, "--cpus-per-task", target.cpus_per_node || target.exclusive ? target.cpus_per_node : ranks);
  if (target.exclusive) words.emplace_back("--exclusive");
  // --exclusive grants all processors and GPUs, but not all memory.
  const bool asks_for_memory = std::ranges::any_of(target.sbatch_args, [](const std::string& word) {
    return word.starts_with("--mem") && !word.starts_with("--mem-bind");
  });
  add(words, "--mem", target.memory.empty() && target.exclusive && !asks_for_memory ? "0" : target.memory);
  add_time(words, request.seconds);
  extend(words, target.sbatch_args);
  words.push_back(request.script);
  return words;
}

/// A shell script that starts its arguments, unless the node could only say "Exec format error" to them.
std::string architecture_check() {
  return fmt::format(
      R"sh(is=$(uname -m 2>/dev/null); [ "${{is:={0}}}" != {0} ] || exec "$@"; echo "$SLURMD_NODENAME is $is{1}{0}"; exit 1)sh",
      kOwnArchitecture.machine, kBeforeOwnArchitecture);
}

Words srun_command(const SlurmTarget& target, const Job& job, const fs::path& folder, const fs::path& payload,
                   const std::string& allocation) {
  Words words = {"srun", "--job-name=" + job_name(job.id)};
  add(words, "--jobid", allocation);
  add(words, "--nodes", job.nodes);
  add(words, "--ntasks", job.nodes);
  // An agent fails only when it can leave no record. When a rank fails, the agents stop each other.
  words.insert(words.end(), {"--ntasks-per-node=1", "--whole", "--cpu-bind=none", "--mpi=none",
                             "--export=ALL", "--input=none", "--kill-on-bad-exit=1", "--wait=0"});
  if (!allocation.empty()) {
    // Paceline may itself be a step. Trials that run side by side must wait for free nodes instead.
    // Placed ones have their nodes to themselves.
    if (target.parallel == 1 || !job.hosts.empty()) words.emplace_back("--overlap");
    if (!target.one_allocation || !job.target.is_null() || !job.hosts.empty())
      add(words, "--nodelist", join(choose_nodes(target, job.nodes, {}), ","));
    add(words, "--exclude", join(target.exclude, ","));
  }
  if (uses_pyxis(job)) extend(words, pyxis_arguments(job, folder, payload));
  extend(words, target.srun_args);
  // Under Pyxis the command runs in the image, which may have no shell.
  if (!uses_pyxis(job)) words.insert(words.end(), {"/bin/sh", "-c", architecture_check(), "sh"});
  words.insert(words.end(), {payload / agent::kAgentProgram, "slurm", folder, job.id});
  return words;
}

std::string module_lines(const Words& modules) {
  if (modules.empty()) return "";
  std::string text =
      "for setup in /etc/profile.d/{modules,lmod,z00_lmod}.sh; do\n"
      "  type module &>/dev/null || [[ ! -f $setup ]] || source \"$setup\"\n"
      "done\n";
  for (const std::string& name : modules) text += "module load " + shell_quote(name) + " || exit\n";
  return text;
}

/// Has the head of the user's script, for Slurm to parse, and then starts the agent that runs all of it.
std::string script_around_batch_script(const SlurmTarget& target, const Job& job, const fs::path& folder,
                                       const fs::path& payload) {
  const std::string agent = payload / agent::kAgentProgram;
  Words words = {"/bin/bash", "-c", architecture_check(), "bash", agent, "batch", folder, job.id};
  extend(words, {find_program("srun").value_or("srun"), "--job-name=" + job_name(job.id), "--overlap",
                 "--ntasks-per-node=1", "--whole", "--mem=0", "--cpu-bind=none", "--mpi=none", "--export=ALL",
                 "--input=none", "--kill-on-bad-exit=1", "--wait=0"});
  extend(words, target.srun_args);
  extend(words, {"/bin/sh", "-c", architecture_check(), "sh", agent, "beside-batch", folder, job.id});
  // sbatch names a job after its file, unless a later line says otherwise.
  std::string name = printable(fs::path(job.main.command.at(0).text).filename().string());
  std::ranges::replace_if(name, [](char c) { return c == '"' || c == '\\'; }, '_');
  return fmt::format(
      "#!/bin/bash\n#SBATCH --job-name=\"{}\"\n{}\nexec {}>&1 {}>&2 &>>{} || exit\n{}exec {}\n", name,
      batch_header(job.batch_script), agent::kSlurmOutput, agent::kSlurmErrors,
      shell_quote((folder / kOutputFile).string()), module_lines(target.modules), shell_command(words));
}

}  // namespace

fs::path script_path(const Job& job, const fs::path& folder) {
  return folder / (job.batch_script.empty() ? kSlurmScriptFile : job_name(job.id).append(kNamingSuffix));
}

SpawnRequest job_request(const SlurmTarget& target, const Job& job, const fs::path& folder,
                         const Words& busy) {
  SpawnRequest request{.arguments = job_command(target, job, folder, busy)};
  const bool is_users = !job.batch_script.empty();
  for (const auto& [name, value] : secrets_for_agent(job))
    request.environment[std::string(is_users ? agent::kAlwaysExported : "") + name] = value;
  if (is_users) request.directory = job.directory;
  return request;
}

bool has_batch_script(const Experiment& experiment) {
  return std::ranges::any_of(experiment.cases,
                             [](const Case& each) { return !each.job.batch_script.empty(); });
}

std::string job_name(const std::string& job_id) { return "paceline-" + job_id; }
std::string allocation_name(const RunPlace& run) { return job_name(run.id); }
fs::path allocation_script_path(const RunPlace& run) { return run.folder / "slurm-allocation.sh"; }

std::ptrdiff_t listed_nodes(const SlurmTarget& target) {
  return target.nodelist.empty() ? -1 : std::ssize(usable_nodes(target));
}

int most_nodes(const SlurmTarget& shared, const Experiment& experiment) {
  int most = 1;
  for (const Case& each : experiment.cases) {
    if (each.target && each.target->is_local()) continue;
    most = std::max(most, each.job.nodes);
    // A case with its own list may ask for any of the listed nodes.
    if (each.target && std::get<SlurmTarget>(each.target->settings).nodelist != shared.nodelist)
      most = std::max(most, static_cast<int>(listed_nodes(shared)));
  }
  for (const Axis& axis : experiment.axes()) {
    if (axis.kind == Axis::Kind::kNodes)
      most = std::max(most, static_cast<int>(std::ranges::max(axis.values, {}, &Value::integer).integer()));
  }
  return most;
}

SlurmTarget shared_settings(const Experiment& experiment) {
  SlurmTarget shared = std::get<SlurmTarget>(experiment.target.settings);
  shared.parallel = trials_at_once(experiment);
  const Fleet* fleet = experiment.fleet();
  if (fleet == nullptr || fleet->hosts.empty()) return shared;
  const auto is_available = [](const FleetHost& host) { return host.why_unavailable.empty(); };
  shared.nodelist = mapped(those(fleet->hosts, is_available), &FleetHost::name);
  // A node that dies must end only its own trial.
  if (shared.one_allocation) shared.sbatch_args.emplace_back("--no-kill");
  return shared;
}

SlurmTarget settings_for(const Job& job, const SlurmTarget& shared) {
  const auto target = own_target(job);
  SlurmTarget own = target ? std::get<SlurmTarget>(target->settings) : shared;
  own.parallel = shared.parallel;
  own.one_allocation = shared.one_allocation;
  if (!job.hosts.empty()) {
    own.nodelist = job.hosts;
    own.exclude.clear();
  }
  if (!target || !job.hosts.empty()) return own;
  // What the experiment or its preflight has ruled out stays so.
  for (const std::string& node : shared.exclude) {
    if (std::ranges::count(own.exclude, node) == 0) own.exclude.push_back(node);
  }
  // Steps of one allocation take any of its nodes, unless they ask for others.
  if (own.one_allocation && own.nodelist == shared.nodelist) own.nodelist.clear();
  return own;
}

Words choose_nodes(const SlurmTarget& target, int count, const Words& busy) {
  Words nodes = usable_nodes(target);
  const std::multiset<std::string> uses(busy.begin(), busy.end());
  std::ranges::stable_sort(nodes, {}, [&](const std::string& node) { return uses.count(node); });
  nodes.resize(std::min<std::size_t>(nodes.size(), count));
  return nodes;
}

Words job_command(const SlurmTarget& target, const Job& job, const fs::path& folder, const Words& busy) {
  if (!job.batch_script.empty()) return sbatch_command_for_script(target, script_path(job, folder));
  return sbatch_command(
      target,
      {job_name(job.id), job.nodes, job.ranks_per_node, time_limit(target, job), folder / kSlurmScriptFile},
      busy);
}

Words allocation_command(const SlurmTarget& target, int trial_nodes, const RunPlace& run) {
  const bool trials_share_nodes = std::ranges::count(target.srun_args, "--overlap") > 0;
  const std::ptrdiff_t wanted = trials_share_nodes
                                    ? std::max<std::ptrdiff_t>(trial_nodes, listed_nodes(target))
                                    : std::ptrdiff_t{trial_nodes} * target.parallel;
  const std::ptrdiff_t nodes = target.nodelist.empty() ? wanted : std::min(wanted, listed_nodes(target));
  return sbatch_command(
      target,
      {allocation_name(run), static_cast<int>(nodes), std::nullopt, target.time, allocation_script_path(run)},
      {});
}

std::string job_script(const SlurmTarget& target, const Job& job, const fs::path& folder,
                       const fs::path& payload, const std::string& allocation, int gpus) {
  if (!job.batch_script.empty()) return script_around_batch_script(target, job, folder, payload);
  std::string text = fmt::format(
      "#!/bin/bash\n"
      "# {}\n"
      "exec &>>{} || exit\n"
      "note_end() {{ echo $? >{}; }}\n"
      "trap note_end EXIT\n",
      printable(job.name), shell_quote((folder / kOutputFile).string()),
      shell_quote((agent::Mailbox(folder, job.id).folder() / agent::Mailbox::kEnded).string()));
  if (!allocation.empty()) {
    text += "unset SLURM_{{CPUS,GPUS,TRES}_PER_TASK,{GPU,TRES}_BIND,NTASKS_PER_GPU} SRUN_CPUS_PER_TASK\n";
  }
  // A variable also reaches the steps that the trial's launcher starts.
  if (gpus > 0)
    text += fmt::format("unset SLURM_GPUS{{,_PER_SOCKET}}\nexport SLURM_GPUS_PER_NODE={}\n", gpus);
  return text + module_lines(target.modules) +
         shell_command(srun_command(target, job, folder, payload, allocation)) + "\n";
}

std::string allocation_script(const RunPlace& run) {
  return fmt::format(
      "#!/bin/bash\n"
      "# Holds the nodes while Paceline keeps touching this file, or one of its trials is running.\n"
      "while [[ -n $(find {} -mmin -5) ]] ||\n"
      "  squeue --noheader --steps --jobs=\"$SLURM_JOB_ID\" --format=%j | grep -q ^paceline-; do\n"
      "  sleep 30\n"
      "done\n",
      shell_quote(allocation_script_path(run).string()));
}

}  // namespace slurm

std::string submission_text(const SlurmTarget& /*target*/, const Submission& submission) {
  using namespace slurm;
  const Job& job = submission.job;
  // `settings_for` starts from the experiment's own settings, and adds those of the case.
  SlurmTarget shared = shared_settings(submission.experiment);
  const auto existing =
      has_batch_script(submission.experiment) ? std::nullopt : environment_variable("SLURM_JOB_ID");
  shared.one_allocation &= !existing;
  const SlurmTarget own = settings_for(job, shared);
  const auto section = [](const Words& command, const std::string& script) {
    return "$ " + shell_command(command) + "\n" + script;
  };
  const auto step = [&](const std::string& allocation) {
    return section({"bash", submission.folder / kSlurmScriptFile},
                   job_script(own, job, submission.folder, kPayloadInDryRun, allocation));
  };
  if (existing) return step(*existing);
  if (!shared.one_allocation)
    return section(job_command(own, job, submission.folder),
                   job_script(own, job, submission.folder, kPayloadInDryRun));
  return section(allocation_command(shared, most_nodes(shared, submission.experiment), submission.run),
                 allocation_script(submission.run)) +
         step("ALLOCATION");
}

}  // namespace paceline::launch
