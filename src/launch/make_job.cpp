#include "launch/make_job.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/batch_script.h"
#include "job/secrets.h"
#include "job/workload_report.h"
#include "launch/wrappers/launcher.h"
#include "launch/wrappers/profilers.h"
#include "race/settings/checks.h"
#include "race/settings/config.h"
#include "trace/capture.h"
#include "workloads/catalogue.h"

namespace paceline::launch {
namespace {

Value config_with_params(Value config, const Value& params) {
  return config.walk([&](const std::string& /*key*/, Value& value) {
    if (!value.is_string()) return Walk::kInto;
    // A value that is just one parameter takes its type too.
    const std::string text = value.text();
    const bool braced = text.starts_with('{') && text.ends_with('}');
    const Value* whole = braced ? params.find(text.substr(1, text.size() - 2)) : nullptr;
    const int line = value.line();
    value = whole != nullptr ? *whole : with_params(text, params);
    value.set_line(line);
    return Walk::kPast;
  });
}

race::Config race_config(const JobSpec& spec, const std::string& file) {
  const Value config = config_with_params(spec.config, spec.params);
  return race::read_config(Field(config, file));
}

bool is_race(const JobSpec& spec) { return spec.workload == kRaceWorkload; }

/// With a command, the name of a check is only a label.
std::optional<race::Check> built_in_check(const JobSpec& spec) {
  return spec.command.empty() ? race::find_check(spec.workload) : std::nullopt;
}

std::optional<Container> container_of(const JobSpec& spec) {
  if (spec.image.empty() && !spec.dockerfile) return std::nullopt;
  Container container = spec.container;
  // Only a dry run gets here before the build.
  container.image = spec.dockerfile ? "not-yet-built" : with_params(spec.image, spec.params);
  for (Mount& mount : container.mounts) mount.source = with_params(mount.source, spec.params);
  return container;
}

void set_shape(const JobSpec& spec, const std::string& file, Job& job) {
  const std::optional<int> fewest = fewest_ranks(spec, file);
  job.nodes = spec.nodes;
  job.fewest_ranks_per_node = (fewest.value_or(1) + spec.nodes - 1) / spec.nodes;
  if (built_in_check(spec)) {
    job.ranks_per_node = job.fewest_ranks_per_node;
    return;
  }
  switch (spec.ranks.rule) {
    case Ranks::Rule::kTotal:
      job.ranks_per_node = spec.ranks.count / spec.nodes;
      break;
    case Ranks::Rule::kPerNode:
      job.ranks_per_node = spec.ranks.count;
      break;
    case Ranks::Rule::kPerGpu:
      break;
    case Ranks::Rule::kUnstated:
      if (!fewest && spec.launcher.is_direct()) job.ranks_per_node = 1;
      if (!is_race(spec)) break;
      if (const auto preferred = race_config(spec, file).expected_local_world_size) {
        job.ranks_per_node = std::max(*preferred, job.fewest_ranks_per_node);
      }
  }
}

void take_secrets(const Experiment& experiment, Job& job) {
  for (const auto& [name, value] : all_variables(job)) {
    for (const std::string& needed : secrets_named_in(value)) {
      if (const auto secret = experiment.secrets.find(needed); secret != experiment.secrets.end())
        job.secrets.insert(*secret);
    }
  }
}

/// The path of one of Paceline's helper programs or libraries, wherever the node has them.
Text helper_on_node(const std::string& name) {
  return {Text::Kind::kExpand, std::string("${") + kHelpersVariable + "}/" + name};
}

/// Loads the recorder into the main step's processes, and samples telemetry beside them.
Job with_tracer(Job job, const TraceSettings& settings) {
  const std::string folder = std::string("${") + kTrialDirVariable + "}/" + kTraceFolder;
  const trace::CaptureVariables capture =
      trace::capture_variables(settings, folder, helper_on_node(trace::kRecorderLibrary).text);
  const auto record = [&](Step& step) {
    for (const auto& [name, value] : capture.variables)
      set_variable(step.env, name, {Text::Kind::kExpand, value});
    set_variable(step.env, "LD_PRELOAD", {Text::Kind::kExpand, capture.preload + ":${LD_PRELOAD}"});
  };
  record(job.main);
  for (std::vector<Step>* steps : {&job.before, &job.after}) {
    for (Step& step : *steps) {
      if (step.traced) record(step);
    }
  }
  if (settings.telemetry) {
    job.before.push_back({.name = "telemetry",
                          .command = {helper_on_node("paceline-telemetry"), {Text::Kind::kExpand, folder}},
                          .background = true,
                          .optional = true});
  }
  return job;
}

/// A check has a fixed number of processes, each of which visits all of its node's GPUs.
void check_built_in(race::Check check, const Case& each, const std::string& file) {
  const JobSpec& spec = each.job;
  const auto fail = [&](const std::string& message) {
    throw InputError(each.place + ": " + spec.workload + message);
  };
  if (spec.nodes > race::ranks_of(check)) {
    fail(" runs on " + count_of(race::ranks_of(check), "node") + ", not " + std::to_string(spec.nodes) +
         "; `paceline fleet` runs it on many");
  }
  if (spec.ranks != Ranks{} || spec.min_ranks || !spec.launcher.is_direct())
    fail(" visits each GPU by itself, so it takes no ranks or launcher");
  const Value config = config_with_params(spec.config, spec.params);
  race::read_check_config(check, Field(config, file));
}

void check_shape(const Case& each, const std::string& file) {
  const JobSpec& spec = each.job;
  const auto fail = [&](const std::string& message) { throw InputError(each.place + ": " + message); };
  const int fewest = fewest_ranks(spec, file).value_or(1);
  if (spec.ranks.count == 0) return;
  const bool is_total = spec.ranks.rule == Ranks::Rule::kTotal;
  const std::int64_t ranks = std::int64_t{spec.ranks.count} * (is_total ? 1 : spec.nodes);
  if (ranks % spec.nodes != 0) {
    fail(count_of(ranks, "rank") + " cannot be shared evenly among " + count_of(spec.nodes, "node"));
  }
  if (ranks / spec.nodes > kMaxRanksPerNode || ranks > kMaxRanks) {
    fail("more ranks than the limit of " + std::to_string(kMaxRanksPerNode) + " a node or " +
         std::to_string(kMaxRanks));
  }
  if (ranks < fewest) {
    fail("with these settings " + spec.workload + " needs at least " + count_of(fewest, "rank") + ", not " +
         std::to_string(ranks));
  }
}

}  // namespace

std::optional<std::string> unknown_workload(const JobSpec& spec) {
  if (!spec.command.empty() || is_race(spec) || built_in_check(spec)) return std::nullopt;
  const std::set<std::string> of_aorta = {
      "training", "inference",        "llm_determinism",  "gpu_smoke",      "hrx",
      "hrx_perf", "tokenspeed_serve", "tiny_transformer", "monarch_trainer"};
  const std::string name = printable(spec.workload);
  std::vector<std::string> others = workloads::catalogue_names();
  std::erase(others, name);
  return (of_aorta.contains(name) ? "aorta's workload \"" + name + "\" is not built into Paceline"
                                  : "unknown workload \"" + name + "\"" + did_you_mean(name, others)) +
         "; `paceline workloads` lists those that an experiment.yaml can name. For an aorta recipe, register "
         "a command under that name in the `workloads` section of a --mitigations-file";
}

std::optional<int> fewest_ranks(const JobSpec& spec, const std::string& file) {
  if (built_in_check(spec) == race::Check::kLink) return race::ranks_of(race::Check::kLink);
  return is_race(spec) ? race::minimum_ranks(race_config(spec, file)) : spec.min_ranks;
}

void check_case(const Case& each, const Experiment& experiment) {
  const JobSpec& spec = each.job;
  const auto fail = [&](const std::string& message) { throw InputError(each.place + ": " + message); };
  if (spec.command.empty() && spec.workload.empty()) fail("nothing to run: give a command or a workload");
  if (spec.workload.empty() && !spec.config.entries().empty())
    fail("config is for a workload; a command takes params");
  if (const auto check = built_in_check(spec)) check_built_in(*check, each, experiment.file);
  if (const auto problem = launcher_problem(spec, each.target ? *each.target : experiment.target))
    fail(*problem);
  if (spec.hang_timeout && !spec.trace) fail("hang_timeout watches the trace, so it needs trace: true");
  if (spec.hang_warning && !spec.trace) fail("hang_warning watches the trace, so it needs trace: true");
  if (spec.hang_warning && spec.hang_timeout && *spec.hang_warning >= *spec.hang_timeout)
    fail("hang_timeout would stop the job before hang_warning reports it; make hang_warning the shorter");
  check_shape(each, experiment.file);
  if (!spec.batch_script.empty()) {
    if (spec.nodes > 1 || spec.ranks != Ranks{} || !spec.launcher.is_direct() || container_of(spec) ||
        !spec.workload.empty())
      fail(
          "a batch script asks for its own nodes and starts its own ranks, so it takes no ranks, nodes, "
          "launcher, image or workload");
    check_batch_script(spec.batch_script, printable(spec.command[0].text));
  }

  std::set<std::string> names = {kMainStep, kLauncherStep, "telemetry", "agent", "kernel", "container"};
  const auto take = [&](const std::string& name) {
    if (!names.insert(name).second) fail("the step name " + name + " is taken");
  };
  for (const Tool& tool : spec.tools) {
    names.insert(tool_step_name(tool));
    for (const Step& step : tool.before) take(tool_step_name(tool, step));
    for (const Step& step : tool.after) take(tool_step_name(tool, step));
  }
  for (const Step& step : spec.before) take(step.name);
  for (const Step& step : spec.after) take(step.name);
}

Job make_job(const Case& of, const Experiment& experiment) {
  JobSpec spec = of.job;
  if (const auto problem = unknown_workload(spec)) throw RunError(*problem);
  fill_in_params(spec);
  Job job{.name = of.name,
          .env = spec.env,
          .before = spec.before,
          .main = {.name = kMainStep, .scope = Scope::kEachRank, .command = spec.command},
          .after = spec.after,
          .batch_script = spec.batch_script,
          .container = container_of(spec),
          .files = spec.files,
          .directory = with_params(spec.directory, spec.params),
          .timeout = spec.timeout,
          .stop_grace = spec.stop_grace,
          .idle = spec.detectors.idle};
  // A job that is meant to run until its time limit is being measured to the last.
  job.looks_at_time_limit = std::ranges::count(spec.pass.tolerate, Cause::kTimeLimit) == 0;
  // A tool that wraps the ranks may stop or trace them itself.
  job.takes_profile = spec.trace && spec.trace->profile &&
                      std::ranges::all_of(spec.tools, [](const Tool& tool) { return tool.command.empty(); });
  set_shape(spec, experiment.file, job);
  if (!job.batch_script.empty()) job.main.scope = Scope::kOnce;
  // Enroot needs the user's own HOME to start, but the container does not have that folder.
  if (uses_pyxis(job) && find_variable(job.env, "HOME") == nullptr)
    job.env.insert(job.env.begin(),
                   {"HOME", {Text::Kind::kExpand, job.container->as_root ? "/root" : "/tmp"}});

  const std::string config = to_json(config_with_params(spec.config, spec.params));
  if (is_race(spec)) {
    job.main.command = {helper_on_node("paceline-race"), config};
  } else if (built_in_check(spec)) {
    job.main.command = {helper_on_node("paceline-race"), spec.workload, config};
  } else if (!spec.workload.empty()) {
    set_variable(job.main.env, "PACELINE_CONFIG", config);
  }
  if (spec.trace) job = with_tracer(std::move(job), *spec.trace);
  job = with_tools(with_launcher(std::move(job), spec.launcher), spec.tools);
  take_secrets(experiment, job);
  return job;
}

}  // namespace paceline::launch
