#include "launch/fleet_hosts.h"

#include "base/process.h"
#include "base/text.h"

namespace paceline::launch {

std::vector<FleetHost> list_hosts(const Target& /*target*/) { return {{.name = host_name()}}; }

Exclusion exclusion_of(const Target& /*target*/, const std::vector<std::string>& hosts) {
  return {.list = join(hosts, ",")};
}

}  // namespace paceline::launch
