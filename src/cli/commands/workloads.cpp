#include <fmt/core.h>

#include "base/command.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "workloads/catalogue.h"

namespace paceline::cli {
namespace {

Value entry_value(const std::string& name, const workloads::Entry& entry) {
  Value params = Value::list();
  for (const workloads::Parameter& each : entry.parameters) {
    params.push(Value::map({{"name", each.name},
                            {"type", name_of(each.type)},
                            {"default", each.fallback},
                            {"required", each.required},
                            {"choices", each.choices},
                            {"about", null_if_empty(each.about)}}));
  }
  return Value::map({{"name", name},
                     {"description", entry.description},
                     {"source", entry.source},
                     {"params", params},
                     {"job", entry.keys}});
}

std::string entry_text(const std::string& name, const workloads::Entry& entry) {
  const std::string title = fmt::format("{}: {}\n", name, printable(entry.description));
  Table table({"PARAMETER", "TYPE", "DEFAULT", "ABOUT"});
  for (const workloads::Parameter& each : entry.parameters) {
    const std::string fallback = each.fallback.is_list() ? to_json(each.fallback) : each.fallback.text();
    const std::string choices = (each.about.empty() ? "One of " : ". One of ") + join(each.choices, ", ");
    table.add_row({each.name, name_of(each.type), each.required ? "(required)" : fallback,
                   each.about + (each.choices.empty() ? "" : choices)});
  }
  return title + (entry.parameters.empty() ? "" : "\n" + table.to_text()) +
         (entry.keys.entries().empty() ? "" : "\n" + to_yaml(entry.keys));
}

int list_workloads(const Arguments& arguments) {
  const auto wanted = arguments.value("NAME");
  if (wanted && !workloads::catalogue().contains(*wanted)) {
    throw InputError("there is no workload \"" + printable(*wanted) + "\"" +
                     did_you_mean(*wanted, workloads::catalogue_names()) +
                     "; `paceline workloads` lists them");
  }
  Value list = Value::list();
  Table table({"NAME", "SOURCE", "DESCRIPTION"});
  for (const auto& [name, entry] : workloads::catalogue()) {
    if (name == wanted.value_or(name)) list.push(entry_value(name, entry));
    table.add_row({name, entry.source, entry.description});
  }
  fmt::print("{}", arguments.has("--json") ? to_pretty_json(Value::map({{"format", 1}, {"workloads", list}}))
                   : wanted                ? entry_text(*wanted, workloads::catalogue().at(*wanted))
                                           : table.to_text());
  return kExitGood;
}

}  // namespace

Command workloads_command() {
  return {
      .name = "workloads",
      .summary = "List the workloads that an experiment can name",
      .options = {{"NAME", "", "Show this workload's parameters and steps"}, {"--json", "", "Print JSON"}},
      .footer = "To add your own, list files or folders in $PACELINE_WORKLOADS, separated by colons.",
      .run = list_workloads};
}

}  // namespace paceline::cli
