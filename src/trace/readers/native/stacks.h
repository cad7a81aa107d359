#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "trace/readers/native/process.h"
#include "trace/readers/native/symbols.h"

namespace paceline::trace::native {

/// Turns a process's sampled addresses into named stacks.
class StackReader {
 public:
  StackReader(Process& process, Symbols& symbols) : process_(process), symbols_(symbols) {}

  /// A record of kind kSample or kFrames.
  void add(const recorder::Record& record);
  /// After the threads' tracks have their names.
  void finish();

 private:
  struct Place {
    NameId function = 0;
    NameId module = 0;
    bool is_recorder = false;
  };
  struct Sample {
    int thread;
    StackSample sample;
  };

  const Place& place_of(std::uint64_t address);
  void add_sample();

  Process& process_;
  Symbols& symbols_;
  recorder::Record head_{};
  std::vector<std::uint64_t> addresses_;
  std::unordered_map<std::uint64_t, Place> places_;
  std::vector<Sample> samples_;
};

}  // namespace paceline::trace::native
