#pragma once

#include <memory>

#include "race/plan.h"

namespace paceline::race {

/// Matrix products on one stream of the current GPU. The same operands always give the same bits.
class Blas {
 public:
  virtual ~Blas() = default;
  virtual void multiply(Dtype dtype, const Product& product) = 0;
};

/// cuBLAS or rocBLAS. Throws RunError.
std::unique_ptr<Blas> open_blas(Hardware hardware, void* stream);

}  // namespace paceline::race
