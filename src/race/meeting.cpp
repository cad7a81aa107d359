#include "race/meeting.h"

#include <random>

#include "base/json.h"
#include "job/workload_report.h"

namespace paceline::race {

std::string own_seed(const Environment& environment) {
  const auto given = environment.find(kTrialSeedVariable);
  const bool has_seed = given != environment.end() && !given->second.empty();
  return has_seed ? given->second : std::to_string(std::random_device()());
}

Meeting::Meeting(const Environment& environment, bool with_mpi, double patience)
    : placement(rendezvous::find_placement(environment)),
      store(open_store(with_mpi)),
      team(store, placement.key_prefix, placement.rank, placement.ranks, patience) {}

rendezvous::Endpoint Meeting::open_store(bool with_mpi) {
  rendezvous::Endpoint place{placement.store_host, placement.store_port};
  const bool by_mpi = place.address.empty();
  if (by_mpi || with_mpi) mpi.emplace(placement);
  if (by_mpi) place = {placement.on_one_node() ? "127.0.0.1" : host_name(), 0};
  if (placement.rank == 0 && !placement.agent_store) {
    const bool is_local = rendezvous::is_loopback(place.address) || placement.on_one_node();
    server.emplace(rendezvous::listen_on(is_local ? std::optional(place.address) : std::nullopt, place.port));
    place.port = server->port();
  }
  return by_mpi ? mpi->broadcast(place) : place;
}

Value::List Meeting::share(const Value& own) {
  Value all = Value::list();
  for (const std::string& text : team.gather(to_json(own))) all.push(parse_json(text, "a rank's message"));
  return parse_json(team.broadcast(to_json(all)), "rank 0's answer").items();
}

std::string Meeting::store_address() { return rendezvous::far_end(team.store().socket()).address; }

std::string Meeting::own_address(const Value& outside) {
  // The way to the store is a way to the other ranks. On the store's own machine it may be loopback, and
  // then the address that ranks elsewhere used is the one.
  const std::string address = rendezvous::own_end(team.store().socket()).address;
  return rendezvous::is_loopback(address) && !outside.is_null() ? outside.text() : address;
}

}  // namespace paceline::race
