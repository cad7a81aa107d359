#include "launch/backends/outer/outer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "agent/containers/payload.h"
#include "agent/streams/channel.h"
#include "base/errors.h"
#include "base/text.h"
#include "launch/backends/outer/meeting.h"
#include "launch/backends/streams.h"
#include "rendezvous/placement.h"
#include "rendezvous/store.h"

namespace paceline::launch {
namespace {

rendezvous::Placement own_placement() {
  rendezvous::Placement placement = rendezvous::find_placement(current_environment());
  if (placement.store_host.empty())
    throw InputError("the ranks need MASTER_ADDR and MASTER_PORT to find each other");
  return placement;
}

SpawnRequest agent_request(const rendezvous::Placement& placement) {
  SpawnRequest request{.arguments = {agent::local_helper(agent::kAgentProgram), "serve"},
                       .environment = {{"LOCAL_RANK", std::to_string(placement.local_rank)}},
                       .own_session = true};
  if (placement.local_ranks) request.environment["LOCAL_WORLD_SIZE"] = std::to_string(*placement.local_ranks);
  return request;
}

/// Followers holds rank 0's channels to the other ranks, and the thread that seals them.
class Followers {
 public:
  explicit Followers(const rendezvous::Placement& placement) {
    const LaunchKey key = find_launch_key();
    std::unique_ptr<rendezvous::StoreServer> server;
    if (!placement.agent_store)
      server = std::make_unique<rendezvous::StoreServer>(listen_at_meeting(placement, placement.store_port));
    std::vector<SealedLink> links;
    for (auto& [rank, link] : admit_ranks(placement, key)) {
      auto [ours, relays] = agent::make_socket_pair();
      rendezvous::tune_socket(ours.get(), kLongestStallSeconds);
      channels_[rank] = {"rank " + std::to_string(rank), std::move(ours)};
      link.local = std::move(relays);
      links.push_back(std::move(link));
    }
    relay_ = std::jthread([links = std::move(links)](const std::stop_token& stop) mutable {
      relay_sealed(std::move(links), stop);
    });
    if (!server) return;
    server->stop_listening();
    // The store waits a while for its clients to leave, and a stranger among them must not delay the run.
    store_closer_ = std::jthread([server = std::move(server)]() mutable { server.reset(); });
  }

  Channel take(int rank) {
    auto channel = channels_.extract(rank);
    if (!channel)
      throw RunError(fmt::format("rank {} is gone, and only its launcher can start it again", rank));
    return std::move(channel.mapped());
  }

 private:
  static constexpr double kLongestStallSeconds = 300;

  std::jthread store_closer_;
  std::map<int, Channel> channels_;
  std::jthread relay_;
};

/// The relay is a process that lasts as long as the agent, which still has files to send when the launcher
/// has signalled every rank.
pid_t start_relay(SealedLink link) {
  const pid_t child = fork();
  if (child < 0) throw RunError(with_errno("cannot start a process"));
  if (child > 0) return child;
  setsid();
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) signal(number, SIG_IGN);
  _exit(exit_status_of([&] {
    std::vector<SealedLink> links;
    links.push_back(std::move(link));
    relay_sealed(std::move(links));
    return kExitGood;
  }));
}

}  // namespace

std::optional<OuterLaunch> find_outer_launch(bool trust_variables) {
  const auto number = [](const char* name) {
    return parse_integer(environment_variable(name).value_or("")).value_or(0);
  };
  withhold_launch_key();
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
  const auto connect = [followers = std::make_shared<Followers>(placement), placement](int rank) {
    return rank == 0 ? open_channel("rank 0", agent_request(placement)) : followers->take(rank);
  };
  const auto place = [host = placement.store_host](const std::vector<int>&) {
    return agent::Placement{.master_address = host, .inherits_ranks = true};
  };
  return make_stream_backend({connect, place, placement.ranks});
}

int follow_rank_zero() {
  const rendezvous::Placement placement = own_placement();
  SealedLink link = call_rank_zero(placement, find_launch_key());
  auto [agents, relays] = agent::make_socket_pair();
  link.local = std::move(relays);
  SpawnRequest request = agent_request(placement);
  request.input = request.output = agents.get();
  const pid_t agent = spawn(request);
  agents.close();
  const pid_t relay = start_relay(std::move(link));
  const ExitStatus status = wait_for(agent);
  wait_for(relay);
  return status.ok() ? kExitGood : kExitCouldNotRun;
}

}  // namespace paceline::launch
