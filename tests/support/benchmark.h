#pragma once

#include <cstdio>
#include <exception>

namespace paceline::testing {

/// A benchmark's exit status. `measure` returns whether its targets were met.
template <typename Measure>
int benchmark_status(Measure measure) try {
  return measure() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace paceline::testing
