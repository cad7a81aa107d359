#include "experiment/experiment_file.h"

namespace paceline {

void read_fleet(const Field& root, Experiment& /*experiment*/) {
  if (const auto fleet = root.find("fleet")) fleet->fail("this design cannot run yet");
}

void write_keys(const Fleet& /*fleet*/, Value& root) { root.set("fleet", true); }

}  // namespace paceline
