#include "launch/needs.h"

#include "agent/containers/container_command.h"
#include "agent/requests.h"
#include "base/errors.h"
#include "launch/wrappers/launcher.h"

namespace paceline::launch {
namespace {

void check_needs_here(const Case& each) {
  const JobSpec& spec = each.job;
  if (!spec.image.empty() || spec.dockerfile) {
    find_runtime(spec.container.runtime);
    return;
  }
  const Text* own_path = find_variable(spec.env, "PATH");
  if (!spec.before.empty() || (own_path != nullptr && own_path->kind != Text::Kind::kLiteral)) return;
  const std::string path = own_path != nullptr ? own_path->text : environment_variable("PATH").value_or("");
  const auto fail = [&](const std::string& need) {
    throw RunError(each.place + ": " + need + ", which is not on the PATH");
  };
  const Tool launcher{.command = launcher_command(spec.launcher, spec.nodes)};
  if (!spec.launcher.script && usable_command(launcher, path) == nullptr)
    fail("the launcher " + spec.launcher.name + " needs " + launcher.command[0].text);
  for (const Tool& tool : spec.tools) {
    if (find_variable(tool.env, "PATH") != nullptr) return;
    if (usable_command(tool, path) == nullptr) fail(missing_tool_message(tool));
  }
}

}  // namespace

void check_needs(const Experiment& experiment) {
  for (const Case& each : experiment.cases) {
    if (each.target.value_or(experiment.target).is_local()) check_needs_here(each);
  }
}

}  // namespace paceline::launch
