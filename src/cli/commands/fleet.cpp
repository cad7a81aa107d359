#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/experiments.h"
#include "driver/options.h"
#include "workloads/catalogue.h"

namespace paceline::cli {
namespace {

/// --floor takes NUMBER, or METRIC=NUMBER for each of several measures.
Value floors_from(const Arguments& arguments, Value floors) {
  for (const std::string& item : comma_items(arguments.values("--floor"))) {
    const std::size_t equals = item.rfind('=');
    const auto number = parse_number(item.substr(equals + 1));
    if (!number) throw InputError("--floor takes NUMBER or METRIC=NUMBER; not \"" + printable(item) + "\"");
    if (equals == std::string::npos) {
      floors = *number;
    } else {
      floors = (floors.is_map() ? floors : Value::map()).set(item.substr(0, equals), *number);
    }
  }
  return floors;
}

/// The options are written into the file's document, so that one reader checks both.
Value fleet_document(const Arguments& arguments) {
  const auto file = arguments.value("FILE");
  Value document =
      file ? parse_document(read_file(*file, kMaxDocumentBytes), *file, RepeatedKeys::kRefuse) : Value::map();
  if (!document.is_map())
    throw InputError(
        printable(*file) +
        ": expected an experiment. For a file of hosts, give --target '{ssh: {hostfile: FILE}}'");
  if (arguments.has("--workload") && !arguments.command.empty())
    throw InputError("give either --workload or a command after --");
  if (!file) document.set("name", "fleet");
  if (const auto workload = arguments.value("--workload")) document.set("workload", *workload);
  if (const auto nodes = arguments.integer("--nodes", 1, kMaxFleetHosts)) document.set("nodes", *nodes);
  if (const auto goal = arguments.value("--goal")) document.set("goal", parse_yaml(*goal, "--goal"));
  Value fleet = document["fleet"].is_map() ? document["fleet"] : Value::map();
  if (arguments.has("--all-pairs")) fleet.set("all_pairs", true);
  if (arguments.has("--floor")) fleet.set("floor", floors_from(arguments, fleet["floor"]));
  if (const auto rounds = arguments.integer("--min-rounds", 1)) fleet.set("min_rounds", *rounds);
  if (const auto rounds = arguments.integer("--max-rounds", 1)) fleet.set("max_rounds", *rounds);
  return document.set("fleet", std::move(fleet));
}

int run_fleet(const Arguments& arguments) {
  check_command(arguments);
  const Value document = fleet_document(arguments);
  Loaded loaded{
      workloads::read_experiment(Field(document, arguments.value("FILE").value_or("the command line")),
                                 load_registry(driver::mitigations_files(arguments)),
                                 {arguments.command.begin(), arguments.command.end()})};
  return run_loaded(std::move(loaded), arguments);
}

std::vector<Option> fleet_options() {
  std::vector<Option> options = {
      {"FILE", "", "An experiment.yaml with the target, and the job if it is your own"}};
  extend(options, experiment_options({"--target", "--out"}));
  extend(
      options,
      {{"--workload", "NAME", "Run this workload, such as nccl-tests, in place of the built-in checks"},
       {"--nodes", "N", "The nodes in each group of your job (default 1)"},
       {"--goal", "METRIC", "Compare nodes by this metric, or by '{maximize: METRIC}'"},
       {"--floor", "[METRIC=]NUMBER", "A node that does worse is slow, whatever its peers do", false, true},
       {"--all-pairs", "", "Try every pair of nodes, so that no bad link is missed"},
       {"--min-rounds", "N", "The fewest trials of each node (default 8, and fewer with a goal)"},
       {"--max-rounds", "N", "The most rounds of one check (default 60)"}});
  extend(options, experiment_options({"--ranks", "--timeout", "--hang-timeout", "--hook", "--runtime",
                                      "--seed", "--junit", "--dry-run"}));
  return options;
}

}  // namespace

Command fleet_command() {
  return {.name = "fleet",
          .summary = "Test the nodes of a cluster, and say which to drain and why",
          .options = fleet_options(),
          .takes_command = true,
          .footer =
              "With no workload or command, it checks compute, memory, the network and corruption:\n"
              "  paceline fleet --target '{slurm: {partition: gpu}}'\n"
              "With one, it runs that on groups of nodes:\n"
              "  paceline fleet --target slurm --nodes 8 -- python3 flaky.py",
          .run = run_fleet};
}

}  // namespace paceline::cli
