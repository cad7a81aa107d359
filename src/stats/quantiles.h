#pragma once

namespace paceline::stats {

double student_t_quantile(double degrees_of_freedom, double probability);
/// The chance of a value above `t`.
double student_t_tail(double degrees_of_freedom, double t);
double beta_quantile(double a, double b, double probability);

}  // namespace paceline::stats
