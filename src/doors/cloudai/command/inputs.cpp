#include <algorithm>
#include <cstdlib>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "doors/cloudai/command/cloudai.h"
#include "doors/cloudai/installables.h"
#include "doors/cloudai/slurm/request.h"
#include "doors/cloudai/workload.h"
#include "driver/options.h"
#include "launch/install.h"
#include "launch/survey.h"

namespace paceline::cloudai {
namespace {

using Purpose = Inputs::Purpose;

/// How many seconds to wait for an answer from Slurm.
double patience_for(Purpose purpose) { return purpose == Purpose::kDryRun ? 5 : 60; }

NodeStates node_states(Purpose purpose, const Log& log) {
  if (purpose == Purpose::kOffline) return {};
  if (const auto nodes = launch::list_slurm_nodes(patience_for(purpose)))
    return read_node_states(*nodes, launch::list_slurm_jobs(patience_for(purpose)));
  if (purpose == Purpose::kRun)
    throw RunError("sinfo does not answer, so nodes cannot be chosen from a group");
  log.warn({"sinfo does not answer, so all nodes of a group count as idle."});
  return {};
}

bool uses_images(const ScenarioPlan& plan) {
  const auto has_image = [](const TestRun& run) {
    const Program program = outline_of(run);
    return !program.image.empty() && program.start != Program::Start::kOnSubmitHost;
  };
  return std::ranges::any_of(plan.cases,
                             [&](const CasePlan& each) { return std::ranges::any_of(each.runs, has_image); });
}

std::string file_option(const Arguments& arguments, const std::string& name, const char* variable = nullptr) {
  auto file = arguments.value(name);
  if (!file && variable != nullptr) file = environment_variable(variable);
  if (!file) throw InputError(name + " is required");
  return *file;
}

}  // namespace

std::optional<fs::path> folder_option(const Arguments& arguments, const std::string& name) {
  const auto folder = arguments.value(name);
  if (folder && !fs::is_directory(*folder)) throw InputError(name + ": there is no folder " + *folder);
  return folder;
}

fs::path hook_folder(const Arguments& arguments) {
  return folder_option(arguments, "--hook-dir").value_or("conf/hook");
}

Inputs::Inputs(const Arguments& arguments, Purpose purpose, const Log& log) {
  const std::string system_file = file_option(arguments, "--system-config", "CLOUDAI_SYSTEM_CONFIG");
  const Value system_keys = read_toml(system_file);
  system = read_system(Field(system_keys, system_file));
  const std::string scenario_file = file_option(arguments, "--test-scenario");
  const Value scenario_keys = read_toml(scenario_file);
  scenario =
      read_scenario(Field(scenario_keys, scenario_file), tests_in(folder_option(arguments, "--tests-dir")));
  // CloudAI itself ignores hooks elsewhere, and reports do not depend on them.
  if ((system.is_slurm() && !arguments.has("--result-dir")) || fs::is_directory(hook_folder(arguments)))
    add_hooks(scenario, hook_folder(arguments));
  if (const auto folder = arguments.value("--output-dir"))
    system.output = fs::absolute(*folder).lexically_normal();
  if (arguments.has("--runtime"))
    system.runtime =
        arguments.value("--runtime") == "none" ? std::nullopt : driver::chosen_runtime(arguments);

  const bool needs_states = system.is_slurm() && uses_groups(scenario) && purpose != Purpose::kInstall;
  plan = make_plan(system, scenario, needs_states ? node_states(purpose, log) : NodeStates{},
                   arguments.has("--single-sbatch"), arguments.has("--result-dir"));
  log.warn(plan.warnings);
  if (fs::is_regular_file(system.text("kube_config_path")))
    setenv("KUBECONFIG", fs::absolute(system.text("kube_config_path")).c_str(), 1);
  if (!system.is_slurm()) return;
  // As in CloudAI, cases are jobs of their own even when this is started inside an allocation.
  unsetenv("SLURM_JOB_ID");
  if (system.gpus_per_node)
    system.slurm_counts_gpus =
        purpose == Purpose::kOffline || launch::slurm_counts_gpus(patience_for(purpose));
  for (const std::string& option : site_options(system).dropped)
    log.warn({system.file + ": extra_sbatch_args: Paceline sets " + option +
              " itself or needs it unset, so it has no effect"});
  const bool touches_cluster = purpose == Purpose::kRun || purpose == Purpose::kInstall;
  if (touches_cluster && !arguments.has("--runtime") && uses_images(plan) &&
      launch::slurm_lacks_pyxis(patience_for(purpose))) {
    system.runtime = Container::Runtime::kAuto;
    log.warn(
        {"This Slurm has no Pyxis, so images run in the nodes' Docker, Podman or Apptainer. To run on the "
         "nodes themselves, give --runtime none."});
  }
}

void install_missing(const ScenarioPlan& plan, const Log& log) {
  const Descriptor lock = launch::lock_install_folder(plan.system->install);
  for (const Installable& item : installables(plan)) {
    const std::string& program = item.commands[0][0];
    if (!item.is_copy && launch::is_installed(item.path)) {
      log.write(Log::Level::kDebug, "Already installed: " + item.name);
    } else if (item.is_shared_cache && !find_program(program)) {
      log.warn({"There is no " + program + " here, so the job must download " + item.name + " itself."});
    } else {
      log.info("Installing " + item.name);
      try {
        launch::install(item.path, item.commands, item.is_shared_cache);
      } catch (const RunError& error) {
        throw RunError("cannot install " + item.name + ": " + error.what());
      }
    }
  }
}

int uninstall_scenario(const Arguments& arguments, const Log& log) {
  const Inputs inputs(arguments, Purpose::kOffline, log);
  const Descriptor lock = launch::lock_install_folder(inputs.system.install);
  for (const Installable& item : installables(inputs.plan)) {
    if (!fs::exists(item.path)) continue;
    // Other projects may use what is in Hugging Face's cache.
    log.info((item.is_shared_cache ? "Keeping " : "Removing ") + item.name);
    if (!item.is_shared_cache) launch::uninstall(item.path);
  }
  return kExitGood;
}

}  // namespace paceline::cloudai
