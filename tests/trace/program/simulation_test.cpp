#include <gtest/gtest.h>

#include "base/text.h"
#include "simulation/training.h"
#include "trace/diagnose.h"

namespace paceline::testing {
namespace {

TEST(Simulation, NamesTheExactCulpritAmong1024RanksIn99OfAHundredCases) {
  std::vector<std::string> errors;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Training training = random_training(seed);
    trace::EventTable table = simulate(training);
    const std::string error = error_in(trace::diagnose(table).findings, training);
    if (!error.empty()) errors.push_back(error);
  }
  EXPECT_LE(errors.size(), 2) << join(errors, "\n");
}

}  // namespace
}  // namespace paceline::testing
