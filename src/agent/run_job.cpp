#include "agent/run_job.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "agent/containers/container_command.h"
#include "agent/containers/container_run.h"
#include "agent/masking.h"
#include "agent/node/hardware.h"
#include "agent/node/health_watch.h"
#include "agent/node/ports.h"
#include "agent/ranks/launched_ranks.h"
#include "agent/requests.h"
#include "agent/shared_files.h"
#include "agent/slurm/slurm_variables.h"
#include "agent/supervisor.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "job/workload_report.h"

namespace paceline::agent {
namespace {

/// A NodeRun takes one node through the steps of a job.
class NodeRun {
 public:
  NodeRun(const Job& job, const Placement& placement, int control)
      : job_(job), placement_(placement), supervisor_(job, placement, control) {}

  NodeRecord run() {
    // An agent that starts a container watches the hardware itself, since only it can read the kernel's log.
    std::optional<HealthWatch> health;
    if (placement_.folder != kTrialInside) health.emplace(job_, placement_);
    record_ = {.node = placement_.node, .host = host_name(), .vram_before_mib = vram_used_mib()};
    try {
      prepare();
      run_steps();
    } catch (const std::exception& error) {
      const std::string message = without_url_passwords(masked(error.what(), secret_masks(job_)));
      // Once the main step has run, its result stands, and a clean-up step that cannot start fails the trial.
      if (main_started_) {
        record_.stopped = StopReason::kProcessFailed;
        write_file_atomically(placement_.folder / ("agent.node-" + std::to_string(placement_.node) + ".err"),
                              message + "\n");
      } else {
        record_.error = message;
      }
    }
    supervisor_.stop_all();
    if (supervisor_.stop_reason()) record_.stopped = supervisor_.stop_reason();
    record_.processes = supervisor_.ended();
    record_.storage_error = supervisor_.storage_error();
    if (job_.launcher && main_started_) record_launched_ranks(job_, placement_.folder, local_ranks_, record_);
    record_.went_idle = supervisor_.went_idle();
    record_.vram_after_mib = vram_used_mib();
    if (health) health->finish(record_);
    // A job may write unmasked output files itself. In a shared folder one agent is enough to mask them.
    if (placement_.node == 0 || !fs::exists(placement_.folder / kJobFile))
      mask_outputs(job_, placement_.folder);
    write_file_atomically(placement_.folder == kTrialInside
                              ? draft_record_path(placement_)
                              : placement_.folder / node_record_name(placement_.node),
                          to_pretty_json(to_value(record_)));
    return record_;
  }

 private:
  void prepare() {
    if (!job_.directory.empty() && !fs::is_directory(job_.directory)) {
      throw RunError("there is no folder " + job_.directory +
                     (job_.container ? " in the container" : " on " + record_.host));
    }
    for (const auto& [name, content] : job_.files) {
      const mode_t before = umask(077);
      write_shared_file(placement_.folder / name, content);
      umask(before);
    }
    node_variables_ = current_environment();
    Environment with_literals = node_variables_;
    for (const auto& [name, value] : job_.env) {
      if (value.kind != Text::Kind::kLiteral) continue;
      const auto [variable, is_new] = with_literals.emplace(name, value.text);
      if (!is_new && variable->second == value.text) record_.redundant_variables.push_back(name);
      variable->second = value.text;
    }
    const Masks secrets = secret_masks(job_);
    for (auto& variable : with_literals) {
      // The snapshot counts GPUs by these lists, which hold no secret.
      if (!variable.first.ends_with("_VISIBLE_DEVICES")) variable.second = masked(variable.second, secrets);
    }
    record_.environment = environment_snapshot(with_literals);
    const int gpus = static_cast<int>(record_.environment["gpu_count"].integer());
    local_ranks_ = job_.ranks_per_node.value_or(std::max(gpus, job_.fewest_ranks_per_node));
    // How many ranks a batch script starts is its own affair, and no variable may suggest a shape to it.
    if (!job_.batch_script.empty()) return describe_batch_node();
    record_.world_size = local_ranks_ * job_.nodes;
    describe_node(gpus);
    if (job_.launcher || job_.main.scope != Scope::kEachRank) describe_hosts();
    if (job_.launcher) prepare_for_launched_ranks(job_, placement_, local_ranks_);
    describe_allocation();
  }

  void describe_batch_node() {
    node_variables_[kJobIdVariable] = job_.id;
    node_variables_[kTrialDirVariable] = placement_.folder;
    node_variables_[kHelpersVariable] = fs::read_symlink("/proc/self/exe").parent_path();
    leading_variables_ = node_variables_;
  }

  int master_port() {
    if (job_.nodes == 1) {
      reserved_port_ = reserve_port();
      return reserved_port_.number;
    }
    const int port = rendezvous_port(job_.id);
    if (placement_.node != 0 || is_port_free(port)) return port;
    record_.worth_retrying = true;
    throw RunError("the rendezvous port " + std::to_string(port) + " is in use on " + record_.host);
  }

  void describe_node(int gpus) {
    const int port = master_port();
    Environment variables = {{kJobIdVariable, job_.id},
                             {kTrialDirVariable, placement_.folder},
                             {kHelpersVariable, fs::read_symlink("/proc/self/exe").parent_path()},
                             {"PACELINE_GPUS", std::to_string(gpus)},
                             {"PACELINE_GPU_VENDOR", record_.environment["gpu_vendor"].text()},
                             {"PACELINE_GPU_MODEL", record_.environment["gpu_models"][0].text()},
                             {"MASTER_ADDR", placement_.master_address},
                             {"MASTER_PORT", std::to_string(port)},
                             {"TORCHELASTIC_USE_AGENT_STORE", "False"}};
    if (!placement_.inherits_ranks) {
      variables.insert({{"NNODES", std::to_string(job_.nodes)},
                        {"NODE_RANK", std::to_string(placement_.node)},
                        {"NPROC_PER_NODE", std::to_string(local_ranks_)}});
    }
    variables.merge(node_variables_);
    node_variables_ = std::move(variables);
  }

  /// Sets the variables that tell a launcher where the ranks go.
  void describe_hosts() {
    std::vector<std::string> hosts = placement_.hosts;
    if (hosts.empty() || job_.nodes == 1) hosts.assign(static_cast<std::size_t>(job_.nodes), "localhost");
    const std::string count = std::to_string(local_ranks_);
    const fs::path file = placement_.folder / "hostfile";
    write_shared_file(file, join(hosts, " slots=" + count + "\n") + " slots=" + count + "\n");
    node_variables_["PACELINE_HOSTFILE"] = file;
    node_variables_["PACELINE_HOSTS"] = join(hosts, ",");
    node_variables_["PACELINE_NODELIST"] = slurm_node_names();
    node_variables_["PACELINE_SLOTS"] = join(hosts, ":" + count + ",") + ":" + count;
    node_variables_["PACELINE_RANKS"] = std::to_string(record_.world_size);
    if (placement_.node < std::ssize(job_.roles))
      node_variables_["PACELINE_ROLE"] = job_.roles[static_cast<std::size_t>(placement_.node)];
  }

  bool is_slurm_task() const {
    return !placement_.hosts.empty() && !placement_.inherits_ranks &&
           node_variables_.contains("SLURM_STEP_NODELIST");
  }

  /// The trial's nodes as srun's --nodelist takes them.
  std::string slurm_node_names() const {
    if (is_slurm_task()) return node_variables_.at("SLURM_STEP_NODELIST");
    return environment_variable("SLURMD_NODENAME").value_or(std::string(split(record_.host, '.').front()));
  }

  /// Sets the variables of a step that starts the ranks of all nodes.
  void describe_allocation() {
    leading_variables_ = node_variables_;
    if (leading_step().scope != Scope::kOnce || !is_slurm_task()) return;
    leading_variables_ = as_slurm_allocation(node_variables_, local_ranks_, job_.nodes);
    // The other steps' requests still have the rest.
    keep_only_variables(leading_variables_);
  }

  SpawnRequest request_of(const Step& step, std::optional<int> rank) const {
    Environment variables;
    if (rank) variables = rank_variables(*rank, local_ranks_, job_.nodes);
    if (placement_.inherits_ranks)
      std::erase_if(variables,
                    [](const auto& each) { return each.first != "RANK" && each.first != "WORLD_SIZE"; });
    const Environment& of_node = &step == &leading_step() ? leading_variables_ : node_variables_;
    variables.insert(of_node.begin(), of_node.end());
    if (rank && !placement_.inherits_ranks)
      align_slurm_variables(variables, placement_.node, local_ranks_, job_.nodes);
    if (job_.launcher && &step == &job_.launcher->step)
      return launcher_request(job_, placement_.node, variables);
    if (&step != &job_.main) return request_for(job_, step.command, step, std::move(variables));
    return main_request(job_, std::move(variables),
                        rank ? "rank-" + std::to_string(*rank) : "node-" + std::to_string(placement_.node));
  }

  /// The step that starts the ranks.
  const Step& leading_step() const { return job_.launcher ? job_.launcher->step : job_.main; }

  bool is_first_agent_here() const {
    return !placement_.inherits_ranks || environment_variable("LOCAL_RANK") == "0";
  }

  std::vector<pid_t> start(const Step& step) {
    std::vector<pid_t> started;
    const auto start_one = [&](std::optional<int> rank) {
      started.push_back(supervisor_.start(
          request_of(step, rank),
          {.step = step.name, .rank = rank, .output = output_name(step, placement_.node, rank)}, step));
    };
    if (step.scope == Scope::kEachRank) {
      for (int local = 0; local < local_ranks_; ++local) start_one(placement_.node * local_ranks_ + local);
    } else if (placement_.node == 0 || (step.scope == Scope::kEachNode && is_first_agent_here())) {
      start_one(std::nullopt);
    }
    return started;
  }

  bool await_readiness(const Step& step, const std::vector<pid_t>& service) {
    constexpr double kLongestCheck = 5;
    const Readiness& ready = *step.ready;
    const double deadline = monotonic_seconds() + ready.timeout;
    const auto is_ready = [&] {
      if (ready.port) return service.empty() || accepts_connections_on_loopback(*ready.port);
      return run_captured(request_for(job_, ready.command, step, node_variables_), kLongestCheck).status.ok();
    };
    for (double pause = 0.01; !is_ready(); pause = std::min(pause * 1.5, 1.0)) {
      supervisor_.wait_until([] { return false; }, pause);
      if (supervisor_.stop_reason()) return false;
      if (monotonic_seconds() > deadline) {
        throw RunError("the step " + step.name + " was not ready after " + format_duration(ready.timeout));
      }
    }
    return true;
  }

  /// Hydra lets the other ranks wait for ever for one that never started. Returns false when they must stop.
  bool await_launcher(const std::function<bool()>& has_ended) {
    constexpr double kPauseSeconds = 1;
    while (!supervisor_.wait_until(has_ended, kPauseSeconds)) {
      if (supervisor_.stop_reason()) return false;
      if (!a_rank_could_not_start(placement_.folder)) continue;
      record_.stopped = StopReason::kProcessFailed;
      return false;
    }
    return true;
  }

  /// Returns false when the job must stop.
  bool run_step(const Step& step) {
    if (!supervisor_.wait_until([] { return true; })) return false;
    std::vector<pid_t> processes;
    try {
      processes = start(step);
    } catch (const RunError&) {
      if (!step.optional) throw;
      return true;
    }
    main_started_ |= &step == &leading_step();
    if (&step == &leading_step()) supervisor_.begin_looks();
    if (step.background) return !step.ready || await_readiness(step, processes);
    const auto is_running = [&](pid_t pid) { return supervisor_.is_running(pid); };
    const auto has_ended = [&] { return std::ranges::none_of(processes, is_running); };
    const bool starts_all_ranks = job_.launcher && &step == &leading_step() && step.scope == Scope::kOnce;
    if (starts_all_ranks ? await_launcher(has_ended) : supervisor_.wait_until(has_ended)) return true;
    supervisor_.stop(processes);
    return false;
  }

  bool await_mark(const fs::path& mark) {
    constexpr double kPauseSeconds = 0.1;
    while (!supervisor_.wait_until([&] { return is_listed(mark); }, kPauseSeconds)) {
      if (supervisor_.stop_reason()) return false;
    }
    return true;
  }

  /// Node 0 starts the ranks of all nodes, whose own steps must still come before and after them.
  void run_from_first_node() {
    // Only the engine's own folder has the stored job.
    if (job_.container || !fs::exists(placement_.folder / kJobFile)) {
      throw RunError(
          "mpirun and srun reach other nodes only where they share the trial's folder and use no container; "
          "choose the launcher direct or torchrun");
    }
    // The launcher waits for each node's ready mark, and the other nodes wait for its ended mark.
    const fs::path marks = placement_.folder / kLauncherStep;
    make_directories(marks);
    if (placement_.node != 0) {
      write_file_atomically(marks / ("ready-" + std::to_string(placement_.node)), "");
      main_started_ = true;
      supervisor_.begin_looks();
      await_mark(marks / "ended");
      return;
    }
    for (int node = 1; node < job_.nodes; ++node) {
      if (!await_mark(marks / ("ready-" + std::to_string(node)))) return;
    }
    run_step(leading_step());
    write_file_atomically(marks / "ended", "");
  }

  void run_steps() {
    const auto runs = [&](const Step& step) { return run_step(step); };
    if (!std::ranges::all_of(job_.before, runs)) {
      if (supervisor_.stop_reason() != StopReason::kCancelled) throw RunError(setup_failure());
      return;
    }
    if (leading_step().scope == Scope::kOnce && job_.nodes > 1) {
      run_from_first_node();
    } else {
      run_step(leading_step());
    }
    supervisor_.end_looks();
    for (const Step& step : job_.after) {
      if (supervisor_.carry_on_after_failure()) run_step(step);
    }
  }

  std::string setup_failure() const {
    for (auto process = supervisor_.ended().rbegin(); process != supervisor_.ended().rend(); ++process) {
      if (process->status.ok() || process->stopped_by_agent) continue;
      return "the step " + process->step + " " + process->status.describe() + "; see " + process->output +
             ".err";
    }
    return "the steps before the main one did not end in time";
  }

  const Job& job_;
  const Placement& placement_;
  Supervisor supervisor_;
  NodeRecord record_;
  Environment node_variables_;
  Environment leading_variables_;
  ReservedPort reserved_port_;
  int local_ranks_ = 1;
  bool main_started_ = false;
};

}  // namespace

NodeRecord run_job(const Job& job, const Placement& placement, int control) {
  if (!job.container) return NodeRun(job, placement, control).run();
  if (!placement.in_container) return run_in_container(job, placement, control);
  Job inside = job;
  inside.directory = directory_inside(job);
  return NodeRun(inside, placement, control).run();
}

Job take_stored_job(const fs::path& folder) {
  const fs::path path = folder / kJobFile;
  const Value document = parse_json(read_file(path), path);
  Job job = read_job(Field(document, path));
  for (const auto& [name, value] : current_environment()) {
    if (!name.starts_with(kSecretPrefix)) continue;
    job.secrets[name.substr(kSecretPrefix.size())] = value;
    unsetenv(name.c_str());
  }
  return job;
}

}  // namespace paceline::agent
