#include "report/trial_logs.h"

#include "job/job.h"
#include "job/node_record.h"

namespace paceline::report {

std::vector<logs::LogFile> main_logs(const fs::path& trial_folder) {
  std::vector<logs::LogFile> files;
  for (const NodeRecord& node : read_node_records(trial_folder)) {
    for (const ProcessRecord& process : node.processes) {
      for (const char* ending : {".out", ".err"}) {
        const fs::path path = trial_folder / (process.output + ending);
        std::error_code absent;
        if (process.step == kMainStep && fs::file_size(path, absent) > 0 && !absent)
          files.push_back({path, node.world_size > 1 ? process.rank : std::nullopt});
      }
    }
  }
  return files;
}

}  // namespace paceline::report
