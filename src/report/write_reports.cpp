#include "report/write_reports.h"

#include "base/documents/yaml.h"
#include "base/json.h"
#include "engine/run_folder.h"
#include "experiment/experiment_file.h"
#include "report/html/pages.h"
#include "report/views.h"

namespace paceline::report {

void write_text_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder) {
  write_file_atomically(folder / engine::kResultFile, to_pretty_json(to_value(result)));
  write_file_atomically(folder / engine::kReportFile, markdown_view(result));
  if (result.search() && result.best) {
    const Experiment best = with_only(state.experiment(), state.case_at(*result.best));
    write_file_atomically(folder / engine::kBestFile, to_yaml(to_value(best)));
  }
}

void write_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder,
                   const fs::path& directory) {
  write_text_reports(state, result, folder);
  const fs::path file = folder / engine::kPageFile;
  html::write_page(html::run_page({state, result, folder, file, directory}), file);
}

}  // namespace paceline::report
