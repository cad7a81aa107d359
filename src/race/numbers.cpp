#include "race/numbers.h"

#include <bit>
#include <vector>

namespace paceline::race {
namespace {

/// Float32 is the IEEE type of single precision, which needs no conversion.
struct Float32 {
  using Stored = float;
  static float widen(float stored) { return stored; }
  static float narrow(float number) { return number; }
};

/// Bfloat16 is the upper half of a float.
struct Bfloat16 {
  using Stored = std::uint16_t;
  static float widen(Stored stored) { return std::bit_cast<float>(std::uint32_t{stored} << 16); }
  static Stored narrow(float number) {
    const auto bits = std::bit_cast<std::uint32_t>(number);
    return static_cast<Stored>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
  }
};

/// Float16 is the IEEE type of half precision. Scaling by 2^112 moves between the two exponent biases, and
/// takes care of subnormal numbers.
struct Float16 {
  using Stored = std::uint16_t;
  static float widen(Stored stored) {
    const std::uint32_t magnitude = (stored & 0x7FFFU) << 13;
    const auto scaled = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
    const std::uint32_t special = (stored & 0x7C00U) == 0x7C00U ? 0x7F800000U : 0;
    return std::bit_cast<float>(scaled | special | ((stored & 0x8000U) << 16));
  }
  static Stored narrow(float number) {
    const auto bits = std::bit_cast<std::uint32_t>(number);
    const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
    const auto scaled = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) * 0x1p-112F);
    const std::uint32_t rounded = (scaled + 0xFFF + ((scaled >> 13) & 1)) >> 13;
    const std::uint32_t overflow = magnitude > 0x7F800000U ? 0x7FFF : 0x7C00;
    return static_cast<Stored>((rounded < 0x7C00 ? rounded : overflow) | ((bits >> 16) & 0x8000U));
  }
};

template <typename Visit>
void with_type(Dtype dtype, const Visit& visit) {
  switch (dtype) {
    case Dtype::kBfloat16:
      return visit(Bfloat16{});
    case Dtype::kFloat16:
      return visit(Float16{});
    case Dtype::kFloat32:
      return visit(Float32{});
  }
}

}  // namespace

void to_floats(Dtype dtype, const void* from, float* to, std::size_t count) {
  with_type(dtype, [=]<typename Type>(Type) {
    const auto* stored = static_cast<const typename Type::Stored*>(from);
    for (std::size_t i = 0; i < count; ++i) to[i] = Type::widen(stored[i]);
  });
}

void from_floats(Dtype dtype, const float* from, void* to, std::size_t count) {
  with_type(dtype, [=]<typename Type>(Type) {
    auto* stored = static_cast<typename Type::Stored*>(to);
    for (std::size_t i = 0; i < count; ++i) stored[i] = Type::narrow(from[i]);
  });
}

void add(Dtype dtype, void* sum, const void* left, const void* right, std::size_t count) {
  with_type(dtype, [=]<typename Type>(Type) {
    auto* to = static_cast<typename Type::Stored*>(sum);
    const auto* a = static_cast<const typename Type::Stored*>(left);
    const auto* b = static_cast<const typename Type::Stored*>(right);
    for (std::size_t i = 0; i < count; ++i) to[i] = Type::narrow(Type::widen(a[i]) + Type::widen(b[i]));
  });
}

void multiply(Dtype dtype, const Product& product) {
  const auto m = static_cast<std::size_t>(product.m);
  const auto n = static_cast<std::size_t>(product.n);
  const auto k = static_cast<std::size_t>(product.k);
  std::vector<float> numbers(m * k + k * n + m * n);
  float* left = numbers.data();
  float* right = left + m * k;
  float* result = right + k * n;
  to_floats(dtype, product.left, left, m * k);
  to_floats(dtype, product.right, right, k * n);
  for (std::size_t column = 0; column < n; ++column) {
    for (std::size_t term = 0; term < k; ++term) {
      const float factor = product.scale * right[column * k + term];
      for (std::size_t row = 0; row < m; ++row) result[column * m + row] += left[term * m + row] * factor;
    }
  }
  from_floats(dtype, result, product.result, m * n);
}

}  // namespace paceline::race
