#include "logs/log_report.h"

namespace paceline::logs {

std::string describe(const Origin& origin) {
  std::string text;
  if (origin.rank) {
    text = "rank " + std::to_string(*origin.rank);
  } else {
    if (origin.task) text = "task " + std::to_string(*origin.task);
    if (origin.local_rank)
      text += (text.empty() ? "local rank " : ", local rank ") + std::to_string(*origin.local_rank);
  }
  if (!origin.host.empty()) text += (text.empty() ? "" : " on ") + origin.host;
  return text;
}

}  // namespace paceline::logs
