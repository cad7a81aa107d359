#include "launch/backends/ssh.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <set>

#include "agent/containers/payload.h"
#include "base/lists.h"
#include "base/text.h"
#include "launch/backends/backends.h"
#include "launch/backends/client.h"
#include "launch/backends/delivery.h"
#include "launch/backends/ssh_hosts.h"
#include "launch/backends/streams.h"
#include "rendezvous/sockets.h"

namespace paceline::launch {
namespace {

std::vector<std::string> serving_command(const SshTarget& target, const Host& host) {
  // Trials' folders lie in $d too, so they go with it.
  const std::string script =
      "d=$(mktemp -d \"${1:-${TMPDIR:-/tmp}}/paceline-XXXXXX\") || exit; "
      "leave() { rm -rf \"$d\"; }; trap leave EXIT; trap exit HUP INT PIPE TERM; " +
      payload_receiver() + " && \"$d/" + agent::kAgentProgram + "\" serve \"$d\"";
  return ssh_command(target, host, {"sh", "-c", script, "sh", target.scratch});
}

/// A name may be an alias that only the user's ssh knows, so this prefers the address at which ssh arrived.
std::string address_of(const Host& host, std::string_view ssh_connection) {
  const auto words = split(trim(ssh_connection), ' ');
  return !host.address.empty() ? host.address : words.size() == 4 ? std::string(words[2]) : host.name;
}

/// SshHosts logs in to the target's hosts, and brings the payload to all of them at once.
class SshHosts {
 public:
  explicit SshHosts(SshTarget target) : target_(std::move(target)), addresses_(target_.hosts.size()) {}

  void prepare(const std::vector<int>& nodes) {
    allow_descriptors(2 * target_.hosts.size());
    for (const int node : nodes) deliveries_.try_emplace(node, log_in(node));
    is_crowded_ = nodes.size() > 1;
  }

  Channel connect(int node) {
    try {
      return finish(node, deliveries_.extract(node).mapped());
    } catch (const ForeignMachine&) {
      throw;
    } catch (const RunError&) {
      if (!is_crowded_) throw;
    }
    // A jump host drops some of the logins that come at the same time.
    Delivery alone(log_in(node));
    return finish(node, alone);
  }

  /// Logs in to a few hosts at a time. A login that fails is tried once more, among fewer.
  Dialled dial(int node) {
    constexpr std::size_t kMostLogins = 32;
    const auto delivery = deliveries_.find(node);
    if (delivery == deliveries_.end()) {
      const std::size_t under_way =
          std::ranges::count_if(deliveries_, [](const auto& each) { return !each.second.has_ended(); });
      if (under_way < (failed_once_.contains(node) ? kCalmLogins : kMostLogins))
        deliveries_.try_emplace(node, log_in(node));
      return {};
    }
    if (!delivery->second.has_ended()) return {};
    const bool is_last_try = failed_once_.erase(node) > 0;
    try {
      return {.channel = finish(node, deliveries_.extract(delivery).mapped())};
    } catch (const RunError& error) {
      if (is_last_try) return {.failure = error.what()};
    }
    failed_once_.insert(node);
    return {};
  }

  agent::Placement placement(const std::vector<int>& nodes) const {
    std::vector<std::string> hosts = mapped(nodes, [&](int node) { return addresses_[node]; });
    // Among other machines, "localhost" is this one.
    if (!std::ranges::all_of(hosts, rendezvous::is_loopback))
      std::ranges::replace_if(hosts, rendezvous::is_loopback, host_name());
    return {.master_address = nodes.size() == 1 ? "127.0.0.1" : hosts.front(), .hosts = hosts};
  }

 private:
  Channel log_in(int node) const {
    const Host& host = target_.hosts.at(node);
    return open_channel("host " + host.name, {.arguments = serving_command(target_, host)});
  }

  Channel finish(int node, Delivery& delivery) {
    Channel channel = delivery.finish();
    addresses_[node] = address_of(target_.hosts[node], delivery.ssh_connection());
    return channel;
  }

  SshTarget target_;
  std::vector<std::string> addresses_;
  std::map<int, Delivery> deliveries_;
  bool is_crowded_ = false;
  std::set<int> failed_once_;
};

/// Each host's connection stays open for the whole run. Running short later would be taken for a host's
/// fault.
void reserve_descriptors(std::size_t hosts) {
  constexpr std::size_t kSpare = 64;
  allow_descriptors(2 * hosts);
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= 2 * hosts + kSpare) return;
  throw RunError("connections to " + std::to_string(hosts) + " hosts need " +
                 std::to_string(2 * hosts + kSpare) + " open files, and the limit (ulimit -Hn) is " +
                 std::to_string(limit.rlim_cur));
}

}  // namespace

std::vector<std::string> ssh_command(const SshTarget& target, const Host& host,
                                     const std::vector<std::string>& remote) {
  std::vector<std::string> words = {"ssh"};
  if (!host.user.empty()) words.insert(words.end(), {"-l", host.user});
  if (host.port) words.insert(words.end(), {"-p", std::to_string(*host.port)});
  if (!host.identity_file.empty()) words.insert(words.end(), {"-i", host.identity_file});
  // ssh keeps the first value that it gets for an option, so the user's come before ours.
  words.insert(words.end(), target.args.begin(), target.args.end());
  for (const char* option : {"BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=15"})
    words.insert(words.end(), {"-o", option});
  words.insert(words.end(), {"-T", "--", host.name, shell_command(remote)});
  return words;
}

std::unique_ptr<Backend> backend_for(const SshTarget& target, const Experiment& experiment) {
  require_programs({"ssh"}, "ssh");
  if (const Fleet* fleet = experiment.fleet()) reserve_descriptors(fleet->hosts.size());
  const auto hosts = std::make_shared<SshHosts>(target);
  return make_stream_backend(
      {.connect = [hosts](int node) { return hosts->connect(node); },
       .placement = [hosts](const std::vector<int>& nodes) { return hosts->placement(nodes); },
       .prepare = [hosts](const std::vector<int>& nodes) { hosts->prepare(nodes); },
       .names = fleet_names(target),
       .dial = [hosts](int node) { return hosts->dial(node); },
       .capacity = static_cast<std::size_t>(experiment.fleet() != nullptr ? trials_at_once(experiment) : 1)});
}

std::string submission_text(const SshTarget& target, const Submission& submission) {
  std::string text;
  const Job& job = submission.job;
  const std::vector<std::string> names = fleet_names(target);
  for (int node = 0; node < job.nodes; ++node) {
    const auto index = job.hosts.empty() ? node : std::ranges::find(names, job.hosts[node]) - names.begin();
    if (index < std::ssize(names)) text += shell_command(serving_command(target, target.hosts[index])) + "\n";
  }
  return text;
}

}  // namespace paceline::launch
