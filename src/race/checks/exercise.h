#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

// This header has the devices that node-check measures, and the work that it gives them.
namespace paceline::race {

/// An Exercise is a short piece of work whose right result is known. It is repeated many times.
class Exercise {
 public:
  virtual ~Exercise() = default;

  /// Gets the next repeat ready, outside the timed region.
  virtual void prepare() = 0;
  /// Does the work, waits for it, and returns the number of operations or bytes.
  virtual double run() = 0;
  virtual std::span<std::uint32_t> results() = 0;
  /// The right results. They repeat when there are more results than these.
  virtual std::span<const std::uint32_t> expected() const = 0;
};

/// Exercises holds what one device is given to do.
struct Exercises {
  std::unique_ptr<Exercise> compute;
  std::unique_ptr<Exercise> memory;
};

/// A Subject is a GPU, or the CPUs of one NUMA node.
struct Subject {
  /// "GPU 5 (NVIDIA H100, 0000:9B:00.0)"
  std::string name;
  std::optional<int> gpu;
  /// Moves this thread to the device, and sets up work on about that many bytes. Throws RunError.
  std::function<Exercises(std::size_t bytes)> open;
};

/// The NUMA nodes on which this process may run.
std::vector<Subject> cpu_subjects();

/// GpuSurvey is what the vendors' libraries say about this node's GPUs.
struct GpuSurvey {
  std::vector<Subject> gpus;
  /// Why there are none.
  std::string reason;
  /// A library answered with an error, as opposed to being absent or seeing no GPU.
  bool is_broken = false;
};

/// NVIDIA's GPUs need only the driver, and AMD's the HIP runtime.
GpuSurvey survey_gpus();

/// Every compute exercise turns points about the origin by `x += kTurn * y` and then `y -= kTurn * x`. That
/// keeps the numbers bounded, and an error never fades.
inline constexpr float kTurn = 0.3125F;

}  // namespace paceline::race
