#include "doors/cloudai/slurm/request.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/text.h"
#include "doors/cloudai/results/folders.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workload.h"

namespace paceline::cloudai {
namespace {

/// A SlurmOption is one option of sbatch or srun, with the words that spelt it.
struct SlurmOption {
  std::string name;
  std::string value;
  std::vector<std::string> words;
};

/// Takes --name=VALUE, --name VALUE, -n VALUE and -nVALUE.
std::vector<SlurmOption> options_in(const std::string& text) {
  std::vector<SlurmOption> options;
  for (const std::string& word : split_options(text)) {
    if (!word.starts_with('-') && !options.empty()) {
      options.back().value = word;
    } else {
      const std::size_t end = std::min(word.starts_with("--") ? word.find('=') : 2, word.size());
      options.push_back({word.substr(0, end), word.substr(end + (word[end] == '=' ? 1 : 0))});
    }
    options.back().words.push_back(word);
  }
  return options;
}

int count_in(const SlurmOption& option, const System& system) {
  const auto count = parse_integer(option.value);
  if (!(count > 0) || *count > kMaxRanksPerNode)
    throw InputError(system.file + ": extra_sbatch_args: " + option.name + " needs a count");
  return static_cast<int>(*count);
}

std::string directive(const std::string& option, const std::string& value) {
  if (value.empty()) return "";
  const bool is_plain = value.find_first_of(" \t#'") == std::string::npos;
  return "#SBATCH " + option + "=" + (is_plain ? value : "\"" + value + "\"") + "\n";
}

}  // namespace

SiteOptions site_options(const System& system) {
  SiteOptions site{.tasks_per_node = system.tasks_per_node};
  for (const SlurmOption& option : options_in(system.text("extra_srun_args"))) {
    if (option.name == "--reservation") site.reservation = with_own_variables(option.value);
  }
  for (const Value& line : system.keys["extra_sbatch_args"].items()) {
    for (const SlurmOption& option : options_in(line.text())) {
      if (option.name == "--ntasks-per-node") {
        site.tasks_per_node = count_in(option, system);
      } else if (is_among(option.name, "--cpus-per-task -c")) {
        site.cpus_per_task = count_in(option, system);
      } else if (is_among(option.name, "--exclude -x")) {
        site.exclude = expand_hosts(option.value);
      } else if (is_among(option.name, "--nodelist -w")) {
        site.hosts = expand_hosts(option.value);
      } else if (is_among(option.name,
                          "--job-name -J --nodes -N --ntasks -n --output -o --error -e --array -a --wait -W "
                          "--wrap --requeue --export --test-only --jobid --clusters -M --chdir -D")) {
        site.dropped.push_back(option.name);
      } else if (option.words.size() == 2 && option.name.starts_with("--")) {
        site.passed.push_back(option.name + "=" + option.value);
      } else {
        site.passed.insert(site.passed.end(), option.words.begin(), option.words.end());
      }
    }
  }
  return site;
}

Request request_of(const TestRun& run) {
  const std::string account = run.system->text("account");
  const std::string name = run.test["name"].text();
  const std::string now = local_time("%Y%m%d_%H%M%S");
  return {.name = account.empty() ? name + "_" + now : account + "-" + name + "." + now,
          .nodes = run.nodes,
          .hosts = run.hosts,
          .exclude = run.hosts.empty() ? run.of->exclude : std::vector<std::string>{},
          .time_limit = run.time_limit,
          .tasks_per_node = std::max(site_options(*run.system).tasks_per_node.value_or(1),
                                     outline_of(run).tasks_per_node.value_or(1))};
}

Request request_of(const ScenarioPlan& plan) {
  constexpr std::int64_t kYear = std::int64_t{365} * 86'400;
  Request all{.name = "cloudai-single-sbatch"};
  std::set<std::string> hosts;
  std::set<std::string> exclude;
  std::int64_t seconds = 0;
  for (const TestCase& hook : plan.scenario->before) seconds += hook.time_limit.value_or(0);
  const std::int64_t once = seconds;
  for (const CasePlan& each : plan.cases) {
    for (const TestRun& run : each.runs) {
      const Request own = request_of(run);
      all.nodes = std::max(all.nodes, own.nodes);
      all.tasks_per_node = std::max(all.tasks_per_node, own.tasks_per_node);
      hosts.insert(own.hosts.begin(), own.hosts.end());
      exclude.insert(own.exclude.begin(), own.exclude.end());
      if (!own.time_limit) continue;
      seconds += *own.time_limit - once;
      all.time_limit = static_cast<int>(std::min(seconds, kYear));
    }
  }
  if (hosts.empty()) {
    all.exclude.assign(exclude.begin(), exclude.end());
    return all;
  }
  if (std::ssize(hosts) < all.nodes) {
    throw InputError(plan.scenario->file + ": with --single-sbatch the job gets the " +
                     count_of(std::ssize(hosts), "node") + " that the cases list, but one case needs " +
                     std::to_string(all.nodes));
  }
  all.hosts.assign(hosts.begin(), hosts.end());
  all.nodes = static_cast<int>(hosts.size());
  return all;
}

std::vector<std::string> gpu_options(const System& system) {
  if (!system.gpus_per_node || !system.slurm_counts_gpus) return {};
  const std::string count = std::to_string(*system.gpus_per_node);
  return {"--gpus-per-node=" + count, "--gres=gpu:" + count};
}

std::string sbatch_lines(const System& system, const Request& request, const fs::path& output,
                         const fs::path& errors) {
  std::string text = directive("--job-name", request.name) +
                     directive("--output", slurm_file_pattern(output)) +
                     directive("--error", slurm_file_pattern(errors)) +
                     directive("--partition", system.text("default_partition")) +
                     directive("--account", system.text("account")) +
                     directive("--reservation", site_options(system).reservation) +
                     directive("--distribution", system.text("distribution")) +
                     directive("--nodelist", join(request.hosts, ","));
  if (request.hosts.empty()) text += "#SBATCH -N " + std::to_string(request.nodes) + "\n";
  text += directive("--exclude", join(request.exclude, ","));
  for (const std::string& option : gpu_options(system)) text += "#SBATCH " + option + "\n";
  if (system.tasks_per_node) text += directive("--ntasks-per-node", std::to_string(*system.tasks_per_node));
  if (request.time_limit) text += directive("--time", time_limit_text(*request.time_limit));
  for (const Value& line : system.keys["extra_sbatch_args"].items()) text += "#SBATCH " + line.text() + "\n";
  return text;
}

Value slurm_settings(const System& system, const Request& request) {
  SiteOptions site = site_options(system);
  site.exclude.insert(site.exclude.end(), request.exclude.begin(), request.exclude.end());
  // Paceline's job has one task on each node, which must hold the processors of all of the script's.
  const int cpus = request.tasks_per_node * site.cpus_per_task.value_or(1);
  const auto asks_by_gpu = [](const std::string& word) { return word.starts_with("--cpus-per-gpu"); };
  std::vector<std::string> words = gpu_options(system);
  words.insert(words.end(), site.passed.begin(), site.passed.end());
  return without_empty(
      {{"exclusive", false},
       {"partition", system.text("default_partition")},
       {"account", system.text("account")},
       {"reservation", site.reservation},
       {"nodelist", request.hosts.empty() ? site.hosts : request.hosts},
       {"exclude", site.exclude},
       {"time", request.time_limit ? std::to_string(*request.time_limit) + "s" : ""},
       {"cpus_per_node", cpus > 1 && std::ranges::none_of(site.passed, asks_by_gpu) ? Value(cpus) : Value()},
       {"sbatch_args", words}});
}

}  // namespace paceline::cloudai
