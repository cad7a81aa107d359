#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "race/checks/exercise.h"
#include "race/checks/gpu_driver.h"
#include "stats/random.h"

namespace paceline::race {
namespace {

/// Each thread of the kernels has 32 quads of 16 bytes.
constexpr std::size_t kBytesPerThread = 512;
/// A repeat lasts at least this long, so that the cost of launching and waiting is lost in it.
constexpr double kShortestGpuRepeat = 0.01;

/// A GpuExercise launches kernels that leave one word for each thread.
class GpuExercise : public Exercise {
 public:
  GpuExercise(std::shared_ptr<GpuDriver> driver, std::size_t bytes)
      : driver_(std::move(driver)),
        results_(bytes / kBytesPerThread / GpuDriver::kBlockThreads * GpuDriver::kBlockThreads),
        on_gpu_(driver_->allocate(result_bytes())) {}

  void prepare() override {
    driver_->zero(on_gpu_, result_bytes());
    driver_->synchronize();
  }

  double run() override {
    const double work = queue() * static_cast<double>(results_.size());
    driver_->synchronize();
    return work;
  }

  std::span<std::uint32_t> results() override {
    driver_->fetch(results_.data(), on_gpu_, result_bytes());
    return results_;
  }

  std::span<const std::uint32_t> expected() const override { return expected_; }

  /// Doubles the length of a repeat until it is long enough, and works out the right results.
  void calibrate(unsigned longest) {
    // A first launch may have to load its kernel, and a process that is held up must not settle for less.
    for (int long_enough = 0; long_enough < 2 && length_ < longest;) {
      const double began = monotonic_seconds();
      run();
      long_enough = monotonic_seconds() - began < kShortestGpuRepeat ? 0 : long_enough + 1;
      if (long_enough == 0) length_ *= 2;
    }
    for (unsigned lane = 0; lane < expected_.size(); ++lane) expected_[lane] = right_result(lane);
  }

 protected:
  void launch(void* kernel, GpuDriver::Address buffer, unsigned value) const {
    driver_->launch(kernel, on_gpu_, buffer, static_cast<unsigned>(results_.size()), value);
  }

  /// The rounds or passes in a repeat.
  unsigned length() const { return length_; }

 private:
  /// Launches a repeat, and returns one thread's operations or bytes.
  virtual double queue() = 0;
  virtual std::uint32_t right_result(unsigned lane) const = 0;

  std::size_t result_bytes() const { return results_.size() * sizeof(std::uint32_t); }

  std::shared_ptr<GpuDriver> driver_;
  std::vector<std::uint32_t> results_;
  GpuDriver::Address on_gpu_;
  unsigned length_ = 1;
  std::array<std::uint32_t, 32> expected_{};
};

/// GpuCompute runs fused multiply-adds of 32-bit numbers.
class GpuCompute : public GpuExercise {
 public:
  GpuCompute(const std::shared_ptr<GpuDriver>& driver, void* module, std::size_t bytes)
      : GpuExercise(driver, bytes), turn_(driver->find_kernel(module, "turn")) {}

 private:
  static constexpr int kPoints = 4;

  double queue() override {
    launch(turn_, 0, length());
    return 4.0 * kPoints * length();
  }

  std::uint32_t right_result(unsigned lane) const override {
    float sum = 0;
    for (int point = 0; point < kPoints; ++point) {
      auto x = static_cast<float>(lane);
      auto y = static_cast<float>(point + 1);
      for (unsigned round = 0; round < length(); ++round) {
        x = std::fma(y, kTurn, x);
        y = std::fma(x, -kTurn, y);
      }
      sum += x;
    }
    return std::bit_cast<std::uint32_t>(sum);
  }

  void* turn_;
};

/// GpuMemory writes a new pattern over a buffer in each pass, and reads it back.
class GpuMemory : public GpuExercise {
 public:
  GpuMemory(const std::shared_ptr<GpuDriver>& driver, void* module, std::size_t bytes)
      : GpuExercise(driver, bytes),
        store_(driver->find_kernel(module, "store")),
        compare_(driver->find_kernel(module, "compare")),
        buffer_(driver->allocate(bytes)) {}

 private:
  double queue() override {
    for (unsigned pass = 0; pass < length(); ++pass) {
      const auto seed = static_cast<unsigned>(seeds_.next());
      launch(store_, buffer_, seed);
      launch(compare_, buffer_, seed);
    }
    return 2.0 * kBytesPerThread * length();
  }

  std::uint32_t right_result(unsigned /*lane*/) const override { return length(); }

  void* store_;
  void* compare_;
  GpuDriver::Address buffer_;
  stats::Random seeds_{0};
};

Exercises gpu_exercises(const std::shared_ptr<GpuDriver>& driver, int gpu, std::size_t bytes) {
  constexpr unsigned kMostRounds = 1U << 17U;
  constexpr unsigned kMostPasses = 256;
  void* module = driver->open(gpu);
  auto compute = std::make_unique<GpuCompute>(driver, module, bytes);
  auto memory = std::make_unique<GpuMemory>(driver, module, bytes);
  compute->calibrate(kMostRounds);
  memory->calibrate(kMostPasses);
  return {std::move(compute), std::move(memory)};
}

std::vector<Subject> subjects_of(const std::shared_ptr<GpuDriver>& driver) {
  std::vector<Subject> subjects(driver->count_gpus());
  for (int gpu = 0; gpu < std::ssize(subjects); ++gpu) {
    subjects[gpu] = {"GPU " + std::to_string(gpu) + " (" + driver->describe(gpu) + ")", gpu,
                     std::bind_front(gpu_exercises, driver, gpu)};
  }
  return subjects;
}

}  // namespace

GpuSurvey survey_gpus() {
  GpuSurvey survey;
  std::vector<std::string> reasons;
  for (const auto& [hardware, vendor] :
       {std::pair(Hardware::kNvidia, "NVIDIA: "), {Hardware::kAmd, "AMD: "}}) {
    std::shared_ptr<GpuDriver> driver;
    try {
      driver = std::make_shared<GpuDriver>(hardware);
      if (std::vector<Subject> gpus = subjects_of(driver); !gpus.empty()) return {std::move(gpus)};
      reasons.push_back(std::string(vendor) + "the driver sees no GPU");
    } catch (const RunError& error) {
      survey.is_broken = survey.is_broken || driver != nullptr;
      reasons.push_back(std::string(vendor) + error.what());
    }
  }
  survey.reason = join(reasons, ". ");
  return survey;
}

}  // namespace paceline::race
