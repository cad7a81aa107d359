#pragma once

#include "base/files.h"
#include "base/process.h"

namespace paceline::rendezvous {

/// A loopback port that stays reserved, as a launcher keeps it.
class ReservedPort {
 public:
  ReservedPort();
  int number() const { return number_; }
  /// torchrun's variables.
  Environment variables(int rank, int ranks) const;

 private:
  Descriptor socket_;
  int number_;
};

}  // namespace paceline::rendezvous
