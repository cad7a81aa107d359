#include "race/load.h"

#include <algorithm>
#include <cmath>

#include "stats/random.h"

namespace paceline::race {
namespace {

/// A prime, so that the columns of a matrix that repeats the tile still differ.
constexpr std::size_t kTileElements = 32'749;

}  // namespace

Load::Load(const Plan& plan, Device& device) : plan_(plan), device_(device) {
  if (plan.model.products.empty()) return;
  const Dtype dtype = plan.config.dtype;
  const auto bytes = [&](int rows, int columns) {
    return static_cast<std::size_t>(rows) * static_cast<std::size_t>(columns) * width_of(dtype);
  };
  std::size_t activation_bytes = 0;
  for (const Shape& shape : plan.model.products) {
    activation_bytes = std::max(activation_bytes, bytes(shape.m, shape.k));
    weight_bytes_ = std::max(weight_bytes_, bytes(shape.k, shape.n));
    result_bytes_ += bytes(shape.m, shape.n);
  }

  // Random operands draw more power than constant ones, as real training does.
  stats::Random random(0);
  std::vector<float> numbers(kTileElements);
  for (float& number : numbers) number = static_cast<float>(2 * random.uniform() - 1);
  tile_ = device.allocate(kTileElements * width_of(dtype), Memory::kPinned);
  from_floats(dtype, numbers.data(), tile_, kTileElements);

  const int layers = plan.config.shared_layer_weights ? 1 : plan.model.layers;
  activations_ = random_matrices(activation_bytes);
  weights_ = random_matrices(weight_bytes_ * static_cast<std::size_t>(layers));
  scratch_ = device.allocate(result_bytes_, Memory::kDevice);
  if (plan.config.optimizer != Optimizer::kNone) {
    optimizer_state_ = device.allocate(weight_bytes_, Memory::kDevice);
  }
}

std::byte* Load::random_matrices(std::size_t bytes) {
  std::byte* block = device_.allocate(bytes, Memory::kDevice);
  std::size_t filled = std::min(bytes, kTileElements * width_of(plan_.config.dtype));
  device_.copy(Stream::kMain, block, tile_, filled);
  for (; filled < bytes; filled *= 2) {
    device_.copy(Stream::kMain, block + filled, block, std::min(filled, bytes - filled));
  }
  return block;
}

std::byte* Load::weights(int layer) const {
  return weights_ + (plan_.config.shared_layer_weights ? 0 : weight_bytes_ * static_cast<std::size_t>(layer));
}

const std::byte* Load::forward(int layer, std::byte* results) {
  if (results == nullptr) results = scratch_;
  std::byte* next = results;
  for (const auto& [m, n, k] : plan_.model.products) {
    const float scale = 1 / std::sqrt(static_cast<float>(k));
    device_.multiply(plan_.config.dtype, {m, n, k, scale, activations_, weights(layer), next});
    next += static_cast<std::size_t>(m) * static_cast<std::size_t>(n) * width_of(plan_.config.dtype);
  }
  return results;
}

void Load::backward(int layer) {
  forward(layer);
  // A real backward pass also finds the gradient of the weights.
  if (plan_.config.real_backward) forward(layer);
}

void Load::optimize(int layer) {
  // An optimizer is bound by memory: one pass over the weights for each moment that it keeps.
  const Optimizer optimizer = plan_.config.optimizer;
  for (int pass = 0; pass < (optimizer == Optimizer::kSgd ? 1 : 2); ++pass) {
    device_.copy(Stream::kMain, optimizer_state_, weights(layer), weight_bytes_);
  }
  if (optimizer == Optimizer::kShampoo) forward(layer);
}

}  // namespace paceline::race
