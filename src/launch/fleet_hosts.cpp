#include "launch/fleet_hosts.h"

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/overloaded.h"
#include "base/process.h"
#include "base/text.h"
#include "launch/backends/kubernetes/cluster_nodes.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/slurm/availability.h"
#include "launch/backends/ssh_hosts.h"

namespace paceline::launch {
namespace {

Exclusion exclusion_on(const LocalTarget& /*target*/, const std::vector<std::string>& hosts) {
  return {.list = join(hosts, ","), .advice = "Run jobs on another machine until this one is repaired."};
}

Exclusion exclusion_on(const SlurmTarget& /*target*/, const std::vector<std::string>& hosts) {
  const std::string list = compress_hosts(hosts);
  return {.list = list,
          .advice =
              "Give the list to sbatch's --exclude or the target's exclude, or have an administrator "
              "drain the nodes.",
          .commands = {shell_command(
              {"scontrol", "update", "nodename=" + list, "state=drain", "reason=named by paceline fleet"})}};
}

Exclusion exclusion_on(const KubernetesTarget& target, const std::vector<std::string>& hosts) {
  // Nodes belong to no namespace.
  std::vector<std::string> cordon = kubernetes::kubectl({.context = target.context}, {"cordon"});
  extend(cordon, hosts);
  return {.list = join(hosts, ","),
          .advice = "Cordon the nodes, so that they get no new pods.",
          .commands = {shell_command(cordon)}};
}

Exclusion exclusion_on(const SshTarget& /*target*/, const std::vector<std::string>& hosts) {
  return {.list = join(hosts, ","),
          .advice = "Take these hosts out of the host list, host file or inventory."};
}

}  // namespace

std::vector<FleetHost> list_hosts(const Target& target) {
  std::vector<FleetHost> hosts =
      std::visit(Overloaded{[](const LocalTarget&) { return std::vector<FleetHost>{{.name = host_name()}}; },
                            [](const SlurmTarget& slurm) { return slurm::list_nodes(slurm); },
                            [](const KubernetesTarget& cluster) { return kubernetes::list_nodes(cluster); },
                            [](const SshTarget& ssh) { return probe_hosts(ssh); }},
                 target.settings);
  if (hosts.size() > kMaxFleetHosts) {
    throw InputError("the target has " + std::to_string(hosts.size()) + " nodes, and a fleet may have " +
                     std::to_string(kMaxFleetHosts));
  }
  return hosts;
}

Exclusion exclusion_of(const Target& target, const std::vector<std::string>& hosts) {
  if (hosts.empty()) return {};
  return std::visit([&](const auto& settings) { return exclusion_on(settings, hosts); }, target.settings);
}

}  // namespace paceline::launch
