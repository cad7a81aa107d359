#include "engine/hardware/fleet_notes.h"

namespace paceline::engine {

std::map<std::string, std::vector<HardwareNote>> hardware_notes_by_host(const RunState& state) {
  std::map<std::string, std::vector<HardwareNote>> notes;
  for (const Trial& trial : state.trials()) {
    if (!trial.outcome) continue;
    for (const HardwareNote& note : trial.outcome->hardware) notes[note.host].push_back(note);
  }
  return notes;
}

}  // namespace paceline::engine
