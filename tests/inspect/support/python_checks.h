#pragma once

#include <string>
#include <vector>

// This header has what must hold of every version of Python. Each function starts programs/stacks.py with it.
namespace paceline::testing {

/// `pid` runs the way "threads".
void expect_python_threads(int pid);
void expect_forked_child(const std::string& python);
void expect_loops_to_show(const std::string& python);
void expect_no_torn_stack(const std::string& python, int samples);

}  // namespace paceline::testing
