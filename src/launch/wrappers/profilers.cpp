#include "launch/wrappers/profilers.h"

#include <algorithm>

namespace paceline::launch {
namespace {

bool runs_already(const Job& job, const std::vector<Text>& service) {
  return std::ranges::any_of(job.before,
                             [&](const Step& step) { return step.background && step.command == service; });
}

}  // namespace

Job with_tools(Job job, const std::vector<Tool>& tools) {
  for (const Tool& tool : tools) {
    job.files.insert(tool.files.begin(), tool.files.end());
    if (!tool.service.empty() && !runs_already(job, tool.service))
      job.before.push_back({.name = service_step_name(tool), .command = tool.service, .background = true});
    if (job.container) {
      std::vector<std::string>& granted = job.container->capabilities;
      for (const std::string& capability : tool.capabilities) {
        if (std::ranges::count(granted, capability) == 0) granted.push_back(capability);
      }
    }
    if (!tool.command.empty() || !tool.env.empty())
      job.tools.push_back(
          {.name = tool.name, .command = tool.command, .fallback = tool.fallback, .env = tool.env});
  }
  return job;
}

std::string service_step_name(const Tool& tool) {
  std::string name = "tool_" + tool.name;
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace paceline::launch
