#include "experiment/experiment_file.h"

namespace paceline {

void read_bisect(const Field& root, Experiment& /*experiment*/) {
  if (const auto bisect = root.find("bisect")) bisect->fail("this design cannot run yet");
}

void write_keys(const Bisect& /*bisect*/, Value& root) { root.set("bisect", true); }

}  // namespace paceline
