#pragma once

#include <map>
#include <string>

#include "launch/backends/outer/launch_key.h"
#include "launch/backends/outer/sealed_stream.h"
#include "rendezvous/placement.h"

// How the ranks of an outer launcher find rank 0, and prove to each other that they have the same key.
//
// Rank 0 listens on the meeting address, and puts "PORT ADDRESS" in the ranks' store. Anyone may read or
// change that, so it is only a hint. On each connection:
//
//   rank 0 sends      kMeetingHello and its public key
//   the caller sends  its public key, and its rank as the first sealed message
//   rank 0 sends      kMeetingHello as its first sealed message, or as many zeros to refuse
//
// The seal's context has the address and port of rank 0's socket. A rank that is led to another port, and
// passed on from there to this run or another of the same user, is therefore refused.
namespace paceline::launch {

inline constexpr std::string_view kMeetingHello = "paceline-ranks-1";

/// The store's key for rank 0's hint.
std::string invitation_key(const rendezvous::Placement& placement);

/// Listens on the address that the meeting name has here, and on no other. It prefers one that other hosts
/// can reach. Port 0 picks a free one. Throws RunError.
Descriptor listen_at_meeting(const rendezvous::Placement& placement, int port);

/// Waits until every other rank has called, and returns their links by rank, with no local sockets yet. Other
/// callers are turned away, and delay nobody. Throws RunError.
std::map<int, SealedLink> admit_ranks(const rendezvous::Placement& placement, const LaunchKey& key);

/// Calls until rank 0 has admitted this rank and proved itself. Throws RunError.
SealedLink call_rank_zero(const rendezvous::Placement& placement, const LaunchKey& key);

}  // namespace paceline::launch
