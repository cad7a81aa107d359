#include "race/settings/aim.h"

#include <algorithm>

namespace paceline::race {
namespace {

bool is_called(const std::string& host, const std::string& name) {
  return host == name || host.substr(0, host.find('.')) == name;
}

std::string read_host(const Field& field) {
  std::string name = field.text();
  if (name.empty()) field.fail("expected a host's name");
  return name;
}

}  // namespace

std::vector<int> Aim::ranks_among(const std::vector<std::string>& hosts) const {
  const auto is_peer = [&](const std::string& each) { return is_called(each, peer); };
  if (!peer.empty() && std::ranges::none_of(hosts, is_peer)) return {};
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    if (host.empty() || is_called(hosts[rank], host)) ranks.push_back(rank);
  }
  return ranks;
}

Aim read_aim(const Field& fault) {
  Aim aim;
  if (const auto host = fault.find("host")) aim.host = read_host(*host);
  if (const auto peer = fault.find("peer")) {
    aim.peer = read_host(*peer);
    if (aim.host.empty() || aim.host == aim.peer) peer->fail("a pair is a host and another host as its peer");
  }
  return aim;
}

double read_probability(const Field& fault) {
  const auto probability = fault.find("probability");
  if (!probability) return 1;
  if (probability->number() < 0 || probability->number() > 1)
    probability->fail("expected a number from 0 to 1");
  return probability->number();
}

}  // namespace paceline::race
