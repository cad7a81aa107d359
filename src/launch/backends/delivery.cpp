#include "launch/backends/delivery.h"

#include <sys/socket.h>

#include "agent/containers/payload.h"
#include "agent/streams/packing.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/architecture.h"

namespace paceline::launch {
namespace {

/// The receiver's first line is this word, its machine, whether it has gzip, and $SSH_CONNECTION, with commas
/// between them.
constexpr std::string_view kGreeting = "paceline-wants-kit";

/// A Parcel is the payload in the forms in which it is sent. Only the agent can unpack the other files, so it
/// goes ahead of them.
struct Parcel {
  std::string agent;
  std::string gzipped_agent;
  std::string others;
};

Parcel parcel_of(const fs::path& agent_file, std::string others) {
  const std::string program = read_file(agent_file);
  return {program, agent::gzipped(program), std::move(others)};
}

const Parcel& parcel(Cargo cargo) {
  if (cargo == Cargo::kAgentAlone) {
    static const Parcel alone =
        parcel_of(installed_file(agent::kAgentProgram), std::string(agent::kEndOfPack));
    return alone;
  }
  static const Parcel whole = parcel_of(agent::payload_folder() / agent::kAgentProgram,
                                        agent::pack(agent::payload_folder(), agent::kAgentProgram));
  return whole;
}

std::string expect_line(const Channel& channel) {
  auto line = agent::read_line(channel.socket.get());
  if (!line) throw RunError("the stream ended");
  return std::move(*line);
}

}  // namespace

std::string payload_receiver() {
  const std::string agent = std::string("\"$d/") + agent::kAgentProgram + "\"";
  return "z=$(command -v gzip); echo \"" + std::string(kGreeting) +
         ",$(uname -m 2>/dev/null),${z:+gzip},$SSH_CONNECTION\" && read -r n && "
         "if [ -n \"$z\" ]; then head -c $n | gzip -d; else head -c $n; fi >" +
         agent + " && chmod 755 " + agent + " && " + agent + " unpack \"$d\"";
}

Delivery::Delivery(Channel channel, Cargo cargo) : channel_(std::move(channel)), cargo_(cargo) {
  // A payload that cannot be made is no fault of the node's, so that error is thrown from here.
  parcel(cargo_);
  sending_ = std::async(std::launch::async, &Delivery::send, this);
}

Delivery::~Delivery() {
  shutdown(channel_.socket.get(), SHUT_RDWR);
  if (sending_.valid()) sending_.wait();
  // A host's shell needs a moment to remove its folder.
  hang_up(channel_, 2);
}

void Delivery::send() {
  // A login script may print anything first.
  std::string greeting;
  while (greeting.find(kGreeting) == std::string::npos) greeting = expect_line(channel_);
  auto facts = split(std::string_view(greeting).substr(greeting.find(kGreeting)), ',');
  facts.resize(4);
  was_greeted_ = true;
  if (!facts[1].empty() && facts[1] != kOwnArchitecture.machine)
    throw ForeignMachine(foreign_architecture(channel_.name, printable(facts[1])));
  ssh_connection_ = facts[3];
  const std::string& agent = facts[2].empty() ? parcel(cargo_).agent : parcel(cargo_).gzipped_agent;
  write_all(channel_.socket.get(), std::to_string(agent.size()) + "\n", channel_.name);
  write_all(channel_.socket.get(), agent, channel_.name);
  // `head` may read ahead, so nothing follows until the agent has spoken.
  expect_line(channel_);
  write_all(channel_.socket.get(), parcel(cargo_).others, channel_.name);
  expect_line(channel_);
}

bool Delivery::has_ended() const {
  return sending_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

Channel Delivery::finish() {
  try {
    sending_.get();
    return std::exchange(channel_, {});
  } catch (const ForeignMachine&) {
    throw;
  } catch (const RunError&) {
    const char* problem = was_greeted_ ? "cannot start Paceline's agent on " : "cannot reach ";
    throw RunError(problem + channel_.name + hang_up(channel_, 2));
  }
}

}  // namespace paceline::launch
