#include "launch/wrappers/launcher.h"

#include <algorithm>

#include "base/text.h"

namespace paceline::launch {
namespace {

void add_table_words(std::string_view text, std::vector<Text>& words) {
  for (const std::string_view word : split(text, ' ')) {
    const bool has_variable = word.find("${") != std::string_view::npos;
    if (!word.empty())
      words.emplace_back(has_variable ? Text::Kind::kExpand : Text::Kind::kLiteral, std::string(word));
  }
}

/// The first node is a proxy, and by default two in five of the rest do the prefill.
int prefill_nodes(const LauncherSettings& settings, int nodes) {
  if (settings.prefill_nodes) return *settings.prefill_nodes;
  return settings.decode_nodes ? nodes - 1 - *settings.decode_nodes : std::max(1, 2 * (nodes - 1) / 5);
}

/// Puts the defaults before the user's own variables, which may use them or replace them.
void add_defaults(Variables defaults, Variables& variables) {
  std::erase_if(defaults,
                [&](const Variable& each) { return find_variable(variables, each.name) != nullptr; });
  variables.insert(variables.begin(), defaults.begin(), defaults.end());
}

Text as_one_text(const std::vector<Text>& words) {
  std::vector<std::string> parts;
  parts.reserve(words.size());
  for (const Text& word : words)
    parts.push_back(word.kind == Text::Kind::kLiteral ? replaced(word.text, "$", "$$") : word.text);
  return {Text::Kind::kExpand, join(parts, " ")};
}

std::optional<std::string> split_problem(const LauncherSettings& settings, int nodes) {
  if (nodes < 3) return settings.name + " needs at least 3 nodes: a proxy, a prefill node and a decode node";
  const int prefill = prefill_nodes(settings, nodes);
  const int decode = nodes - 1 - prefill;
  if (prefill >= 1 && decode >= 1 && decode == settings.decode_nodes.value_or(decode)) return std::nullopt;
  return "prefill_nodes, decode_nodes and one proxy must add up to the " + count_of(nodes, "node");
}

}  // namespace

std::vector<Text> launcher_command(const LauncherSettings& settings, int nodes) {
  const Launcher& launcher = launcher_of(settings);
  std::vector<Text> words;
  add_table_words(
      nodes == 1 && !launcher.one_node_command.empty() ? launcher.one_node_command : launcher.command, words);
  if (words.empty()) return words;
  if (!settings.program.empty()) {
    words.erase(words.begin());
    words.insert(words.begin(), settings.program.begin(), settings.program.end());
  }
  words.insert(words.end(), settings.args.begin(), settings.args.end());
  return words;
}

std::optional<std::string> launcher_problem(const JobSpec& spec, const Target& target) {
  const LauncherSettings& settings = spec.launcher;
  if (settings.is_direct()) return std::nullopt;
  const Launcher& launcher = launcher_of(settings);
  const std::vector<Text> command = launcher_command(settings, spec.nodes);
  if (spec.workload == kRaceWorkload && (command.empty() || settings.script))
    return "race is one rank, but this launcher runs its command once on each node";
  if (!command.empty() && !spec.command.empty() && spec.command[0] == launcher.program())
    return "the launcher " + settings.name + " is put before the command; leave " + spec.command[0].text +
           " out of that";
  const bool in_container = !spec.image.empty() || spec.dockerfile;
  // Only pods have an ssh server beside the ranks, and srun cannot start a rank in a container at all.
  const bool reaches_nodes = spec.nodes == 1 || std::holds_alternative<KubernetesTarget>(target.settings);
  if (in_container && launcher.scope == Scope::kOnce && (!reaches_nodes || launcher.program() == "srun"))
    return settings.name +
           " cannot start ranks in the containers of other nodes; choose the launcher direct or torchrun";
  const auto would_split = [](const Text& word) {
    return word.kind == Text::Kind::kShell || word.text.find_first_of(" \t\n*?") != std::string::npos;
  };
  if (settings.script && std::ranges::any_of(command, would_split))
    return "a script splits $PACELINE_RUNNER into words, so the launcher's args must be plain words";
  return launcher.is_disaggregated ? split_problem(settings, spec.nodes) : std::nullopt;
}

Job with_launcher(Job job, const LauncherSettings& settings) {
  if (settings.is_direct()) return job;
  const Launcher& launcher = launcher_of(settings);
  if (launcher.is_disaggregated) {
    job.roles.assign(static_cast<std::size_t>(job.nodes), "decode");
    job.roles[0] = "proxy";
    std::fill_n(job.roles.begin() + 1, prefill_nodes(settings, job.nodes), "prefill");
  }
  add_defaults(launcher.variables(job), job.env);
  // torchrun and DeepSpeed would have started Python themselves.
  if (job.main.command.at(0).text.ends_with(".py"))
    job.main.command.insert(job.main.command.begin(), {"python3", "-u"});
  std::vector<Text> command = launcher_command(settings, job.nodes);
  if (command.empty() || settings.script) {
    job.main.scope = launcher.scope;
    add_defaults({{"PACELINE_RUNNER", as_one_text(command)}}, job.env);
  } else {
    add_table_words(launcher.for_any_program, command);
    job.launcher = {{.name = kLauncherStep, .scope = launcher.scope, .command = command},
                    launcher.rank_variables};
  }
  return job;
}

}  // namespace paceline::launch
