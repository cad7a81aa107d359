#pragma once

#include "stats/rates.h"

namespace paceline::stats {

/// The chance of at least `count.events` events in independent trials that each have the chance `rate`. Where
/// the trials' chances differ and `rate` is their mean, it is an upper bound for counts that exceed the
/// expected one by one or more (Hoeffding, 1956).
double binomial_tail(Count count, double rate);

}  // namespace paceline::stats
