#pragma once

#include "base/command.h"
#include "base/errors.h"
#include "doors/aorta/output.h"

// aorta's flags, which override a recipe or stand in for one.
namespace paceline::aorta {

/// aorta exits with 2 for these alone, and with 1 for any other error.
class UsageError : public InputError {
 public:
  using InputError::InputError;
};

enum class Flow { kWorkload, kProbe, kEither };

std::vector<Option> matrix_options(Flow flow);
std::vector<Option> single_cell_options();

struct Request {
  Registry registry;
  Recipe recipe;
  Invocation invocation;
};

Request matrix_request(const Arguments& arguments, Flow flow);
Request single_cell_request(const Arguments& arguments);

}  // namespace paceline::aorta
