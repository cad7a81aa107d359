#include "agent/slurm/batch_job.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "agent/processes.h"
#include "agent/requests.h"
#include "agent/run_job.h"
#include "agent/slurm/mailbox.h"
#include "agent/slurm/slurm_task.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "job/secrets.h"
#include "job/workload_report.h"

namespace paceline::agent {
namespace {

/// Slurm gives its own copy of a script this name.
constexpr const char* kScriptCopy = "slurm_script";
/// This variable tells the script's process from those of the other steps.
constexpr const char* kScriptMark = "PACELINE_BATCH_SCRIPT";

std::string with_secrets(std::string text, const Environment& secrets) {
  for (const auto& [name, value] : secrets) text = replaced(text, secret_reference(name), value);
  return text;
}

Job take_batch_job(const fs::path& folder) {
  for (const auto& [name, value] : current_environment()) {
    if (!name.starts_with(std::string(kAlwaysExported).append(kSecretPrefix))) continue;
    setenv(name.substr(kAlwaysExported.size()).c_str(), value.c_str(), 1);
    unsetenv(name.c_str());
  }
  Job job = take_stored_job(folder);
  // `#SBATCH --export` has set its variables from the stored script.
  for (const auto& [name, value] : current_environment())
    setenv(name.c_str(), with_secrets(value, job.secrets).c_str(), 1);
  return job;
}

/// Returns a path from which the script can be read. One that holds a secret stays in `memory`.
fs::path place_script(const Job& job, const fs::path& folder, Descriptor& memory) {
  const std::string text = with_secrets(job.batch_script, job.secrets);
  if (text == job.batch_script) {
    write_file_atomically(folder / kScriptCopy, text);
    fs::permissions(folder / kScriptCopy, fs::perms::owner_exec, fs::perm_options::add);
    return folder / kScriptCopy;
  }
  memory = Descriptor(memfd_create(kScriptCopy, MFD_CLOEXEC));
  write_all(memory.get(), text, "the script");
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(memory.get());
}

/// Reads the first line as the kernel does, which itself runs nothing from storage that is mounted noexec.
std::vector<Text> interpreter_of(std::string_view script) {
  const std::string_view line = trim(script.substr(0, script.find('\n')).substr(2));
  const std::size_t gap = std::min(line.find_first_of(" \t"), line.size());
  std::vector<Text> words = {std::string(line.substr(0, gap))};
  if (gap < line.size()) words.emplace_back(std::string(trim(line.substr(gap))));
  return words;
}

/// After `#SBATCH --export=NONE` or a list, srun passes on only the variables that these name.
void export_to_steps(Job& job) {
  std::vector<std::string> names = mapped(job.env, &Variable::name);
  extend(names, mapped(job.main.env, &Variable::name));
  extend(names, {kJobIdVariable, kTrialDirVariable});
  for (const char* setting : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}) {
    const std::string given = environment_variable(setting).value_or("ALL");
    if (contains_any("," + uppercase(given) + ",", {",ALL,"})) continue;
    const bool is_list = !is_among(uppercase(given), "NONE NIL");
    set_variable(job.main.env, setting, (is_list ? given + "," : "") + join(names, ","));
  }
}

std::vector<std::string> hosts_of_allocation() {
  std::vector<std::string> hosts = expand_hosts(environment_variable("SLURM_JOB_NODELIST").value_or(""));
  const auto own = std::ranges::find(hosts, environment_variable("SLURMD_NODENAME").value_or(""));
  if (own == hosts.end()) throw RunError("this is not the batch step of a Slurm job");
  std::rotate(hosts.begin(), own, own + 1);
  return hosts;
}

std::string file_behind(int descriptor) {
  std::error_code unknown;
  return fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), unknown);
}

pid_t start_other_agents(std::vector<std::string> srun, const Job& job,
                         const std::vector<std::string>& hosts) {
  const std::string count = std::to_string(hosts.size() - 1);
  std::vector<std::string> options = {"--nodes=" + count, "--ntasks=" + count,
                                      "--nodelist=" + join({hosts.begin() + 1, hosts.end()}, ",")};
  Environment variables = current_environment();
  // A step inherits the job's request for GPUs, which suits ours only if that is by the node.
  if (contains_any(variables["SLURM_TRES_PER_TASK"], {"gpu"}) ||
      std::ranges::any_of(
          split("SLURM_GPUS SLURM_GPUS_PER_TASK SLURM_GPUS_PER_SOCKET SLURM_NTASKS_PER_GPU", ' '),
          [&](std::string_view name) { return variables.contains(std::string(name)); }))
    options.emplace_back("--gres=none");
  // srun would take the shape of the script's own steps from these.
  std::erase_if(variables, [](const auto& each) {
    return (each.first.starts_with("SLURM_") || each.first.starts_with("SRUN_")) &&
           !is_among(each.first,
                     "SLURM_JOB_ID SLURM_CONF SLURM_CONF_SERVER SLURM_CLUSTER_NAME SLURM_RESTART_COUNT");
  });
  keep_only_variables(variables);
  // The PATH of a job that exports nothing may have no srun, or another Slurm's, so it is the second choice.
  if (access(srun[0].c_str(), X_OK) != 0) srun[0] = "srun";
  srun.insert(srun.begin() + 1, options.begin(), options.end());
  srun.push_back(hosts.front());
  return spawn({.arguments = std::move(srun), .environment = secrets_for_agent(job), .own_session = true});
}

/// `--signal=B:...` and `scancel --batch` reach this process alone, and mean the script.
void pass_to_script(int number, pid_t agent) {
  for (const pid_t pid : descendants(agent)) {
    const std::string variables = read_system_file("/proc/" + std::to_string(pid) + "/environ");
    if (getsid(pid) != pid || !contains_any(variables, {kScriptMark})) continue;
    kill(pid, number);
    return;
  }
}

/// Returns when both children have ended. Without the other nodes' agents, node 0's would wait for ever.
void attend(pid_t agent, pid_t others, const sigset_t& signals, const Mailbox& mailbox) {
  constexpr timespec kPatience = {.tv_sec = 90};
  while (agent != 0 || others != 0) {
    const int number = sigtimedwait(&signals, nullptr, &kPatience);
    if (number > 0 && number != SIGCHLD && agent != 0) pass_to_script(number, agent);
    // The step has never started, or a node no longer answers.
    if (number < 0 && errno == EAGAIN && agent == 0) kill(others, SIGKILL);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != agent && ended != others) continue;
      (ended == agent ? agent : others) = 0;
      if (status != 0 && mailbox.read(Mailbox::kStopping).is_null())
        mailbox.post(Mailbox::kStopping, name_of(StopReason::kCancelled));
    }
  }
}

int status_of_script(const fs::path& folder) {
  for (const NodeRecord& record : readable_node_records(folder)) {
    const auto script = std::ranges::find(record.processes, kMainStep, &ProcessRecord::step);
    if (script != record.processes.end()) return script->status.shell_code();
  }
  return kExitCouldNotRun;
}

void run_node_of_batch_job(Job job, const fs::path& folder, std::vector<std::string> hosts, int node) {
  job.nodes = static_cast<int>(hosts.size());
  // Slurm has chosen the directory, by --chdir or by where sbatch ran.
  job.directory.clear();
  run_slurm_node(std::move(job), {.folder = folder, .node = node, .hosts = std::move(hosts)});
}

}  // namespace

int lead_batch_job(const fs::path& folder, const std::string& job_id, std::vector<std::string> srun) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  for (const int stream : {kSlurmOutput, kSlurmErrors}) fcntl(stream, F_SETFD, FD_CLOEXEC);
  const std::vector<std::string> hosts = hosts_of_allocation();
  const Mailbox mailbox(folder, job_id);
  mailbox.post_once(Mailbox::kAllocation, Value::map({{"job", environment_variable("SLURM_JOB_ID")},
                                                      {"nodes", hosts.size()},
                                                      {"output", file_behind(kSlurmOutput)},
                                                      {"errors", file_behind(kSlurmErrors)}}));
  note_start(folder, job_id);

  Job job = take_batch_job(folder);
  Descriptor memory;
  std::vector<Text> command = interpreter_of(job.batch_script);
  command.emplace_back(place_script(job, folder, memory).string());
  command.insert(command.end(), job.main.command.begin() + 1, job.main.command.end());
  export_to_steps(job);
  set_variable(job.main.env, kScriptMark, std::exchange(job.main.command, command).front());

  const pid_t agent = fork();
  if (agent < 0) throw RunError(with_errno("cannot start a process"));
  if (agent == 0) {
    _exit(exit_status_of([&] {
      run_node_of_batch_job(job, folder, hosts, 0);
      return kExitGood;
    }));
  }
  attend(agent, hosts.size() > 1 ? start_other_agents(std::move(srun), job, hosts) : 0, signals, mailbox);
  const int status = status_of_script(folder);
  mailbox.post(Mailbox::kEnded, status);
  return status;
}

void join_batch_job(const fs::path& folder, const std::string& job_id, const std::string& first_node) {
  // `--signal` warns every step, and the script's ranks must be left to answer it in their own time.
  disregard_signals();
  note_start(folder, job_id);
  std::vector<std::string> hosts = expand_hosts(environment_variable("SLURM_STEP_NODELIST").value_or(""));
  hosts.insert(hosts.begin(), first_node);
  const auto place = parse_integer(environment_variable("SLURM_NODEID").value_or("0")).value();
  run_node_of_batch_job(take_stored_job(folder), folder, std::move(hosts), static_cast<int>(place) + 1);
}

}  // namespace paceline::agent
