#include <fmt/core.h>

#include "base/command.h"
#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/workload.h"
#include "workloads/catalogue.h"

namespace paceline::cli {
namespace {

Value parameter_value(const workloads::Parameter& each) {
  return Value::map({{"name", each.name},
                     {"type", name_of(each.type)},
                     {"default", each.fallback},
                     {"required", each.required},
                     {"choices", each.choices},
                     {"about", null_if_empty(each.about)}});
}

std::string parameters_text(const char* heading, const std::vector<workloads::Parameter>& parameters) {
  Table table({heading, "TYPE", "DEFAULT", "ABOUT"});
  for (const workloads::Parameter& each : parameters) {
    const bool is_scalar = !each.fallback.is_list() && !each.fallback.is_map();
    const std::string fallback = is_scalar ? each.fallback.text() : to_json(each.fallback);
    const std::string choices = (each.about.empty() ? "One of " : ". One of ") + join(each.choices, ", ");
    table.add_row({each.name, name_of(each.type), each.required ? "(required)" : fallback,
                   each.about + (each.choices.empty() ? "" : choices)});
  }
  return parameters.empty() ? "" : "\n" + table.to_text();
}

/// A Listing is the catalogue, or its entries of one name, in each form that the command prints.
struct Listing {
  std::optional<std::string> wanted;
  Value json = Value::map({{"format", 1}});
  std::vector<std::string> sections;
  std::vector<std::string> all_names;
};

void list_native(Listing& listing) {
  Value list = Value::list();
  Table table({"NAME", "SOURCE", "DESCRIPTION"});
  for (const auto& [name, entry] : workloads::catalogue()) {
    listing.all_names.push_back(name);
    if (name != listing.wanted.value_or(name)) continue;
    list.push(Value::map({{"name", name},
                          {"description", entry.description},
                          {"source", entry.source},
                          {"params", mapped(entry.parameters, parameter_value)},
                          {"job", entry.keys}}));
    table.add_row({name, entry.source, entry.description});
    if (!listing.wanted) continue;
    listing.sections.push_back(fmt::format("{}: {}\n{}{}", name, printable(entry.description),
                                           parameters_text("PARAMETER", entry.parameters),
                                           entry.keys.entries().empty() ? "" : "\n" + to_yaml(entry.keys)));
  }
  listing.json.set("workloads", list);
  if (!listing.wanted) listing.sections.push_back("For an experiment's `workload`:\n" + table.to_text());
}

void list_cloudai(Listing& listing) {
  const std::string place = "For a CloudAI test's `test_template_name`, with `paceline cloudai`:\n";
  Value list = Value::list();
  Table table({"NAME", "NATIVE", "DESCRIPTION"});
  for (const cloudai::Workload& each : cloudai::all_workloads()) {
    listing.all_names.push_back(each.name);
    if (each.name != listing.wanted.value_or(each.name)) continue;
    list.push(Value::map({{"name", each.name},
                          {"description", each.data["description"]},
                          {"native", each.data["native"]},
                          {"cmd_args", mapped(each.arguments, parameter_value)}}));
    table.add_row({each.name, each.data["native"].text(), each.data["description"].text()});
    if (listing.wanted)
      listing.sections.push_back(place + table.to_text() + parameters_text("CMD_ARGS", each.arguments));
  }
  listing.json.set("cloudai_templates", list);
  if (!listing.wanted) listing.sections.push_back(place + table.to_text());
}

int list_workloads(const Arguments& arguments) {
  Listing listing{.wanted = arguments.value("NAME")};
  list_native(listing);
  list_cloudai(listing);
  if (listing.wanted && listing.sections.empty()) {
    throw InputError("there is no workload \"" + printable(*listing.wanted) + "\"" +
                     did_you_mean(*listing.wanted, listing.all_names) + "; `paceline workloads` lists them");
  }
  fmt::print("{}", arguments.has("--json") ? to_pretty_json(listing.json) : join(listing.sections, "\n"));
  return kExitGood;
}

}  // namespace

Command workloads_command() {
  return {
      .name = "workloads",
      .summary = "List the workloads that an experiment or a CloudAI test can name",
      .options = {{"NAME", "", "Show this workload's parameters and steps"}, {"--json", "", "Print JSON"}},
      .footer =
          "To add your own for experiments, list files or folders in $PACELINE_WORKLOADS, separated by "
          "colons.",
      .run = list_workloads};
}

}  // namespace paceline::cli
