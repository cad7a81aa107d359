#include "trace/support/fuzzing.h"

#include "base/errors.h"
#include "trace/analysis/align.h"
#include "trace/analysis/gpu_shares.h"
#include "trace/analysis/summary.h"
#include "trace/export/export.h"

namespace paceline::testing {

void read_and_use(const trace::Reader& reader, const std::vector<fs::path>& files,
                  const trace::ReadOptions& options, trace::EventTable table) {
  table.source = reader.source;
  try {
    reader.read(files, options, table);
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
