#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "base/errors.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "race/checks/exercise.h"

namespace paceline::race {
namespace {

/// CpuCompute keeps one core's 128-bit vector units busy. A repeat is far shorter than a time slice, so that
/// many run undisturbed on a busy machine.
class CpuCompute : public Exercise {
 public:
  CpuCompute() {
    for (std::size_t point = 0; point < kPoints; ++point) {
      start_[point] = static_cast<float>(point + 1);
      float x = start_[point];
      float y = 1;
      turn(x, y, kRounds);
      expected_[point] = std::bit_cast<std::uint32_t>(x + y);
    }
  }

  void prepare() override { results_ = {}; }

  double run() override {
    auto x = std::bit_cast<Vectors>(start_);
    Vectors y;
    y.fill(Vector{1, 1, 1, 1});
    for (int round = 0; round < kRounds; ++round) {
      for (std::size_t index = 0; index < kVectors; ++index) turn(x[index], y[index], 1);
    }
    for (std::size_t index = 0; index < kVectors; ++index) x[index] += y[index];
    results_ = std::bit_cast<Words>(x);
    return 4.0 * kPoints * kRounds;
  }

  std::span<std::uint32_t> results() override { return results_; }
  std::span<const std::uint32_t> expected() const override { return expected_; }

 private:
  static constexpr std::size_t kVectors = 4;
  static constexpr std::size_t kPoints = 4 * kVectors;
  static constexpr int kRounds = 16'384;

  using Vector = float __attribute__((vector_size(16)));
  struct Vectors {
    Vector items[kVectors];
    Vector& operator[](std::size_t index) { return items[index]; }
    void fill(Vector value) { std::ranges::fill(items, value); }
  };
  using Words = std::array<std::uint32_t, kPoints>;

  template <typename Number>
  static void turn(Number& x, Number& y, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      x += kTurn * y;
      y -= kTurn * x;
    }
  }

  std::array<float, kPoints> start_{};
  Words results_{};
  Words expected_{};
};

/// CpuMemory adds up one slice after another of a buffer that is larger than the caches.
class CpuMemory : public Exercise {
 public:
  explicit CpuMemory(std::size_t bytes)
      : slice_(std::min(bytes, kSliceBytes) / sizeof(std::uint64_t)),
        slices_(bytes / sizeof(std::uint64_t) / slice_),
        block_(
            static_cast<std::uint64_t*>(std::aligned_alloc(kHugePage, (bytes / kHugePage + 1) * kHugePage)),
            std::free) {
    if (!block_) throw RunError("cannot allocate " + format_bytes(static_cast<double>(bytes)));
    // Small pages take most of a second to touch, and add the cost of finding them to every read.
    madvise(block_.get(), bytes, MADV_HUGEPAGE);
    std::uint64_t* words = block_.get();
    for (std::size_t index = 0, count = slice_ * slices_; index < count; ++index)
      words[index] = index * kStep;
  }

  void prepare() override {
    first_ = repeats_++ % slices_ * slice_;
    results_ = {};
    expected_ = std::bit_cast<Words>(kStep * (slice_ * first_ + slice_ * (slice_ - 1) / 2));
  }

  double run() override {
    // Several sums keep the additions from waiting for each other.
    std::array<std::uint64_t, 8> sums{};
    const std::uint64_t* words = block_.get() + first_;
    for (std::size_t index = 0; index < slice_; index += sums.size()) {
      for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += words[index + lane];
    }
    std::uint64_t total = 0;
    for (const std::uint64_t sum : sums) total += sum;
    results_ = std::bit_cast<Words>(total);
    return static_cast<double>(slice_ * sizeof(std::uint64_t));
  }

  std::span<std::uint32_t> results() override { return results_; }
  std::span<const std::uint32_t> expected() const override { return expected_; }

 private:
  static constexpr std::size_t kHugePage = std::size_t{2} << 20;
  static constexpr std::size_t kSliceBytes = kHugePage;
  static constexpr std::uint64_t kStep = 0x9E3779B97F4A7C15U;
  using Words = std::array<std::uint32_t, 2>;

  /// The words in a slice.
  std::size_t slice_;
  std::size_t slices_;
  std::unique_ptr<std::uint64_t, void (*)(void*)> block_;
  std::size_t repeats_ = 0;
  std::size_t first_ = 0;
  Words results_{};
  Words expected_{};
};

/// 0 on a kernel that knows no NUMA.
std::int64_t numa_node_of(int cpu) {
  constexpr std::string_view kPrefix = "node";
  for (const fs::path& entry : folder_entries("/sys/devices/system/cpu/cpu" + std::to_string(cpu))) {
    const std::string name = entry.filename();
    if (name.starts_with(kPrefix)) return parse_integer(name.substr(kPrefix.size())).value_or(0);
  }
  return 0;
}

Exercises cpu_exercises(std::size_t bytes) {
  return {std::make_unique<CpuCompute>(), std::make_unique<CpuMemory>(bytes)};
}

}  // namespace

std::vector<Subject> cpu_subjects() {
  cpu_set_t allowed;
  std::map<std::int64_t, cpu_set_t> nodes;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      cpu_set_t& cpus = nodes[numa_node_of(cpu)];
      CPU_SET(cpu, &cpus);
    }
  }
  if (nodes.size() < 2) return {{.name = "the CPU", .open = cpu_exercises}};
  std::vector<Subject> subjects;
  for (const auto& node : nodes) {
    // Linux takes memory from the NUMA node whose CPU touches it first.
    const auto open = [cpus = node.second](std::size_t bytes) {
      if (sched_setaffinity(0, sizeof cpus, &cpus) != 0)
        throw RunError(with_errno("cannot move to its CPUs"));
      return cpu_exercises(bytes);
    };
    subjects.push_back({.name = "NUMA node " + std::to_string(node.first), .open = open});
  }
  return subjects;
}

}  // namespace paceline::race
