#include "launch/backends/outer.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <cmath>
#include <map>
#include <random>

#include "agent/channel.h"
#include "agent/containers/payload.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/backends/streams.h"
#include "rendezvous/placement.h"
#include "rendezvous/store.h"

namespace paceline::launch {
namespace {

constexpr double kJoinSeconds = 300;
constexpr double kGreetingSeconds = 10;

rendezvous::Placement own_placement() {
  rendezvous::Placement placement = rendezvous::find_placement(current_environment());
  if (placement.store_host.empty())
    throw InputError("the ranks need MASTER_ADDR and MASTER_PORT to find each other");
  return placement;
}

std::optional<std::string> listening_address(const rendezvous::Placement& placement) {
  return rendezvous::is_loopback(placement.store_host) ? std::optional(placement.store_host) : std::nullopt;
}

/// The store's key under which rank 0 publishes "PORT TOKEN". Each rank then connects and says "RANK TOKEN".
std::string invitation_key(const rendezvous::Placement& placement) {
  return placement.key_prefix + "/engine";
}

SpawnRequest agent_request(const rendezvous::Placement& placement) {
  SpawnRequest request{.arguments = {agent::local_helper(agent::kAgentProgram), "serve"},
                       .environment = {{"LOCAL_RANK", std::to_string(placement.local_rank)}},
                       .own_session = true};
  if (placement.local_ranks) request.environment["LOCAL_WORLD_SIZE"] = std::to_string(*placement.local_ranks);
  return request;
}

std::map<int, Channel> await_followers(const Descriptor& listener, const std::string& token, int ranks) {
  std::map<int, Channel> channels;
  const double deadline = monotonic_seconds() + kJoinSeconds;
  while (std::ssize(channels) < ranks - 1) {
    pollfd waiting{listener.get(), POLLIN, 0};
    if (monotonic_seconds() > deadline) {
      throw RunError(fmt::format("only {} of {} ranks joined within {}", channels.size() + 1, ranks,
                                 format_duration(kJoinSeconds)));
    }
    if (poll(&waiting, 1, 1000) <= 0) continue;
    Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.is_open()) continue;
    rendezvous::tune_socket(socket.get(), kGreetingSeconds);
    const std::string greeting = agent::read_line(socket.get()).value_or("");
    const auto words = split(greeting, ' ');
    const int rank = static_cast<int>(parse_integer(words.front()).value_or(0));
    if (words.back() != token || rank < 1 || rank >= ranks) continue;
    rendezvous::tune_socket(socket.get(), kJoinSeconds);
    channels[rank] = {"rank " + std::to_string(rank), std::move(socket)};
  }
  return channels;
}

}  // namespace

std::optional<OuterLaunch> find_outer_launch(bool trust_variables) {
  const auto number = [](const char* name) {
    return parse_integer(environment_variable(name).value_or("")).value_or(0);
  };
  // Inside a trial these variables describe that trial.
  if (environment_variable(kJobIdVariable)) return std::nullopt;
  const bool by_torchrun =
      number("WORLD_SIZE") > 1 && (trust_variables || environment_variable("TORCHELASTIC_RUN_ID"));
  const bool by_srun = !environment_variable("TORCHELASTIC_RUN_ID") && number("SLURM_STEP_NUM_TASKS") > 1;
  if (!by_torchrun && !by_srun) return std::nullopt;
  const rendezvous::Placement placement = own_placement();
  const int local = placement.local_ranks.value_or(1);
  return OuterLaunch{placement.rank, placement.ranks,
                     placement.ranks % local == 0 ? placement.ranks / local : 1};
}

void adopt_shape(const OuterLaunch& launch, Experiment& experiment) {
  for (Case& each : experiment.cases) {
    each.job.nodes = launch.nodes;
    each.job.ranks = {Ranks::Rule::kTotal, launch.ranks};
  }
}

std::unique_ptr<Backend> lead_outer_ranks() {
  const rendezvous::Placement placement = own_placement();
  std::optional<rendezvous::StoreServer> server;
  if (!placement.agent_store)
    server.emplace(rendezvous::listen_on(listening_address(placement), placement.store_port));
  const Descriptor listener = rendezvous::listen_on(listening_address(placement), 0);
  std::random_device entropy;
  const std::string token = fmt::format("{:08x}{:08x}{:08x}", entropy(), entropy(), entropy());
  rendezvous::Store store({placement.store_host, placement.store_port}, kJoinSeconds);
  store.set(invitation_key(placement), fmt::format("{} {}", rendezvous::own_end(listener.get()).port, token));

  auto channels = std::make_shared<std::map<int, Channel>>(await_followers(listener, token, placement.ranks));
  const auto connect = [channels, placement](int rank) {
    if (rank == 0) return open_channel("rank 0", agent_request(placement));
    auto channel = channels->extract(rank);
    if (!channel)
      throw RunError(fmt::format("rank {} is gone, and only its launcher can start it again", rank));
    return std::move(channel.mapped());
  };
  const auto place = [host = placement.store_host](int) {
    return agent::Placement{.master_address = host, .inherits_ranks = true};
  };
  return make_stream_backend({connect, place, placement.ranks});
}

int follow_rank_zero() {
  const rendezvous::Placement placement = own_placement();
  const std::string invitation = rendezvous::Store({placement.store_host, placement.store_port}, kJoinSeconds)
                                     .get(invitation_key(placement));
  const auto words = split(invitation, ' ');
  std::string reason;
  const int port = static_cast<int>(parse_integer(words.front()).value_or(0));
  Descriptor socket = rendezvous::try_to_connect(placement.store_host, port, kJoinSeconds, reason);
  if (!socket.is_open())
    throw RunError(fmt::format("cannot reach rank 0 at {}:{}: {}", placement.store_host, port, reason));
  // No time limit: a trial may take hours.
  rendezvous::tune_socket(socket.get(), HUGE_VAL);
  write_all(socket.get(), fmt::format("{} {}\n", placement.rank, words.back()), "the connection to rank 0");
  SpawnRequest request = agent_request(placement);
  request.input = request.output = socket.get();
  const pid_t agent = spawn(request);
  socket.close();
  return wait_for(agent).ok() ? kExitGood : kExitCouldNotRun;
}

}  // namespace paceline::launch
