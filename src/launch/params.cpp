#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/space.h"
#include "launch/make_job.h"

namespace paceline::launch {
namespace {

constexpr std::string_view kQuotedEnd = ":q}";

/// A Placeholder is a `{name}` or `{name:q}` in a text.
struct Placeholder {
  const Value::Entry* param;
  bool is_quoted;
  std::size_t size;
};

std::optional<Placeholder> placeholder_at(std::string_view text, std::size_t at, const Value& params) {
  if (text[at] != '{' || (at > 0 && text[at - 1] == '$')) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  for (const std::string_view end : {std::string_view("}"), kQuotedEnd}) {
    for (const Value::Entry& param : params.entries()) {
      if (rest.starts_with(param.key) && rest.substr(param.key.size()).starts_with(end))
        return Placeholder{&param, end == kQuotedEnd, 1 + param.key.size() + end.size()};
    }
  }
  return std::nullopt;
}

/// A Context is the kind of quoting that holds at a place in shell text.
enum class Context { kBare, kSingleQuotes, kDoubleQuotes, kHereDocument, kComment };

/// A ShellReader follows a script's quotes, comments and $(...), well enough for a warning.
class ShellReader {
 public:
  explicit ShellReader(Context outermost) : open_{outermost} {}

  Context context() const { return open_.back(); }

  /// Returns how many characters it took, from `at` on.
  std::size_t read(std::string_view text, std::size_t at) {
    const char c = text[at];
    const Context now = context();
    if (now == Context::kSingleQuotes || now == Context::kComment) {
      if (c == (now == Context::kComment ? '\n' : '\'')) open_.pop_back();
      return 1;
    }
    if (c == '\\') return text.substr(at).starts_with("\\{") ? 1 : 2;
    if (text.substr(at).starts_with("$(")) return open_.push_back(Context::kBare), 2;
    if (now == Context::kDoubleQuotes && c == '"') open_.pop_back();
    if (now != Context::kBare) return 1;
    if (c == '\'') open_.push_back(Context::kSingleQuotes);
    if (c == '"') open_.push_back(Context::kDoubleQuotes);
    if (c == '(') open_.push_back(Context::kBare);
    if (c == ')' && open_.size() > 1) open_.pop_back();
    if (c == '#' && (at == 0 || trim(text.substr(at - 1, 1)).empty())) open_.push_back(Context::kComment);
    return 1;
  }

 private:
  std::vector<Context> open_;
};

std::string_view syntax_in(Context context) {
  switch (context) {
    case Context::kBare:
      return "\n'\"\\$`;&|<>()*?[";
    case Context::kSingleQuotes:
      return "'";
    case Context::kDoubleQuotes:
      return "\"\\$`";
    case Context::kHereDocument:
      return "\\$`";
    case Context::kComment:
      break;
  }
  return "\n";
}

/// A shell acts on "#" and "~" only where a word or an assigned value starts, and on braces only around a
/// list.
bool has_syntax_by_place(const std::string& value, char before) {
  const std::string text = before + value;
  const auto follows = [&](char mark, std::string_view starts) {
    return std::ranges::any_of(
        starts, [&](char start) { return text.find(std::string{start, mark}) != std::string::npos; });
  };
  const std::string braced = value.substr(std::min(value.find('{'), value.size()));
  return follows('#', " \t\n;&|()") || follows('~', " \t\n;&|()<>=:") ||
         braced.find(',') != std::string::npos || braced.find("..") != std::string::npos;
}

/// A Warning says that a shell will not take a parameter's value as plain text.
struct Warning {
  std::string text;
  /// The value is only split into words, which may well be meant.
  bool is_mild = false;
};

/// `before` is the character before the placeholder.
std::optional<Warning> warning_for(const Placeholder& found, Context context, char before) {
  const std::string& name = found.param->key;
  const std::string value = found.param->value.text();
  const bool is_bare = context == Context::kBare;
  const bool is_sound = found.is_quoted && context != Context::kComment
                            ? is_bare || shell_quote(value) == value
                            : value.find_first_of(syntax_in(context)) == std::string::npos &&
                                  !(is_bare && has_syntax_by_place(value, before));
  const bool is_split = is_bare && !found.is_quoted && value.find_first_of(" \t") != std::string::npos;
  if (is_sound && !is_split) return std::nullopt;
  const std::string lead =
      fmt::format("the parameter {} has the value \"{}\", which is pasted into shell text", name,
                  shortened(printable(value), 60));
  if (is_sound) {
    return Warning{fmt::format("{} and will be split into words. If it is meant as one word, write {{{}:q}}.",
                               lead, name),
                   true};
  }
  const std::string remedy =
      context == Context::kHereDocument
          ? fmt::format("set a variable to \"{{{}}}\" and use that in the {{shell: ...}} value", name)
          : fmt::format("write {{{}:q}}{}", name, is_bare ? "" : " outside any quotes");
  return Warning{
      fmt::format("{} and holds shell syntax. If it is meant as one word, unchanged, {}.", lead, remedy)};
}

/// Keeps one warning for each parameter: the first that is not mild, or else the first.
void find_warnings(std::string_view text, Context outermost, const Value& params,
                   std::map<std::string, Warning>& by_param) {
  ShellReader reader(outermost);
  for (std::size_t at = 0; at < text.size();) {
    const auto found = placeholder_at(text, at, params);
    const char before = at == 0 ? ' ' : text[at - 1];
    if (const auto warning = found ? warning_for(*found, reader.context(), before) : std::nullopt) {
      Warning& kept = by_param.emplace(found->param->key, *warning).first->second;
      if (kept.is_mild && !warning->is_mild) kept = *warning;
    }
    at += found ? found->size : reader.read(text, at);
  }
}

/// Visits each word of the job's commands and each value of its variables. A script is the text of `sh -c`.
void visit_texts(JobSpec& spec, const std::function<void(Text& text, bool is_script)>& visit) {
  const auto visit_words = [&](std::vector<Text>& words) {
    const bool has_script = words.size() > 2 && (words[0] == "bash" || words[0] == "sh") && words[1] == "-c";
    for (Text& word : words) visit(word, has_script && &word == &words[2]);
  };
  const auto visit_values = [&](Variables& variables) {
    for (Variable& variable : variables) visit(variable.value, false);
  };
  visit_words(spec.command);
  visit_values(spec.env);
  visit_words(spec.launcher.args);
  std::vector<std::vector<Step>*> lists = {&spec.before, &spec.after};
  for (Tool& tool : spec.tools) {
    for (std::vector<Text>* words : {&tool.command, &tool.fallback, &tool.service}) visit_words(*words);
    visit_values(tool.env);
    lists.insert(lists.end(), {&tool.before, &tool.after});
  }
  for (std::vector<Step>* steps : lists) {
    for (Step& step : *steps) {
      visit_words(step.command);
      visit_values(step.env);
      if (step.ready) visit_words(step.ready->command);
    }
  }
}

}  // namespace

std::string with_params(std::string_view text, const Value& params) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    if (const auto found = placeholder_at(text, at, params)) {
      const std::string value = found->param->value.text();
      result += found->is_quoted ? shell_quote(value) : value;
      at += found->size;
    } else {
      result += text[at++];
    }
  }
  return result;
}

void fill_in_params(JobSpec& spec) {
  visit_texts(spec, [&](Text& text, bool /*is_script*/) {
    if (text.kind != Text::Kind::kSecret) text.text = with_params(text.text, spec.params);
  });
}

std::vector<std::string> shell_syntax_warnings(const Experiment& experiment) {
  std::map<std::string, Warning> by_param;
  for (Case& each : cases_to_check(experiment)) {
    visit_texts(each.job, [&](const Text& text, bool is_script) {
      if (is_script) find_warnings(text.text, Context::kBare, each.job.params, by_param);
      if (text.kind == Text::Kind::kShell)
        find_warnings(text.text, Context::kHereDocument, each.job.params, by_param);
    });
  }
  return mapped(by_param, [](const auto& each) { return each.second.text; });
}

}  // namespace paceline::launch
