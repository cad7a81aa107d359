#include "doors/cloudai/workloads/templates.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "doors/cloudai/shell.h"
#include "experiment/expression.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

std::string size_text(double bytes) {
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit < 5; ++unit) bytes /= 1024;
  return fmt::format("{:.1f}{}", bytes, split("B KB MB GB TB PB", ' ')[unit]);
}

std::string formatted(const Value& value, const std::string& format, bool is_shell) {
  if (format.empty()) return is_shell ? CommandLine().value(value).text() : python_text(value);
  if (format == "shell" || format == "text") return value.text();
  if (format == "literal") return shell_quote(value.text());
  if (format == "script") return script_text(value.text());
  if (format == "joined") return join(texts_of(value), " ");
  if (format == "number") return number_text(value.number());
  if (format == "hundredths") return real_text(std::round(value.number() * 100) / 100);
  if (format == "bytes") return size_text(value.number());
  return fmt::format(fmt::runtime("{:" + format + "}"), value.number());
}

Value with_values(std::string_view text, const Value& values, bool is_shell) {
  static const logs::Pattern placeholder(R"(\{(?P<name>[a-z][a-z0-9_.]*)(?::(?P<format>[a-z0-9.]+))?\})");
  std::string result;
  while (auto match = text.find('{') == std::string_view::npos ? std::nullopt : placeholder.find(text)) {
    const Value& value = value_at(values, match->groups["name"]);
    if (value.is_null()) return {};
    result.append(text.substr(0, match->begin)).append(formatted(value, match->groups["format"], is_shell));
    text.remove_prefix(match->end);
  }
  return result.append(text);
}

/// Follows `when`, `then` and `else` to the branch that applies.
const Value& branch_of(const Value& pattern, const Value& values) {
  const Value* branch = &pattern;
  while (!(*branch)["when"].is_null())
    branch = &(*branch)[holds((*branch)["when"], values) ? "then" : "else"];
  return *branch;
}

void add_flag(const std::string& style, const std::string& key, const Value& value, CommandLine& line) {
  const bool is_boolean = value.kind() == Value::Kind::kBoolean;
  if (style == "switches") {
    line.option_or_switch(dashed_flag(key), value);
  } else if (style == "numeric") {
    // nccl-tests reads "True" as 0.
    line.option((key.size() == 1 ? "-" : "--") + key, is_boolean ? Value(value.integer()) : value);
  } else if (style == "negatable" && (is_boolean || value == Value(""))) {
    line.value(dashed_flag(is_boolean && !value.boolean() ? "no_" + key : key));
  } else if (style == "negatable") {
    line.option(dashed_flag(key), value);
  } else if (value.is_map()) {
    // The rest is fio's style, in which a table repeats its option, once for each of its values.
    for (const Value::Entry& entry : value.entries()) add_flag(style, key, entry.value, line);
  } else if (const std::string flag = key.starts_with('-') ? key : "--" + key; is_boolean) {
    line.option_or_switch(flag, value);
  } else {
    line.value(flag + "=" + (value.is_list() ? join(texts_of(value), ",") : value.text()));
  }
}

void erase_keys(const Value& names, Value& table) {
  if (names.is_string()) table.erase(names.text());
  for (const Value& name : names.items()) erase_keys(name, table);
}

}  // namespace

const Value& value_at(const Value& values, std::string_view path) {
  const Value* value = &values;
  for (const std::string_view key : split(path, '.')) value = &(*value)[key];
  return *value;
}

bool holds(const Value& condition, const Value& values) {
  if (condition.is_string()) {
    Expression::Names numbers;
    std::vector<std::string> names;
    for (const auto& [name, value] : values.entries()) {
      if (condition.text().find(name) != std::string::npos)
        numbers[names.emplace_back(name)] = value.number();
    }
    return std::ranges::all_of(Expression::conjuncts(condition.text(), names),
                               [&](const Expression& part) { return part.holds(numbers); });
  }
  const auto matches = [&](const Value::Entry& test) {
    // A sweep tests each of its points, so the patterns are compiled once.
    thread_local std::map<std::string, logs::Pattern> compiled;
    const std::string regex = test.value.text();
    const bool is_negated = regex.starts_with('!');
    const Value& value = value_at(values, test.key);
    const logs::Pattern& pattern =
        compiled.try_emplace(regex, regex.substr(is_negated ? 1 : 0)).first->second;
    return pattern.is_in(value.is_null() ? "" : python_text(value)) != is_negated;
  };
  return std::ranges::all_of(condition.entries(), matches) &&
         std::ranges::all_of(condition.items(), [&](const Value& part) { return holds(part, values); });
}

Value filled(const Value& pattern, const Value& values) {
  const Value& branch = branch_of(pattern, values);
  if (branch.is_string()) return with_values(branch.text(), values, false);
  Value result = branch.is_map() ? Value::map() : branch.is_list() ? Value::list() : branch;
  for (const auto& [key, item] : branch.entries()) {
    if (Value part = filled(item, values); !part.is_null()) result.set(key, std::move(part));
  }
  for (const Value& item : branch.items()) {
    if (Value part = filled(item, values); !part.is_null()) result.push(std::move(part));
  }
  return result;
}

std::string shell_text(const Value& words, const Value& values) {
  const Value& branch = branch_of(words, values);
  if (!branch.is_list() && !branch.is_map()) return with_values(branch.text(), values, true).text();
  CommandLine line;
  for (const Value& item : branch.items()) line.shell(shell_text(item, values));
  if (branch.is_list()) return line.text();
  Value table = merged(branch["defaults"], value_at(values, branch["flags"].text()));
  erase_keys(filled(branch["except"], values), table);
  const std::string style = branch["style"].text();
  if (style.ends_with("extras")) return line.extras(table, style == "extras" ? '=' : ' ').text();
  for (const auto& [key, value] : table.entries()) add_flag(style, key, value, line);
  return line.text();
}

}  // namespace paceline::cloudai
