#include "launch/backends/ssh_hosts.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/architecture.h"
#include "launch/backends/client.h"
#include "launch/backends/ssh.h"

namespace paceline::launch {
namespace {

/// A Probe is one host, and what keeps jobs off it.
struct Probe {
  const Host* host = nullptr;
  FleetHost found;
  /// The login was cut off, which a jump host does to some of those that come at the same time.
  bool was_dropped = false;
};

/// Prints a line for each process that is using a GPU. AMD's driver also lists monitors, which hold no
/// memory.
constexpr const char* kListGpuUsers =
    "{ nvidia-smi --query-compute-apps=pid --format=csv,noheader | grep '^[0-9][0-9]*$';"
    " grep -l '[1-9]' /sys/class/kfd/kfd/proc/*/vram_* | cut -d/ -f7; } 2>/dev/null | sed "
    "'s/^/paceline-gpu-user: /'";

void log_in_once(const SshTarget& target, Probe& probe) {
  constexpr double kLoginSeconds = 20;
  const std::string label = "paceline-machine:";
  // The first echo ends whatever a login script has printed.
  const std::string script = "echo; echo " + label + " $(uname -m 2>/dev/null); " + kListGpuUsers;
  const Captured answer =
      run_captured({.arguments = ssh_command(target, *probe.host, {"sh", "-c", script})}, kLoginSeconds);
  const std::string_view machine = labelled_value(answer.out, label);
  std::string& why = probe.found.why_unavailable;
  if (!contains_any(answer.out, {label})) {
    why = "cannot be reached: " +
          (answer.timed_out ? "no answer within " + format_duration(kLoginSeconds) : last_words(answer));
    probe.was_dropped = contains_any(answer.err, {"Connection closed", "Connection reset"});
  } else if (const auto user = labelled_value(answer.out, "paceline-gpu-user:"); !user.empty()) {
    why = "busy: process " + printable(user) + " is using a GPU";
  } else {
    why = machine.empty() || machine == kOwnArchitecture.machine
              ? ""
              : foreign_architecture("it", printable(machine));
  }
}

void log_in_to_all(const SshTarget& target, const std::vector<Probe*>& probes, std::size_t at_once) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < probes.size(); index = next++)
      log_in_once(target, *probes[index]);
  };
  std::vector<std::future<void>> workers(std::min(at_once, probes.size()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
}

}  // namespace

std::vector<std::string> fleet_names(const SshTarget& target) {
  const auto with_port = [](const Host& host) {
    const std::string name = contains_any(host.name, {":"}) ? "[" + host.name + "]" : host.name;
    return host.port ? name + ":" + std::to_string(*host.port) : host.name;
  };
  std::map<std::string, std::set<std::optional<int>>> ports;
  std::map<std::string, std::set<std::string>> users;
  for (const Host& host : target.hosts) {
    ports[host.name].insert(host.port);
    users[with_port(host)].insert(host.user);
  }
  return mapped(target.hosts, [&](const Host& host) {
    const bool needs_user = users[with_port(host)].size() > 1 && !host.user.empty();
    return (needs_user ? host.user + "@" : "") + (ports[host.name].size() > 1 ? with_port(host) : host.name);
  });
}

std::vector<FleetHost> probe_hosts(const SshTarget& target) {
  constexpr std::size_t kProbesAtOnce = 64;
  constexpr std::size_t kDescriptorsOfProbe = 5;
  require_programs({"ssh"}, "ssh");
  allow_descriptors(kProbesAtOnce * kDescriptorsOfProbe);
  const std::vector<std::string> names = fleet_names(target);
  std::vector<Probe> probes;
  std::set<std::string> seen;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (seen.insert(names[index]).second) probes.push_back({&target.hosts[index], {names[index]}});
  }
  const std::vector<Probe*> all = mapped(probes, [](Probe& probe) { return &probe; });
  log_in_to_all(target, all, kProbesAtOnce);
  log_in_to_all(target, those(all, [](const Probe* probe) { return probe->was_dropped; }), kCalmLogins);
  return mapped(probes, &Probe::found);
}

}  // namespace paceline::launch
