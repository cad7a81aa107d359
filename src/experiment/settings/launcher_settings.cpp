#include "experiment/settings/launcher_settings.h"

#include <algorithm>
#include <map>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "experiment/expression.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr const char* kLauncherData =
#include "data/launchers.yaml.inc"
    ;

Launcher read_launcher(const Field& entry) {
  const Value& keys = entry.value();
  Launcher launcher{.name = entry.key(),
                    .alias = keys["alias"].text(),
                    .command = keys["command"].text(),
                    .one_node_command = keys["one_node_command"].text(),
                    .for_any_program = keys["for_any_program"].text(),
                    .scope = keys["scope"].text() == "once" ? Scope::kOnce : Scope::kEachNode,
                    .env = keys["env"],
                    .is_disaggregated = keys["is_disaggregated"].boolean()};
  if (const auto names = entry.find("rank_variables")) launcher.rank_variables = names->texts();
  return launcher;
}

std::string read_launcher_name(const Field& field) {
  std::string given = lowercase(field.text());
  std::ranges::replace(given, '_', '-');
  for (const Launcher& launcher : launchers()) {
    if (given == launcher.name || (!given.empty() && given == launcher.alias)) return launcher.name;
  }
  return launchers()[field.choice(mapped(launchers(), &Launcher::name))].name;
}

std::vector<Text> read_words(const Field& field) {
  return field.items().empty() ? std::vector<Text>{} : read_command(field);
}

}  // namespace

const std::vector<Launcher>& launchers() {
  static const Value data = parse_yaml(kLauncherData, "data/launchers.yaml");
  static const auto table = mapped(Field(data, "data/launchers.yaml").entries(), read_launcher);
  return table;
}

Variables Launcher::variables(const Job& job) const {
  const std::map<std::string, double> facts = {{"nodes", job.nodes},
                                               {"ranks_per_node", job.ranks_per_node.value_or(0)},
                                               {"in_container", job.container.has_value()},
                                               {"prefill_nodes", std::ranges::count(job.roles, "prefill")},
                                               {"decode_nodes", std::ranges::count(job.roles, "decode")}};
  Variables chosen;
  for (const Value& group : env.items()) {
    const std::string when = group["when"].text();
    if (when.empty() || Expression(when, names_in(facts), {}).holds({facts.begin(), facts.end()}))
      read_variables(Field(group["set"], name), chosen);
  }
  for (Variable& variable : chosen) {
    for (const auto& [fact, number] : facts)
      variable.value.text =
          replaced(variable.value.text, "{" + fact + "}", std::to_string(static_cast<int>(number)));
  }
  return chosen;
}

const Launcher& launcher_of(const LauncherSettings& settings) {
  const auto found = std::ranges::find(launchers(), settings.name, &Launcher::name);
  if (found == launchers().end()) throw InputError("there is no launcher " + settings.name);
  return *found;
}

LauncherSettings read_launcher_settings(const Field& field) {
  if (!field.value().is_map()) return {read_launcher_name(field)};
  LauncherSettings settings{read_launcher_name(field.at("name"))};
  const Launcher& launcher = launcher_of(settings);
  std::vector<std::string> keys = {"name"};
  if (!launcher.command.empty()) keys.insert(keys.end(), {"program", "args", "script"});
  if (launcher.is_disaggregated) keys.insert(keys.end(), {"prefill_nodes", "decode_nodes"});
  field.allow_only(keys);
  if (const auto program = field.find("program"))
    settings.program = program->value().is_list() ? read_words(*program) : std::vector{read_text(*program)};
  if (const auto args = field.find("args")) settings.args = read_words(*args);
  if (const auto script = field.find("script")) settings.script = script->boolean();
  if (const auto nodes = field.find("prefill_nodes")) settings.prefill_nodes = nodes->small_integer(1);
  if (const auto nodes = field.find("decode_nodes")) settings.decode_nodes = nodes->small_integer(1);
  return settings;
}

Value to_value(const LauncherSettings& settings) {
  Value value = Value::map({{"name", settings.name}});
  if (!settings.program.empty()) value.set("program", list_value(settings.program));
  if (!settings.args.empty()) value.set("args", list_value(settings.args));
  if (settings.script) value.set("script", true);
  if (settings.prefill_nodes) value.set("prefill_nodes", settings.prefill_nodes);
  if (settings.decode_nodes) value.set("decode_nodes", settings.decode_nodes);
  return value.entries().size() == 1 ? value["name"] : value;
}

}  // namespace paceline
