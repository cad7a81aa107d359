#include "doors/aorta/output.h"

#include <map>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/units.h"
#include "doors/aorta/recipe.h"
#include "doors/aorta/trials.h"
#include "engine/run_folder.h"

namespace paceline::aorta {
namespace {

constexpr const char* kTimePattern = "%Y-%m-%dT%H-%M-%S";

/// The first node's snapshot, as aorta has it, with every host's under `nodes`.
void add_snapshots(const std::vector<TrialView>& trials, Value& environment) {
  for (const TrialView& trial : trials) {
    for (const NodeRecord& node : trial.nodes) {
      if (environment["nodes"].find(node.host) != nullptr) continue;
      if (environment.is_null()) environment = snapshot_value(node.environment);
      environment.set("nodes", Value(environment["nodes"]).set(node.host, snapshot_value(node.environment)));
    }
  }
}

Value stop_after_value(const Recipe& recipe) {
  if (!recipe.stop_after) return {};
  return Value::map({{"events", recipe.stop_after->events},
                     {"max_trials", recipe.trials},
                     {"event_verdict", kVerdictNames[recipe.stop_after->status]}});
}

}  // namespace

fs::path matrix_folder(const fs::path& out, const Recipe& recipe) {
  fs::path ticket = out / slug(recipe.ticket.value_or(kNoTicket));
  if (recipe.is_probe) return ticket;
  return engine::new_folder(ticket / slug(recipe.workload) / format_utc(unix_seconds(), kTimePattern));
}

void write_inputs(const Recipe& recipe, const Invocation& invocation, const fs::path& folder) {
  write_file_atomically(folder / kResolvedRecipeFile, to_yaml(without_secrets(recipe.document)));
  write_json(folder / "host_env.json", local_snapshot());
  write_json(
      folder / kInvocationFile,
      Value::map({{"format", 1}, {"recipe_source", invocation.source}, {"command", invocation.command}}));
  for (const fs::path& sidecar : invocation.sidecars) {
    const Value document = read_document(sidecar);
    const Value safe = without_secrets(document);
    make_directories(folder / "sidecars");
    write_file_atomically(folder / "sidecars" / sidecar.filename(),
                          safe == document ? read_file(sidecar) : to_pretty_json(safe));
  }
  Value environments;
  for (const Cell& cell : recipe.cells) {
    if (!cell.is_inline) continue;
    Value fields = Value::map({{"docker", cell.environment.fields.at("docker")}});
    if (!cell.environment.variables.empty())
      fields.set("env", without_secrets(to_value(cell.environment.variables)));
    environments.set(cell.environment_name, fields);
  }
  if (!environments.is_null())
    write_json(folder / "inline_environments.sidecar.json",
               Value::map({{"version", 1}, {"environments", environments}}));
}

bool has_same_tuning_variables(const fs::path& folder) {
  const fs::path path = folder / "host_env.json";
  return !fs::exists(path) || read_document(path)["env_vars"] == local_snapshot()["env_vars"];
}

void write_matrix(const Recipe& recipe, const Invocation& invocation, const driver::Run& run,
                  const engine::Result& result) {
  const fs::path& folder = run.folder();
  Value::List cells(recipe.cells.size());
  std::map<std::string, Value> environments;
  const auto add_cell = [&](std::size_t index, const Value* baseline) {
    const Cell& cell = recipe.cells[index];
    const std::vector<TrialView> trials = view_trials(cell, index, run.state(), folder);
    const fs::path cell_folder = recipe.is_probe ? folder / cell.name : folder / "cells" / cell.name;
    Value paths = Value::list();
    for (const TrialView& trial : trials)
      paths.push(write_trial_files(trial, cell, recipe, invocation.command, cell_folder).string());
    add_snapshots(trials, environments[cell.environment_name]);
    cells[index] = cell_value(cell, recipe, trials, result.cases[index], baseline).set("trial_paths", paths);
  };
  add_cell(recipe.baseline, nullptr);
  for (std::size_t index = 0; index < cells.size(); ++index) {
    if (index != recipe.baseline) add_cell(index, &cells[recipe.baseline]);
  }
  for (const auto& [name, snapshot] : environments) {
    const Value stub =
        Value::map({{"name", name}, {"snapshot_captured", false}, {"skip_reason", "no trial started in it"}});
    write_json(folder / "environments" / slug(name) / "env.json", snapshot.is_null() ? stub : snapshot);
  }

  std::vector<std::string> warnings = recipe.warnings;
  const engine::CaseResult& baseline = result.cases[recipe.baseline];
  if (baseline.passed + baseline.failed == 0)
    warnings.push_back("The baseline " + baseline.name + " has no valid trial, so nothing can be compared.");
  const Value matrix =
      Value::map({{"schema_version", 1},
                  {"workload", recipe.workload},
                  {"ticket", recipe.ticket},
                  {"trials_per_cell", recipe.trials},
                  {"steps_per_trial", recipe.steps},
                  {"run_timestamp", format_utc(run.identity().started, kTimePattern)},
                  {"baseline_cell", baseline.name},
                  {"confound", Value::map({{"threshold", recipe.threshold},
                                           {"baseline_cell_configured", recipe.configured_baseline}})},
                  {"stop_after", stop_after_value(recipe)},
                  {"warnings", warnings},
                  {"recipe_source", invocation.source},
                  {"answer", result.answer},
                  {"cells", std::move(cells)}});
  write_json(folder / "matrix.json", matrix);
  write_file_atomically(folder / "matrix.md", matrix_markdown(matrix, recipe.is_probe));
  write_file_atomically(folder / "perf.md", perf_markdown(matrix));
}

void rewrite_matrix(const driver::Run& run, const engine::Result& result) {
  const fs::path& folder = run.folder();
  const Value stored = read_document(folder / kInvocationFile);
  const Field root(stored, folder / kInvocationFile);
  root.check_format(1);
  Invocation invocation{.source = root.at("recipe_source").value(), .command = root.at("command").texts()};
  if (const auto path = root.at("recipe_source").find("path")) invocation.source.set("path", path->text());
  invocation.sidecars = folder_entries(folder / "sidecars");
  const fs::path recipe = folder / kResolvedRecipeFile;
  write_matrix(read_recipe(read_document(recipe), recipe, load_registry(invocation.sidecars)), invocation,
               run, result);
}

}  // namespace paceline::aorta
