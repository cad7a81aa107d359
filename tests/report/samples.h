#pragma once

#include <string>
#include <vector>

#include "report/html/pages.h"
#include "trace/simulation/training.h"

namespace paceline::testing {

/// It would close a script, open an element, end a table cell or start a formula, if it were not kept as
/// text.
inline const std::string kMarkup = R"text(=1|</script><img src=x onerror="alert(1)"><!--[a](b)&amp;`x`)text";

/// Steps of 100 ms, after two of warm-up, with a stall of 900 ms at `stall`.
std::string training_log(int steps, int stall);
/// Bus bandwidth doubles with the size, from 1 GB/s at 1 KiB to 32.
std::string nccl_tests_log();

/// Of a run whose trials left no files.
report::html::Page page_of(const engine::RunState& state);
report::html::Page page_of(trace::EventTable table);

/// Two trials a case, with long names and many metrics. Every case fails once, with evidence of its own.
engine::RunState crowded_run(int cases);

/// The blocks of one type in the section whose heading starts so.
std::vector<Value> blocks_in(const Value& content, const std::string& heading, const std::string& type);

}  // namespace paceline::testing
