#pragma once

namespace paceline::stats {

double student_t_quantile(double degrees_of_freedom, double probability);
double beta_quantile(double a, double b, double probability);

}  // namespace paceline::stats
