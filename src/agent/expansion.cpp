#include "agent/expansion.h"

#include "base/errors.h"
#include "base/text.h"
#include "job/job.h"
#include "job/secrets.h"

namespace paceline::launch {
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

std::string escape_for_expansion(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  return escaped;
}

}  // namespace paceline::launch
