#include <algorithm>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/aorta/collectors.h"
#include "doors/aorta/recipe.h"
#include "job/workload_report.h"
#include "race/settings/config.h"

namespace paceline::aorta {
namespace {

void warn(Recipe& recipe, std::string warning) {
  if (std::ranges::count(recipe.warnings, warning) == 0) recipe.warnings.push_back(std::move(warning));
}

Value race_config(const Cell& cell, Recipe& recipe) {
  const std::vector<std::string> keys = race::config_keys();
  Value config = cell.config;
  for (const Value::Entry& entry : cell.config.entries()) {
    if (std::ranges::count(keys, entry.key) > 0) continue;
    warn(recipe, "race has no setting " + printable(entry.key) + did_you_mean(entry.key, keys) +
                     ", so it is dropped.");
    config.erase(entry.key);
  }
  return config;
}

void set_environment(const Cell& cell, JobSpec& job) {
  for (const auto& [field, value] : cell.environment.fields) {
    if (field == "docker") {
      job.image = value;
    } else if (field == "venv") {
      job.before.push_back({.name = "find_venv",
                            .scope = Scope::kEachRank,
                            .command = {"/bin/ls", "-d", "--", value + "/bin"}});
      set_variable(job.env, "VIRTUAL_ENV", value);
      set_variable(job.env, "PATH", {Text::Kind::kExpand, replaced(value, "$", "$$") + "/bin:${PATH}"});
    } else if (job.workload == kRaceWorkload) {
      throw InputError(cell.place + ": race cannot run in an environment with " + field);
    } else {
      // Only the workload knows what to do with an emulator or a build target.
      job.config.set("_aorta_" + field, value);
    }
  }
}

void set_workload_job(const Cell& cell, const Registry& registry, Recipe& recipe, JobSpec& job) {
  set_workload(recipe.workload, registry, job);
  const bool is_race = recipe.workload == kRaceWorkload;
  job.config = is_race ? race_config(cell, recipe) : Value(cell.config).set("steps", cell.steps);
  if (cell.collectors.entries().empty()) return;
  if (is_race) {
    warn(recipe, "collect has no effect on race.");
  } else {
    job.config.set("_aorta_collect", cell.collectors);
  }
}

std::string env_file(const Cell& cell, Recipe& recipe) {
  Variables variables = cell_variables(cell);
  std::ranges::sort(variables, {}, &Variable::name);
  std::string lines;
  for (const auto& [name, value] : variables) {
    if (value.kind != Text::Kind::kLiteral || is_secret_name(name) || has_url_password(value.text)) {
      warn(recipe, name + " is passed to the command but not written to probe.env.");
    } else if (value.text.find_first_of("\r\n") != std::string::npos) {
      throw InputError(cell.place + ": " + name +
                       " has a line break, which probe.env cannot hold; use env_passthrough_mode: inherit");
    } else {
      lines += name + "=" + value.text + "\n";
    }
  }
  return lines;
}

void set_probe_job(const Cell& cell, const std::vector<std::string>& command, Recipe& recipe, JobSpec& job) {
  constexpr double kAortasGrace = 10;
  constexpr const char* kProbeEnvFile = "probe.env";
  const std::string folder = std::string("${") + kTrialDirVariable + "}";
  if (!command.empty()) job.command = with_collectors(cell.collectors, {command.begin(), command.end()});
  job.timeout = recipe.timeout;
  job.stop_grace = kAortasGrace;
  job.detectors = recipe.detectors;
  set_variable(job.env, "AORTA_ARTIFACT_DIR", {Text::Kind::kExpand, folder});
  if (!recipe.writes_env_file) return;
  job.files[kProbeEnvFile] = env_file(cell, recipe);
  set_variable(job.env, "AORTA_ENV_FILE", {Text::Kind::kExpand, folder + "/" + kProbeEnvFile});
}

}  // namespace

Variables cell_variables(const Cell& cell) {
  JobSpec job{.env = cell.environment.variables};
  apply_mitigations(cell.mitigations, cell.place, job);
  for (const auto& [name, value] : cell.extra_env) set_variable(job.env, name, value);
  return job.env;
}

Experiment to_experiment(Recipe& recipe, const Registry& registry, const std::vector<std::string>& command) {
  if (!recipe.is_probe && !command.empty())
    throw InputError(recipe.file + ": a command after -- needs a recipe with mode: probe");
  Experiment experiment{.name = shortened(recipe.ticket.value_or(recipe.workload), 200),
                        .file = recipe.file,
                        .baseline = recipe.baseline,
                        .design = Fixed{recipe.trials, recipe.stop_after},
                        .confound_threshold = recipe.threshold,
                        .retain = recipe.retain};
  for (const Cell& cell : recipe.cells) {
    Case& added = experiment.cases.emplace_back(Case{.name = cell.name, .place = cell.place});
    if (cell.trials != recipe.trials) added.trials = cell.trials;
    apply_mitigations(cell.mitigations, cell.place, added.job);
    added.job.env = cell_variables(cell);
    if (recipe.is_probe) {
      set_probe_job(cell, command, recipe, added.job);
    } else {
      set_workload_job(cell, registry, recipe, added.job);
    }
    set_environment(cell, added.job);
  }
  return experiment;
}

}  // namespace paceline::aorta
