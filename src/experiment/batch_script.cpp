#include "experiment/batch_script.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/text.h"

namespace paceline {
namespace {

constexpr std::string_view kDirective = "#SBATCH";

/// Splits a directive as sbatch does: quotes keep spaces, and "#" starts a comment.
std::vector<std::string> directive_words(std::string_view text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (const char c : text) {
    if (quote == 0 && c == '#') break;
    if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && (c == ' ' || c == '\t')) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

/// Why a job with this option cannot be a trial, or nothing.
std::string_view objection_to(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  // sbatch takes any start of an option's name that no other shares.
  const auto abbreviates = [&](std::string_view option, std::string_view shortest) {
    return option.starts_with(name) && name.starts_with(shortest);
  };
  if (word.starts_with("-a") || abbreviates("--array", "--ar"))
    return "makes many jobs, and a trial is one job. Remove it, and repeat the job with --trials";
  if (is_among(lowercase(word), "hetjob packjob :"))
    return "makes a heterogeneous job, which Paceline cannot run as a trial";
  if (word.starts_with("-W") || name == "--wait")
    return "would keep sbatch from returning. Remove it; Paceline waits for the job itself";
  if (abbreviates("--test-only", "--te")) return "submits no job. Remove it, or use --dry-run";
  if (word.starts_with("-M") || is_among(name, "--clusters --cluster"))
    return "may send the job where Paceline cannot follow it. Remove it, and run Paceline on that cluster";
  return {};
}

bool is_name_part(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; }

std::string_view name_at(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_name_part)};
}

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The word at the start of `text`, without its quotes. Empty when a shell would work it out.
std::string_view literal_at(std::string_view text) {
  const bool is_quoted = text.starts_with('"') || text.starts_with('\'');
  const std::string_view value = is_quoted ? text.substr(1, text.find(text[0], 1) - 1)
                                           : text.substr(0, text.find_first_of(" \t;&|,)}<>\"'"));
  const bool is_worked_out = !text.starts_with('\'') && value.find_first_of("$`") != std::string_view::npos;
  return is_worked_out || value.starts_with("${") || value.starts_with('-') ? "" : value;
}

/// The value in NAME=VALUE, ${NAME:-VALUE}, --name VALUE, and Python's NAME = "VALUE" and ["NAME"] = "VALUE".
std::string_view value_given_to(std::string_view name, std::string_view rest) {
  if (rest.starts_with(":-") || rest.starts_with(":=")) return literal_at(rest.substr(2));
  if (rest.starts_with('=')) return literal_at(rest.substr(1));
  if (name.starts_with("--")) return literal_at(without_leading(rest, " \t"));
  rest = without_leading(rest, "\"'] \t");
  if (!rest.starts_with('=') && !rest.starts_with(':')) return {};
  rest = without_leading(rest.substr(1), " \t");
  return rest.starts_with('"') || rest.starts_with('\'') ? literal_at(rest) : "";
}

bool is_known_token(std::string_view word) {
  constexpr std::size_t kShortestToken = 30;
  const auto is_upper = [](unsigned char c) { return std::isupper(c) != 0; };
  return word.size() >= kShortestToken && std::ranges::any_of(word, is_upper) &&
         is_among(word.substr(0, word.find_first_of("_-") + 1), "hf_ ghp_ github_ glpat- nvapi- sk-");
}

void add_secrets_of_line(std::string_view line, std::vector<WrittenSecret>& found) {
  for (const std::string_view password : url_passwords(line)) found.push_back({"URL_PASSWORD", password});
  for (std::string_view rest = line; !rest.empty();) {
    const std::string_view name = name_at(rest);
    rest.remove_prefix(std::max<std::size_t>(name.size(), 1));
    if (name.empty()) continue;
    std::string variable = replaced(without_leading(name, "-"), "-", "_");
    if (name.starts_with('-')) variable = uppercase(variable);
    std::string_view value;
    if (is_known_token(name)) {
      found.push_back({"SCRIPT_TOKEN", name});
    } else if (name == "wandb" && rest.starts_with(" login ")) {
      variable = "WANDB_API_KEY";
      value = literal_at(split(trim(rest.substr(0, rest.find_first_of(";&|#>"))), ' ').back());
    } else if (is_variable_name(variable) && is_secret_name(variable)) {
      value = value_given_to(name, rest);
    }
    if (value.size() >= kShortestSecret) found.push_back({variable, value});
  }
}

/// Whether some command of the script gives the variable a value that takes no account of the one it has.
bool overwrites(const std::vector<std::string_view>& lines, const std::string& name) {
  return std::ranges::any_of(lines, [&](std::string_view line) {
    const std::string padded = " " + replaced(line, "\t", " ") + " ";
    const bool sets = contains_any(padded, {" " + name + "=", ";" + name + "=", "unset " + name + " "});
    return sets && !contains_any(padded, {"$" + name, "${" + name});
  });
}

}  // namespace

std::string_view batch_header(std::string_view script) {
  if (script.starts_with("#!")) script.remove_prefix(std::min(script.find('\n'), script.size() - 1) + 1);
  for (const std::string_view line : split(script, '\n')) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) return {script.begin(), line.begin()};
  }
  return script;
}

bool has_sbatch_lines(std::string_view script) {
  return std::ranges::any_of(split(script, '\n'),
                             [](std::string_view line) { return line.starts_with(kDirective); });
}

void check_batch_script(std::string_view script, const std::string& file) {
  if (is_utf16(script)) refuse_line(file, 1, "sbatch refuses a script in UTF-16; save it as UTF-8");
  if (script.starts_with("\xEF\xBB\xBF"))
    refuse_line(file, 1, "sbatch refuses a script that starts with a byte order mark; dos2unix removes it");
  const std::vector<std::string_view> lines = split(script, '\n');
  if (!script.starts_with("#!") || trim(lines[0].substr(2)).empty())
    refuse_line(file, 1, "a batch script must start with its interpreter, such as #!/bin/bash");
  const char* const header_end = batch_header(script).end();
  for (long number = 0; const std::string_view line : lines) {
    ++number;
    if (line.ends_with('\r') || (number == 1 && contains_any(line, {"\r"})))
      refuse_line(file, number, "sbatch refuses a script with DOS line breaks (CRLF); dos2unix mends them");
    if (valid_utf8(line) != line || line.find('\0') != std::string_view::npos)
      refuse_line(file, number, "this line is not UTF-8 text, so the script cannot be stored with the run");
    if (line.begin() >= header_end || !line.starts_with(kDirective)) continue;
    for (const std::string& word : directive_words(line.substr(kDirective.size()))) {
      if (const std::string_view why = objection_to(word); !why.empty())
        refuse_line(file, number, printable(word) + " " + std::string(why));
    }
  }
}

std::vector<std::string> batch_script_warnings(const JobSpec& spec) {
  std::vector<std::string> variables = mapped(spec.env, &Variable::name);
  if (spec.trace) variables.emplace_back("LD_PRELOAD");
  std::vector<std::string_view> lines = split(spec.batch_script, '\n');
  std::erase_if(lines, [](std::string_view line) { return trim(line).starts_with('#'); });
  const auto has_line = [&](auto test) { return std::ranges::any_of(lines, test); };
  std::vector<std::string> warnings;
  for (const std::string& name : variables) {
    if (!overwrites(lines, name)) continue;
    warnings.push_back("The script sets " + name + " itself, so Paceline's value may not reach the ranks.");
  }
  const auto hides_variables = [](std::string_view line) {
    return contains_any(line, {"--export=", "--export "}) && !contains_any(line, {"ALL", "sbatch", "$"});
  };
  if (!variables.empty() && has_line(hides_variables)) {
    warnings.emplace_back(
        "The script gives srun an --export without ALL, so neither a case's variables nor the tracer reach "
        "those ranks.");
  }
  const auto seeks_itself = [](std::string_view line) {
    return contains_any(line, {"scontrol"}) && contains_any(line, {"Command"});
  };
  if (has_line(seeks_itself)) {
    warnings.emplace_back(
        "The script asks scontrol for its own path, and will get one in the trial's folder; "
        "$SLURM_SUBMIT_DIR is as usual.");
  }
  return warnings;
}

std::vector<WrittenSecret> secrets_written_in(std::string_view script) {
  std::vector<WrittenSecret> found;
  for (const std::string_view line : split(script, '\n')) add_secrets_of_line(line, found);
  std::ranges::stable_sort(found, {}, [](const WrittenSecret& each) { return each.value.begin(); });
  std::vector<WrittenSecret> apart;
  for (WrittenSecret& each : found) {
    if (apart.empty() || each.value.begin() >= apart.back().value.end()) apart.push_back(std::move(each));
  }
  return apart;
}

}  // namespace paceline
