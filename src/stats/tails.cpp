#include "stats/tails.h"

#include <algorithm>
#include <cmath>

namespace paceline::stats {

double binomial_tail(Count count, double rate) {
  if (count.events <= 0 || rate >= 1) return 1;
  if (rate <= 0) return 0;
  double tail = 0;
  for (int events = count.events; events <= count.trials; ++events) {
    const double term = std::exp(log_choose(count.trials, events) + events * std::log(rate) +
                                 (count.trials - events) * std::log1p(-rate));
    tail += term;
    if (events > rate * count.trials && term <= 1e-12 * tail) break;
  }
  return std::min(tail, 1.0);
}

}  // namespace paceline::stats
