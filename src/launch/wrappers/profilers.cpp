#include "launch/wrappers/profilers.h"

#include <algorithm>

#include "base/text.h"
#include "job/workload_report.h"

namespace paceline::launch {
namespace {

bool runs_already(const Job& job, const std::vector<Text>& service) {
  return std::ranges::any_of(job.before,
                             [&](const Step& step) { return step.background && step.command == service; });
}

/// Names the step after its tool. One for each rank runs wherever the command does, which may be once a node.
Step tool_step(const Job& job, const Tool& tool, Step step) {
  step.name = tool_step_name(tool, step);
  if (step.scope != Scope::kEachRank) return step;
  step.scope = job.main.scope;
  const std::string folder = std::string("${") + kTrialDirVariable + "}/" + kProfilesFolder + "/" +
                             tool.name +
                             (step.scope == Scope::kEachRank ? "/rank-${RANK}" : "/node-${NODE_RANK}");
  step.env.insert(step.env.begin(), {kProfileDirVariable, {Text::Kind::kExpand, folder}});
  return step;
}

}  // namespace

Job with_tools(Job job, const std::vector<Tool>& tools) {
  for (const Tool& tool : tools) {
    job.files.insert(tool.files.begin(), tool.files.end());
    for (const Step& step : tool.before) job.before.push_back(tool_step(job, tool, step));
    for (auto step = tool.after.rbegin(); step != tool.after.rend(); ++step)
      job.after.insert(job.after.begin(), tool_step(job, tool, *step));
    if (!tool.service.empty() && !runs_already(job, tool.service))
      job.before.push_back(tool_step(job, tool, {.command = tool.service, .background = true}));
    if (job.container) {
      std::vector<std::string>& granted = job.container->capabilities;
      for (const std::string& capability : tool.capabilities) {
        if (std::ranges::count(granted, capability) == 0) granted.push_back(capability);
      }
    }
    if (!tool.command.empty() || !tool.env.empty() || !tool.after.empty())
      job.tools.push_back(
          {.name = tool.name, .command = tool.command, .fallback = tool.fallback, .env = tool.env});
  }
  return job;
}

std::string tool_step_name(const Tool& tool, const Step& step) {
  constexpr std::size_t kLongest = 64;
  return replaced("tool_" + tool.name + (step.name.empty() ? "" : "_" + step.name), "-", "_")
      .substr(0, kLongest);
}

}  // namespace paceline::launch
