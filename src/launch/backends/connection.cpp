#include "launch/backends/connection.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agent/channel.h"
#include "agent/containers/kit.h"
#include "base/errors.h"
#include "base/units.h"
#include "launch/backend.h"
#include "launch/backends/client.h"

namespace paceline::launch {
namespace {

constexpr std::string_view kGreeting = "paceline-wants-kit";
/// For the rest of a message once it has begun, and for a login.
constexpr timeval kLongestStall = {.tv_sec = 180};

std::string expect_line(const Channel& channel) {
  auto line = read_line(channel.socket.get());
  if (!line) throw RunError("the stream ended");
  return std::move(*line);
}

}  // namespace

Channel open_channel(std::string name, SpawnRequest command) {
  auto [ours, theirs] = make_socket_pair();
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(ours.get(), SOL_SOCKET, option, &kLongestStall, sizeof kLongestStall);
  Descriptor errors(memfd_create("errors", MFD_CLOEXEC));
  command.input = command.output = theirs.get();
  command.errors = errors.get();
  command.own_session = true;
  return {std::move(name), std::move(ours), spawn(command), std::move(errors)};
}

std::string hang_up(Channel& channel, double patience) {
  constexpr std::size_t kTail = 4096;
  channel.socket.close();
  const double deadline = monotonic_seconds() + patience;
  while (channel.carrier != 0 && waitpid(channel.carrier, nullptr, WNOHANG) == 0) {
    if (monotonic_seconds() >= deadline) kill(-channel.carrier, SIGKILL);
    usleep(2000);
  }
  channel.carrier = 0;
  if (!channel.errors.is_open()) return "";
  const std::string said =
      last_words(read_file_end("/proc/self/fd/" + std::to_string(channel.errors.get()), kTail));
  channel.errors.close();
  return said.empty() ? "" : ": " + said;
}

std::string kit_receiver(const std::string& agent_bytes) {
  const std::string agent = std::string("\"$d/") + kAgentProgram + "\"";
  return "echo " + std::string(kGreeting) + " $SSH_CONNECTION && head -c " + agent_bytes + " >" + agent +
         " && chmod 755 " + agent + " && " + agent + " unpack \"$d\"";
}

std::string kit_agent_bytes() { return std::to_string(fs::file_size(kit_folder() / kAgentProgram)); }

std::string send_kit(Channel& channel) {
  const fs::path kit = kit_folder();
  std::string problem = "cannot reach ";
  try {
    // A login script may print anything first.
    std::string greeting;
    while (greeting.find(kGreeting) == std::string::npos) greeting = expect_line(channel);
    problem = "cannot start Paceline's agent on ";
    write_all(channel.socket.get(), read_file(kit / kAgentProgram), channel.name);
    // `head` may read ahead, so nothing follows until the agent has spoken.
    expect_line(channel);
    send_folder(kit, channel.socket.get(), Value::map(), kAgentProgram);
    expect_line(channel);
    return greeting.substr(greeting.find(kGreeting) + kGreeting.size());
  } catch (const RunError&) {
    throw RunError(problem + channel.name + hang_up(channel, 2));
  }
}

}  // namespace paceline::launch
