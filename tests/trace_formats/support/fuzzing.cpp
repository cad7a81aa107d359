#include "trace_formats/support/fuzzing.h"

#include "base/errors.h"
#include "trace/align.h"
#include "trace/export/export.h"
#include "trace/gpu_shares.h"
#include "trace/summary.h"

namespace paceline::testing {

void read_and_use(TraceReader* read, const std::vector<fs::path>& files, const trace::ReadOptions& options,
                  trace::EventTable table) {
  try {
    read(files, options, table);
  } catch (const InputError&) {
    return;
  }
  trace::align_clocks(table);
  trace::summary_text(trace::summarize(table));
  trace::gpu_shares_text(trace::gpu_shares(table));
  for (const auto format : {trace::ExportFormat::kPerfetto, trace::ExportFormat::kChromeJson}) {
    trace::export_trace(table, format, "/dev/null");
  }
}

}  // namespace paceline::testing
