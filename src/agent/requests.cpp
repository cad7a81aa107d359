#include "agent/requests.h"

#include <cstdlib>

#include "base/errors.h"
#include "base/text.h"
#include "job/secrets.h"
#include "job/workload_report.h"

namespace paceline::agent {
namespace {

std::string expand_names(std::string_view text, const Environment& variables) {
  std::string result;
  while (!text.empty()) {
    const auto close = text.starts_with("${") ? text.find('}') : std::string_view::npos;
    if (close != std::string_view::npos) {
      const auto variable = variables.find(std::string(text.substr(2, close - 2)));
      if (variable != variables.end()) result += variable->second;
      text.remove_prefix(close + 1);
    } else {
      result += text[0];
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
    }
  }
  return result;
}

// A here-document expands $NAME and $(...) but leaves quotes, spaces and wildcards alone.
std::string expand_by_shell(const std::string& text, const Environment& variables,
                            const fs::path& directory) {
  constexpr double kLimitSeconds = 60;
  std::string delimiter = "END_OF_VALUE";
  while (text.find(delimiter) != std::string::npos) delimiter += "_";
  const auto path = variables.find("PATH");
  const auto bash = find_program("bash", path == variables.end() ? "/bin" : path->second);
  // The dot keeps a final backslash from joining the delimiter's line.
  const std::string script = "command -p cat <<" + delimiter + "\n" + text + ".\n" + delimiter + "\n";
  const Captured captured = run_captured({.arguments = {bash.value_or("/bin/sh"), "-c", script},
                                          .environment = variables,
                                          .directory = directory},
                                         kLimitSeconds);
  if (!captured.status.ok() || !captured.out.ends_with(".\n")) {
    throw RunError("cannot expand " + shell_quote(text) + ": " +
                   (captured.timed_out ? "it took over a minute" : std::string(trim(captured.err))));
  }
  return captured.out.substr(0, captured.out.size() - 2);
}

void set_variables(const Job& job, const Variables& list, Environment& variables) {
  for (const auto& [name, value] : list) {
    variables.insert_or_assign(name, resolve(value, variables, job.secrets, job.directory));
  }
}

bool is_script(const std::vector<Text>& words) {
  return words.size() > 2 && words[0] == "bash" && words[1] == "-c";
}

std::string search_path_of(const Environment& variables) {
  const auto path = variables.find("PATH");
  return path == variables.end() ? "/usr/bin:/bin" : path->second;
}

void add_words(const Job& job, const std::vector<Text>& words, SpawnRequest& request) {
  const std::size_t first = request.arguments.size();
  for (const Text& word : words)
    request.arguments.push_back(resolve(word, request.environment, {}, job.directory));
  // Small images have no bash, and most one-line scripts do not need it.
  if (is_script(words) && !find_program("bash", search_path_of(request.environment)))
    request.arguments[first] = "/bin/sh";
}

/// A path or an expansion is not looked for: starting it will tell.
bool has_program(const std::vector<Text>& command, const std::string& search_path) {
  return command.empty() || is_script(command) || command[0].kind != Text::Kind::kLiteral ||
         find_program(command[0].text, search_path);
}

void add_tool(const Job& job, const Tool& tool, const std::string& owner, SpawnRequest& request) {
  Environment& variables = request.environment;
  const fs::path folder = fs::path(variables[kTrialDirVariable]) / kProfilesFolder / tool.name / owner;
  make_directories(folder);
  variables[kProfileDirVariable] = folder;
  set_variables(job, tool.env, variables);
  const std::vector<Text>* command = usable_command(tool, search_path_of(variables));
  if (command == nullptr) {
    throw RunError(missing_tool_message(tool) + ", which is not on the PATH " +
                   (job.container ? "in the image " + job.container->image : "of " + host_name()));
  }
  add_words(job, *command, request);
}

}  // namespace

std::string resolve(const Text& text, const Environment& variables, const Environment& secrets,
                    const fs::path& directory) {
  const auto value_of = [&](const std::string& name) {
    const auto secret = secrets.find(name);
    if (secret == secrets.end()) throw RunError("the secret " + name + " did not reach this node");
    return secret->second;
  };
  if (text.kind == Text::Kind::kLiteral) return text.text;
  if (text.kind == Text::Kind::kSecret) return value_of(text.text);
  Environment known = variables;
  for (const std::string& name : secrets_named_in(text))
    known[std::string(kSecretPrefix) + name] = value_of(name);
  return text.kind == Text::Kind::kExpand ? expand_names(text.text, known)
                                          : expand_by_shell(text.text, known, directory);
}

Environment rank_variables(int rank, int ranks_per_node, int nodes) {
  const std::string size = std::to_string(ranks_per_node * nodes);
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", size},
          {"LOCAL_RANK", std::to_string(rank % ranks_per_node)},
          {"LOCAL_WORLD_SIZE", std::to_string(ranks_per_node)},
          {"GROUP_RANK", std::to_string(rank / ranks_per_node)},
          {"GROUP_WORLD_SIZE", std::to_string(nodes)},
          {"ROLE_NAME", "default"},
          {"ROLE_RANK", std::to_string(rank)},
          {"ROLE_WORLD_SIZE", size}};
}

void keep_only_variables(const Environment& kept) {
  for (const auto& variable : current_environment()) {
    if (!kept.contains(variable.first)) unsetenv(variable.first.c_str());
  }
}

SpawnRequest request_for(const Job& job, const std::vector<Text>& command, const Step& step,
                         Environment variables) {
  SpawnRequest request{.environment = std::move(variables), .directory = job.directory};
  set_variables(job, job.env, request.environment);
  set_variables(job, step.env, request.environment);
  add_words(job, command, request);
  return request;
}

SpawnRequest main_request(const Job& job, Environment variables, const std::string& owner) {
  SpawnRequest request = request_for(job, {}, job.main, std::move(variables));
  for (const Tool& tool : job.tools) add_tool(job, tool, owner, request);
  add_words(job, job.main.command, request);
  return request;
}

const std::vector<Text>* usable_command(const Tool& tool, const std::string& search_path) {
  if (has_program(tool.command, search_path)) return &tool.command;
  return !tool.fallback.empty() && has_program(tool.fallback, search_path) ? &tool.fallback : nullptr;
}

std::string missing_tool_message(const Tool& tool) {
  return "the tool " + tool.name + " needs " + tool.command[0].text +
         (tool.fallback.empty() ? "" : " or " + tool.fallback[0].text);
}

}  // namespace paceline::agent
