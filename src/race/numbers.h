#pragma once

#include <cstddef>
#include <cstdint>

#include "race/settings/config.h"

// Arrays of the three floating-point types, on the host. Rounding is to nearest, ties to even.
namespace paceline::race {

constexpr std::size_t width_of(Dtype dtype) { return dtype == Dtype::kFloat32 ? 4 : 2; }

/// The type holds every whole number up to this one exactly.
constexpr int exact_limit(Dtype dtype) {
  if (dtype == Dtype::kFloat32) return 1 << 24;
  return dtype == Dtype::kFloat16 ? 2048 : 256;
}

void to_floats(Dtype dtype, const void* from, float* to, std::size_t count);
void from_floats(Dtype dtype, const float* from, void* to, std::size_t count);
/// `sum` may be one of the terms.
void add(Dtype dtype, void* sum, const void* left, const void* right, std::size_t count);

/// Product is `result` (m x n) = `scale` * `left` (m x k) * `right` (k x n), in BLAS's column-major order.
struct Product {
  int m = 0;
  int n = 0;
  int k = 0;
  float scale = 1;
  const void* left = nullptr;
  const void* right = nullptr;
  void* result = nullptr;
};

void multiply(Dtype dtype, const Product& product);

}  // namespace paceline::race
