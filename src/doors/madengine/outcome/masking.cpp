#include "doors/madengine/outcome/masking.h"

#include "agent/node/system_files.h"
#include "base/secrets.h"
#include "base/text.h"

namespace paceline::madengine {
namespace {

std::vector<std::string> secret_values(const Plan& plan) {
  std::vector<std::string> values;
  for (const auto& [name, value] : plan.experiment.secrets) {
    if (value.size() >= kShortestSecret) values.push_back(value);
  }
  return values;
}

}  // namespace

void mask_tables(const Plan& plan, const fs::path& trial_folder) {
  const std::vector<std::string> secrets = secret_values(plan);
  for (int node = 0; node < plan.deployment.nodes; ++node) {
    const fs::path own = trial_folder / node_folder_name(node);
    for (const fs::path& folder : {own, own / "files"}) {
      for (const fs::path& file : agent::folder_entries(folder)) {
        if (file.extension() == ".csv") mask_in_file(file, secrets);
      }
    }
  }
}

void mask_rows(const Plan& plan, std::vector<Result>& rows) {
  for (const std::string& secret : secret_values(plan)) {
    const std::string mask(secret.size(), '*');
    for (Result& row : rows) {
      for (std::string* text : {&row.model, &row.metric, &row.performance})
        *text = replaced(*text, secret, mask);
      const Value cells = row.multi_results;
      for (const auto& [column, cell] : cells.entries()) {
        if (cell.text().find(secret) != std::string::npos)
          row.multi_results.set(column, replaced(cell.text(), secret, mask));
      }
    }
  }
}

}  // namespace paceline::madengine
