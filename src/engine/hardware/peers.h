#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/hardware/health.h"
#include "job/hardware_note.h"

// This header finds where a host differs from its peers.
namespace paceline::engine {

/// The `peer_facts` of data/hardware.yaml, by name. After the value, and each after a semicolon, come the
/// devices that lower it: "3000;mlx5_3 port 1 is DOWN". What was not read is absent.
using PeerFacts = std::map<std::string, std::string>;

/// `environment` is the snapshot in the node's record.
PeerFacts peer_facts_of(const Value& environment, const inspect::Health& health);

/// Notes each value that is rarer than another, or as rare, since nothing then says which is right.
std::vector<HardwareNote> differences_from_peers(const std::map<std::string, PeerFacts>& hosts);

/// Adds a difference to its host's notes, unless the host's own devices have shown as much.
void add_difference(const HardwareNote& difference, std::vector<HardwareNote>& notes);

}  // namespace paceline::engine
