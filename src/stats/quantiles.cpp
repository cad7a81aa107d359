#include <boost/math/distributions/students_t.hpp>
#include <boost/math/special_functions/beta.hpp>

#include "stats/rates.h"

namespace paceline::stats {
namespace {

// Without this Boost also instantiates everything for long double, and works some of it out at start-up.
using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;

}  // namespace

double student_t_quantile(double degrees_of_freedom, double probability) {
  return quantile(boost::math::students_t_distribution<double, Policy>(degrees_of_freedom), probability);
}

double student_t_tail(double degrees_of_freedom, double t) {
  return cdf(boost::math::students_t_distribution<double, Policy>(degrees_of_freedom), -t);
}

double beta_quantile(double a, double b, double probability) {
  return boost::math::ibeta_inv(a, b, probability, Policy());
}

}  // namespace paceline::stats
