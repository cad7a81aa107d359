#include "race/checks/planted.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "race/injector.h"
#include "stats/random.h"

namespace paceline::race {

PlantedFaults::PlantedFaults(const CheckConfig& config, std::uint64_t seed,
                             const std::vector<std::string>& hosts) {
  stats::Random random(stats::mix(seed, "inject"));
  for (const CheckFault& fault : config.inject) {
    const bool drawn = random.uniform() < fault.probability;
    const std::vector<int> ranks = fault.aim.ranks_among(hosts);
    if (drawn && !ranks.empty()) present_.push_back({fault, ranks.front(), hosts[ranks.front()]});
  }
}

bool PlantedFaults::Present::strikes(FaultKind kind, const Spot& spot) const {
  return fault.kind == kind && (!fault.measure || fault.measure == spot.measure) &&
         (!fault.gpu || fault.gpu == spot.gpu);
}

bool PlantedFaults::has(FaultKind kind, int rank, const std::optional<Spot>& spot) const {
  return std::ranges::any_of(present_, [&](const Present& each) {
    return each.rank == rank && (spot ? each.strikes(kind, *spot) : each.fault.kind == kind);
  });
}

void PlantedFaults::disturb(int rank, const Spot& spot) const {
  if (has(FaultKind::kCrash, rank, spot)) crash_as_planted(rank);
  while (has(FaultKind::kHang, rank, spot)) pause();
}

double PlantedFaults::stop_clock(double began, const Spot& spot) const {
  for (const Present& each : present_) {
    if (!each.strikes(FaultKind::kSlow, spot)) continue;
    const double end = began + (monotonic_seconds() - began) * each.fault.factor;
    // A repeat lasts microseconds, which is less than a sleep would overshoot.
    while (monotonic_seconds() < end) {
    }
  }
  return monotonic_seconds() - began;
}

std::vector<std::string> PlantedFaults::notes() const {
  std::vector<std::string> notes;
  for (const auto& [fault, rank, host] : present_) {
    if (fault.kind != FaultKind::kSlow) continue;
    std::string note = "a slow-down by a factor of " + number_text(fault.factor) + " is planted";
    if (fault.measure) note += " in the " + name_of(*fault.measure);
    if (fault.gpu) note += " on GPU " + std::to_string(*fault.gpu);
    note += " on " + host;
    if (!fault.aim.peer.empty()) note += " with " + fault.aim.peer;
    notes.push_back(note);
  }
  return notes;
}

}  // namespace paceline::race
