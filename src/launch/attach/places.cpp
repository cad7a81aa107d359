#include "launch/attach/places.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agent/containers/payload.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "launch/backends/client.h"
#include "launch/backends/delivery.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/ssh.h"

namespace paceline::launch::attach {
namespace {

using Texts = std::vector<std::string>;

/// Takes the agent into the first of these folders, or else of the usual ones, in which a program can run.
/// It always ends well, since Slurm remembers a step's failure with its job.
Texts agent_starter(const Texts& folders, const Texts& last_resorts = {}) {
  const std::string script =
      "d=; leave() { [ -z \"$d\" ] || rm -rf \"$d\"; }; trap \"leave; exit 0\" EXIT; trap exit HUP INT PIPE "
      "TERM; "
      "for f; do d=$(mktemp -d \"${f:-${TMPDIR:-/tmp}}/paceline-XXXXXX\" 2>/dev/null) && echo : >\"$d/t\" && "
      "chmod 700 \"$d/t\" && \"$d/t\" 2>/dev/null && break; leave; d=; done; "
      "[ -n \"$d\" ] || { echo \"no folder there can be written to and lets a program run\" >&2; exit; }; " +
      payload_receiver() + " && \"$d/" + agent::kAgentProgram + "\" look";
  Texts words = {"/bin/sh", "-c", script, "sh"};
  extend(words, those(folders, [](const std::string& folder) { return !folder.empty(); }));
  extend(words, {"", "/tmp", "/var/tmp", "/dev/shm"});
  extend(words, last_resorts);
  return words;
}

/// An Allocation is one line of `squeue`: a job, an array's task or a heterogeneous job's component.
struct Allocation {
  std::string id;
  std::string spelling;
  std::string state;
  std::string user_id;
  std::string user;
  std::string nodes;
};

std::vector<Allocation> running_allocations(const std::string& id) {
  const Captured answer = ask(
      {.arguments = {"squeue", "--noheader", "--states=all", "--jobs=" + id, "--format=%A|%i|%T|%U|%u|%N"}});
  if (!answer.status.ok() && !contains_any(answer.err, {"Invalid job id"}))
    throw RunError("Slurm's controller cannot be asked: " + last_words(answer));
  std::vector<Allocation> all;
  for (const std::string_view line : split(answer.out, '\n')) {
    const Texts fields = mapped(split(line, '|'), [](std::string_view field) { return printable(field); });
    if (fields.size() == 6) all.push_back({fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]});
  }
  if (all.empty()) throw InputError("Slurm knows no job " + id + "; it may have ended");
  // A heterogeneous job's components share their ranks, and squeue lists all of them only for the first.
  const std::string leader = all.front().spelling.substr(0, all.front().spelling.find('+'));
  if (leader != all.front().spelling && leader != id) return running_allocations(leader);
  auto running = those(all, [](const Allocation& each) { return each.state == "RUNNING"; });
  if (running.empty())
    throw InputError(fmt::format("Slurm job {} is not running: it is {}", id, all.front().state));
  if (running.size() > 1 && contains_any(running.front().spelling, {"_"})) {
    throw InputError(fmt::format("Slurm job {} is an array; give one of its running tasks: {}", id,
                                 some_names(mapped(running, &Allocation::spelling))));
  }
  if (parse_integer(running.front().user_id) != getuid()) {
    throw InputError(
        fmt::format("Slurm job {} belongs to {}, and Slurm lets only that user into it; run Paceline as {}",
                    id, running.front().user, running.front().user));
  }
  return running;
}

/// srun would take the variables of an allocation in which Paceline runs for options.
Texts srun_of_no_allocation() {
  Texts words = {"env"};
  for (const std::string& name : names_in(current_environment())) {
    if ((name.starts_with("SLURM_") || name.starts_with("SRUN_")) &&
        !is_among(name, "SLURM_CONF SLURM_CONF_SERVER SLURM_JWT SLURM_CLUSTERS"))
      extend(words, {"-u", name});
  }
  words.emplace_back("srun");
  return words;
}

/// The containers that may hold ranks: those with GPUs, or all where none has any.
Value::List containers_to_search(const KubernetesTarget& target, const Value& pod) {
  const Value::List& all = pod["spec"]["containers"].items();
  Value::List chosen = those(all, [&](const Value& container) {
    return std::ranges::any_of(container["resources"]["limits"].entries(), [&](const Value::Entry& limit) {
      return (limit.key == target.gpu_resource || limit.key.ends_with("/gpu")) && limit.value.text() != "0";
    });
  });
  return chosen.empty() ? all : chosen;
}

/// Under a read-only root, these may be the only folders that can be written to.
Texts scratch_volumes(const Value& pod, const Value& container) {
  Texts folders;
  for (const Value& mount : container["volumeMounts"].items()) {
    for (const Value& volume : pod["spec"]["volumes"].items()) {
      if (volume["name"] == mount["name"] && volume.find("emptyDir") != nullptr)
        folders.push_back(mount["mountPath"].text());
    }
  }
  // Container runtimes give each container a /dev of its own, in memory.
  folders.emplace_back("/dev");
  return folders;
}

}  // namespace

Site site_of_processes(const std::vector<int>& pids) {
  for (const int pid : pids) {
    const auto usage = usage_of(pid);
    if (!usage || usage->is_zombie) throw InputError(fmt::format("no process {} runs on this machine", pid));
  }
  return {.where = "at or below " +
                   some_names(mapped(pids, [](int pid) { return "process " + std::to_string(pid); })),
          .places = {{"host", host_name(), {installed_file(agent::kAgentProgram), "look"}, false}},
          .search = Value::map({{"pids", pids}}),
          .how_to_choose = "Give the pid of one of them."};
}

Site site_of_slurm_job(const SlurmTarget& target, const std::string& id) {
  const std::string job = id.substr(0, id.find('.'));
  const std::string step = job == id ? "" : id.substr(job.size() + 1);
  const auto numbers = split(job, job.find('_') == std::string::npos ? '+' : '_');
  const auto is_number = [](std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
  };
  if (numbers.size() > 2 || !std::ranges::all_of(numbers, is_number) || (job != id && !is_number(step)))
    throw InputError("--job: \"" + printable(id) +
                     "\" is no job id, which looks like 12, 12_3, 12+1 or 12.0");
  require_programs({"squeue", "srun"}, "slurm");

  const std::vector<Allocation> allocations = running_allocations(job);
  Site site{
      .where = "in Slurm job " + id,
      .search = Value::map({{"slurm_jobs", mapped(allocations, &Allocation::id)}, {"slurm_step", step}}),
      .is_whole = true,
      .how_to_choose = fmt::format("Give one step as --job {}.STEP, or a pid on its node.", job)};
  for (const Allocation& allocation : allocations) {
    for (const std::string& node : expand_hosts(allocation.nodes)) {
      if (std::ranges::count(site.places, node, &Place::name) > 0) continue;
      // A step for each node, since one for all would wait for the very node that hangs.
      Texts words = srun_of_no_allocation();
      extend(words, {"--jobid=" + allocations.front().id, "--nodelist=" + node, "--job-name=paceline-attach",
                     "--nodes=1", "--ntasks=1", "--overlap", "--gres=none", "--mem=0", "--cpu-bind=none",
                     "--mpi=none", "--export=NONE", "--chdir=/", "--quiet"});
      if (const auto parts = split(allocation.spelling, '+'); parts.size() == 2)
        words.push_back("--het-group=" + std::string(parts[1]));
      extend(words, target.srun_args);
      extend(words, agent_starter({}));
      site.places.push_back({"node", node, words});
    }
  }
  return site;
}

Site site_of_pods(const KubernetesTarget& target, const std::string& selector) {
  if (trim(selector).empty()) throw InputError("--pods needs a selector, such as job-name=train");
  require_programs({"kubectl"}, "kubernetes");
  const Captured answer =
      ask({kubernetes::kubectl(target, {"get", "pods", "--selector=" + selector, "--output=json"})});
  if (contains_any(answer.err, {"(BadRequest)", "unable to parse"}))
    throw InputError("--pods: " + last_words(answer));
  if (!answer.status.ok()) throw RunError("Kubernetes cannot be asked: " + last_words(answer));
  Site site{.where = "in the pods " + printable(selector), .how_to_choose = "Give a narrower selector."};
  const Value listing = parse_json(answer.out, "kubectl's output");
  for (const Value& pod : listing["items"].items()) {
    const std::string name = pod["metadata"]["name"].text();
    const std::string phase = pod["status"]["phase"].text();
    if (phase == "Succeeded") continue;
    if (phase != "Running") {
      site.places.push_back({.kind = "pod",
                             .name = name,
                             .error = fmt::format("pod {} is not running: it is {}", name, phase)});
      continue;
    }
    for (const Value& container : containers_to_search(target, pod)) {
      Texts words = kubernetes::kubectl(
          target, {"exec", "--stdin", name, "--container=" + container["name"].text(), "--"});
      extend(words, agent_starter({}, scratch_volumes(pod, container)));
      site.places.push_back({"pod", name, words});
    }
  }
  if (std::ranges::all_of(site.places, [](const Place& place) { return place.command.empty(); })) {
    throw InputError("no running pod matches " + printable(selector) +
                     (target.name_space.empty() ? "; --namespace chooses another namespace"
                                                : " in the namespace " + printable(target.name_space)));
  }
  return site;
}

Site site_of_hosts(const SshTarget& target) {
  require_programs({"ssh"}, "ssh");
  const auto place_of = [&](const Host& host) {
    return Place{"host", host.name, ssh_command(target, host, agent_starter({target.scratch}))};
  };
  return {.where = "on " + some_names(mapped(target.hosts, &Host::name)),
          .places = mapped(target.hosts, place_of),
          .is_shared = true,
          .how_to_choose = "List only one job's hosts, or give a pid on one of them."};
}

}  // namespace paceline::launch::attach
