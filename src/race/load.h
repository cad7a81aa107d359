#pragma once

#include "race/device/device.h"

namespace paceline::race {

/// The compute that keeps the device busy while data moves: a model's matrix products, on the main stream.
class Load {
 public:
  Load(const Plan& plan, Device& device);

  std::size_t result_bytes() const { return result_bytes_; }
  /// Writes the results of the layer's products one after another, to a scratch buffer if none is given.
  /// Returns where they start.
  const std::byte* forward(int layer, std::byte* results = nullptr);
  void backward(int layer);
  void optimize(int layer);

 private:
  std::byte* random_matrices(std::size_t bytes);
  std::byte* weights(int layer) const;

  const Plan& plan_;
  Device& device_;
  std::size_t weight_bytes_ = 0;
  std::size_t result_bytes_ = 0;
  std::byte* tile_ = nullptr;
  std::byte* activations_ = nullptr;
  std::byte* weights_ = nullptr;
  std::byte* scratch_ = nullptr;
  std::byte* optimizer_state_ = nullptr;
};

}  // namespace paceline::race
