#include <algorithm>

#include "agent/containers/payload.h"
#include "base/text.h"
#include "launch/backends/backends.h"
#include "launch/backends/client.h"
#include "launch/backends/streams.h"
#include "rendezvous/sockets.h"

namespace paceline::launch {
namespace {

std::vector<std::string> ssh_command(const SshTarget& target, const Host& host,
                                     const std::string& agent_bytes) {
  std::vector<std::string> words = {"ssh"};
  if (!host.user.empty()) words.insert(words.end(), {"-l", host.user});
  if (host.port) words.insert(words.end(), {"-p", std::to_string(*host.port)});
  if (!host.identity_file.empty()) words.insert(words.end(), {"-i", host.identity_file});
  // ssh keeps the first value that it gets for an option, so the user's come before ours.
  words.insert(words.end(), target.args.begin(), target.args.end());
  for (const char* option : {"BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=15"})
    words.insert(words.end(), {"-o", option});

  // Trials' folders lie in $d too, so they go with it.
  const std::string script =
      "d=$(mktemp -d \"${1:-${TMPDIR:-/tmp}}/paceline-XXXXXX\") || exit; "
      "leave() { rm -rf \"$d\"; }; trap leave EXIT; trap exit HUP INT PIPE TERM; " +
      payload_receiver(agent_bytes) + " && \"$d/" + agent::kAgentProgram + "\" serve \"$d\"";
  words.insert(words.end(),
               {"-T", "--", host.name, shell_command({"sh", "-c", script, "sh", target.scratch})});
  return words;
}

/// A name may be an alias that only the user's ssh knows, so this prefers the address at which ssh arrived.
std::string address_of(const Host& host, std::string_view ssh_connection) {
  const auto words = split(trim(ssh_connection), ' ');
  return !host.address.empty() ? host.address : words.size() == 4 ? std::string(words[2]) : host.name;
}

}  // namespace

std::unique_ptr<Backend> backend_for(const SshTarget& target, const Experiment& /*experiment*/) {
  require_programs({"ssh"}, "ssh");
  const auto found = std::make_shared<std::vector<std::string>>(target.hosts.size());
  const auto connect = [target, found](int node) {
    const Host& host = target.hosts.at(node);
    Channel channel =
        open_channel("host " + host.name, {.arguments = ssh_command(target, host, payload_agent_bytes())});
    (*found)[node] = address_of(host, send_payload(channel));
    return channel;
  };
  const auto placement = [found](int nodes) {
    std::vector<std::string> hosts(found->begin(), found->begin() + nodes);
    // Among other machines, "localhost" is this one.
    if (!std::ranges::all_of(hosts, rendezvous::is_loopback))
      std::ranges::replace_if(hosts, rendezvous::is_loopback, host_name());
    return agent::Placement{.master_address = nodes == 1 ? "127.0.0.1" : hosts.front(), .hosts = hosts};
  };
  return make_stream_backend({connect, placement});
}

std::string submission_text(const SshTarget& target, const Submission& submission) {
  std::string text;
  for (int node = 0; node < submission.job.nodes; ++node)
    text += shell_command(ssh_command(target, target.hosts.at(node), "SIZE")) + "\n";
  return text;
}

}  // namespace paceline::launch
