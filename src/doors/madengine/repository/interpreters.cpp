#include "doors/madengine/repository/interpreters.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::madengine {

std::vector<std::string> expand_run_options(const std::string& text, const Value& env_vars) {
  constexpr double kPatienceSeconds = 60;
  Environment variables;
  for (const auto& [name, value] : env_vars.entries()) variables[name] = python_text(value);
  const std::string script = "printf '%s\\0' - " + replaced(replaced(text, "\\\n", " "), "\n", " ");
  const Captured answer =
      run_captured({.arguments = {"sh", "-c", script}, .environment = variables}, kPatienceSeconds);
  if (!answer.status.ok())
    throw InputError("additional_docker_run_options is no valid shell text: " + printable(trim(answer.err)));
  const std::vector<std::string_view> words = split(answer.out, '\0');
  return {words.begin() + 1, words.end() - 1};
}

Value list_python_models(const fs::path& file, const std::vector<Value>& selected) {
  constexpr const char* kLister =
#include "data/list_models.py.inc"
      ;
  constexpr double kPatienceSeconds = 600;
  if (!find_program("python3", environment_variable("PATH").value_or("/usr/bin")))
    throw RunError(file.string() + " needs python3, which is not on the PATH");
  std::vector<std::string> command = {"python3", "-B", "-c", kLister, file};
  for (const Value& card : selected) command.push_back(to_json(card));
  const Captured answer = run_captured({.arguments = command}, kPatienceSeconds);
  if (!answer.status.ok())
    throw RunError(file.string() + " " + answer.status.describe() + ":\n" + std::string(trim(answer.err)));
  return parse_json(answer.out, file);
}

}  // namespace paceline::madengine
