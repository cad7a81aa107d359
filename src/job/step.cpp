#include "job/step.h"

namespace paceline {
namespace {

const EnumNames<Scope> kScopes = {"each-rank", "each-node", "once"};

Readiness read_readiness(const Field& field) {
  field.allow_only({"port", "command", "timeout"});
  Readiness ready;
  if (const auto port = field.find("port")) ready.port = port->small_integer(1, 65535);
  if (const auto command = field.find("command")) ready.command = read_command(*command);
  if (const auto timeout = field.find("timeout")) ready.timeout = timeout->duration();
  if (ready.port.has_value() != ready.command.empty()) field.fail("give either a port or a command");
  return ready;
}

Value readiness_value(const Readiness& ready) {
  Value value = Value::map({{"timeout", ready.timeout}});
  return ready.port ? value.set("port", *ready.port) : value.set("command", command_value(ready.command));
}

}  // namespace

Step read_step(const Field& field, const std::string& default_name) {
  if (!field.value().is_map()) return {.name = default_name, .command = read_command(field)};
  field.allow_only({"name", "command", "scope", "env", "background", "ready", "optional", "traced"});
  Step step{.name = default_name, .command = read_command(field.at("command"))};
  if (const auto name = field.find("name")) {
    step.name = name->text();
    if (!is_variable_name(step.name) || step.name.size() > 64) {
      name->fail("a step's name has at most 64 letters, digits and underscores");
    }
  }
  if (const auto scope = field.find("scope")) step.scope = kScopes.read(*scope);
  if (const auto env = field.find("env")) read_variables(*env, step.env);
  if (const auto background = field.find("background")) step.background = background->boolean();
  if (const auto optional = field.find("optional")) step.optional = optional->boolean();
  if (const auto traced = field.find("traced")) step.traced = traced->boolean();
  if (const auto ready = field.find("ready")) {
    if (!step.background) ready->fail("only a step with background: true is waited for in this way");
    step.ready = read_readiness(*ready);
  }
  return step;
}

std::vector<Step> read_steps(const Field& list, const std::string& prefix) {
  std::vector<Step> steps;
  for (const Field& item : list.items())
    steps.push_back(read_step(item, prefix + std::to_string(steps.size() + 1)));
  return steps;
}

Value to_value(const Step& step) {
  Value value = Value::map(
      {{"name", step.name}, {"scope", kScopes[step.scope]}, {"command", command_value(step.command)}});
  if (!step.env.empty()) value.set("env", to_value(step.env));
  if (step.background) value.set("background", true);
  if (step.ready) value.set("ready", readiness_value(*step.ready));
  if (step.optional) value.set("optional", true);
  if (step.traced) value.set("traced", true);
  return value;
}

}  // namespace paceline
