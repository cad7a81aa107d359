#include <gtest/gtest.h>

#include <cmath>

#include "stats/random.h"
#include "stats/ratios.h"
#include "stats/sequential.h"
#include "stats/summary.h"

namespace paceline::stats {
namespace {

TEST(Rates, MatchTheirClosedForms) {
  EXPECT_NEAR(rate_interval({0, 10}).high, 1 - std::pow(0.025, 0.1), 1e-9);
  EXPECT_NEAR(rate_interval({5, 10}).low, 0.187086, 1e-6);
  EXPECT_NEAR(p_fewer({0, 3}, {3, 3}), 1.0 / 20, 1e-12);
  EXPECT_NEAR(p_fewer({1, 4}, {3, 4}), 17.0 / 70, 1e-12);
  EXPECT_EQ(p_fewer({0, 0}, {0, 0}), 1);
  EXPECT_EQ(holm_rejections({0.03, 0.01, 0.04, 0.015}), (std::vector{false, true, false, true}));
  EXPECT_EQ(trials_to_show_cure(1, 0.05), 3);
  EXPECT_EQ(trials_to_show_cure(0, 0.05), std::nullopt);
}

TEST(Ratios, MatchTheirClosedForms) {
  const Estimate median = median_estimate({9, 1, 8, 2, 7, 3, 6, 4, 5, 100});
  EXPECT_EQ(median.value, 5.5);
  EXPECT_EQ(median.interval->low, 2);
  EXPECT_EQ(median.interval->high, 9);
  EXPECT_FALSE(median_estimate({3}).interval);

  // Logarithms 1, 2, 3 against 0, 1, 2: four degrees of freedom.
  const double e = std::exp(1);
  const auto ratio = ratio_estimate({e, e * e, e * e * e}, {1, e, e * e});
  EXPECT_NEAR(ratio->value, e, 1e-9);
  EXPECT_NEAR(std::log(ratio->interval->high), 1 + 2.776445 * std::sqrt(2.0 / 3), 1e-5);
  EXPECT_FALSE(ratio_estimate({105, 105}, {100, 100})->interval) << "so few values tie by chance";
  EXPECT_TRUE(ratio_estimate({105, 105, 105}, {100, 100, 100})->interval);
  EXPECT_NEAR(ratio_estimate({-1}, {-2})->value, 1.5, 1e-12);
}

TEST(Sequential, EvidenceHasExpectationOneUnderAFairCoin) {
  constexpr int kRounds = 12;
  for (const auto log_evidence : {log_evidence_of_cure, log_evidence_of_fewer}) {
    double mean = 0;
    for (int heads = 0; heads <= kRounds; ++heads) {
      mean += std::exp(log_choose(kRounds, heads) - kRounds * std::log(2) +
                       log_evidence({heads, kRounds - heads}));
    }
    EXPECT_NEAR(mean, 1, 1e-9);
  }
}

TEST(Sequential, IntervalsHoldAtEveryLook) {
  constexpr int kRuns = 400;
  int rate_missed = 0;
  int mean_missed = 0;
  Random random(1);
  for (int run = 0; run < kRuns; ++run) {
    Count count;
    std::vector<double> values;
    bool rate_out = false;
    bool mean_out = false;
    for (count.trials = 1; count.trials <= 25; ++count.trials) {
      count.events += random.uniform() < 0.3 ? 1 : 0;
      const Interval rate = anytime_rate_interval(count);
      rate_out |= rate.low > 0.3 || rate.high < 0.3;
      values.push_back(5 + 3 * random.normal());
      const auto mean = anytime_mean_interval(values, kAlpha);
      mean_out |= mean && (mean->low > 5 || mean->high < 5);
    }
    rate_missed += rate_out ? 1 : 0;
    mean_missed += mean_out ? 1 : 0;
  }
  EXPECT_LE(rate_missed, kRuns * kAlpha);
  EXPECT_LE(mean_missed, kRuns * kAlpha);
  EXPECT_GT(mean_missed, 0) << "an interval that never misses is needlessly wide";
}

TEST(Median, OfAnEvenCountIsTheMiddleThatWasAskedFor) {
  EXPECT_EQ(stats::median({9, 1, 4, 2}), 3);
  EXPECT_EQ(stats::median({9, 1, 4, 2}, stats::Middle::kLower), 2);
  EXPECT_EQ(stats::median({9, 1, 4, 2}, stats::Middle::kUpper), 4);
  EXPECT_EQ(stats::median(std::vector{9, 1, 4}, stats::Middle::kLower), 4);
}

}  // namespace
}  // namespace paceline::stats
