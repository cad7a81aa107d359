#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

// This header has the median, quantiles, and summaries of many values.
namespace paceline::stats {

/// Interpolates between neighbours, as NumPy does. `values` must not be empty.
double quantile(std::vector<double> values, double fraction);

/// Middle says which value is the median of an even number: the mean of the two in the middle, or one of
/// them.
enum class Middle : std::uint8_t { kMean, kLower, kUpper };

/// `values` must not be empty.
template <typename Number = double>
Number median(std::vector<Number> values, Middle middle = Middle::kMean) {
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), upper, values.end());
  if (values.size() % 2 == 1 || middle == Middle::kUpper) return *upper;
  const Number lower = *std::max_element(values.begin(), upper);
  return middle == Middle::kLower ? lower : std::midpoint(lower, *upper);
}

/// A Summary holds the usual statistics of a sample.
struct Summary {
  std::int64_t count = 0;
  double mean = 0;
  double median = 0;
  double min = 0;
  double max = 0;
  /// Of the sample, so one value has none.
  std::optional<double> deviation;
  double p90 = 0;
  double p95 = 0;
  double p99 = 0;
  /// The median and percentiles come from values that a `Summarizer` had to merge.
  bool approximate = false;
};

/// A Summarizer makes a Summary of any number of finite values in bounded memory, by counting equal ones.
/// Printed numbers have few digits, so that is nearly always exact. Past `max_distinct` different values,
/// neighbours are merged by ignoring low bits; the mean, deviation and extremes stay exact.
class Summarizer {
 public:
  explicit Summarizer(std::size_t max_distinct = 32'768) : max_distinct_(max_distinct) {}

  void add(double value) { add(std::span(&value, 1)); }
  void add(std::span<const double> values);
  void add(const Summarizer& other);
  bool empty() const { return count_ == 0; }
  /// Must not be empty.
  Summary summary() const;

 private:
  struct Slot {
    /// The first value that fell here.
    double value = 0;
    std::int64_t count = 0;
  };

  std::uint64_t key_of(double value) const;
  std::size_t home_of(double value) const;
  void insert(Slot added);
  void place(Slot added);
  void rebuild(std::size_t size);
  void make_room();
  bool is_crowded() const;

  std::size_t max_distinct_;
  std::vector<Slot> slots_;
  std::size_t distinct_ = 0;
  int ignored_bits_ = 0;
  bool approximate_ = false;
  std::int64_t count_ = 0;
  double min_ = 0;
  double max_ = 0;
  /// The sums are of distances from the first value, which keeps a small spread from being rounded away.
  double first_ = 0;
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

/// Exact. `values` must be finite and not empty.
Summary summarize(std::span<const double> values);

}  // namespace paceline::stats
