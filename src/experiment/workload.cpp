#include "experiment/workload.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/files.h"
#include "base/lists.h"
#include "base/text.h"
#include "experiment/outcome.h"
#include "experiment/settings/detectors.h"
#include "job/fields.h"

namespace paceline {
namespace {

void expect_one_of(const Field& item, const std::vector<std::string>& keys) {
  if (std::ranges::count_if(keys, [&](const std::string& key) { return item.find(key).has_value(); }) != 1)
    item.fail("give exactly one of " + join(keys, ", "));
}

std::string read_formula(const Field& field) {
  parse_at(field, field.text(), over_metrics);
  return field.text();
}

std::string read_metric_name(const Field& field) {
  if (field.text().empty()) field.fail("expected the name of a metric");
  return field.text();
}

std::string read_trial_file(const Field& field) {
  const fs::path path = field.text();
  if (path.empty() || path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0)
    field.fail("expected stdout, stderr, every-step or a path below the trial's folder");
  return path;
}

Sign read_sign(const Field& item) {
  Sign sign;
  if (const auto file = item.find("file")) sign.file = read_trial_file(*file);
  expect_one_of(item, {item.find("line") || sign.file.empty() ? "line" : "file", "metric", "condition"});
  if (const auto line = item.find("line")) sign.line = read_regex(*line);
  if (const auto metric = item.find("metric")) sign.metric = read_metric_name(*metric);
  if (const auto condition = item.find("condition")) sign.condition = read_formula(*condition);
  if (const auto unless = item.find("unless")) {
    if (sign.line.empty()) unless->fail("this makes exceptions to a `line`, and there is none");
    sign.unless = read_regex(*unless);
  }
  return sign;
}

Check read_check(const Field& item) {
  std::vector<std::string> keys = {"line", "unless", "file", "metric", "condition"};
  Check check{.message = item.find("message") ? item.at("message").text() : ""};
  for (const Field& sign : items_at(item, "any")) {
    sign.allow_only(keys);
    check.any.push_back(read_sign(sign));
  }
  if (!check.any.empty()) keys = {"any"};
  keys.emplace_back("message");
  item.allow_only(keys);
  if (check.any.empty()) check.any = {read_sign(item)};
  return check;
}

DerivedMetric read_derived_metric(const Field& entry, const Field& item) {
  item.allow_only(
      {"of", "pattern", "formula", "file", "last", "reduce", "across_nodes", "scale", "unit", "better"});
  expect_one_of(item, {"of", "pattern", "formula"});
  const MetricPattern shared = read_metric_keys(entry.key(), item);
  DerivedMetric metric{.name = shared.name,
                       .of = item.find("of") ? read_metric_name(item.at("of")) : "",
                       .pattern = shared.pattern,
                       .scale = shared.scale,
                       .unit = shared.unit,
                       .better = shared.better};
  if (const auto formula = item.find("formula")) {
    item.allow_only({"formula", "scale", "unit", "better"});
    metric.formula = read_formula(*formula);
  }
  if (const auto file = item.find("file")) metric.file = read_trial_file(*file);
  if (const auto last = item.find("last")) metric.last = last->small_integer(1);
  if (item.find("reduce")) metric.reduce = shared.reduce;
  if (const auto across = item.find("across_nodes")) {
    if (!names_output(metric.file)) across->fail("only the output of steps is known to come from one node");
    metric.across_nodes = kReductionNames.read(*across);
  }
  return metric;
}

const EnumNames<PerformanceRule::Nodes> kNodesNames = {"auto", "global", "per-node"};

PerformanceRule read_performance_rule(const Field& map) {
  map.allow_only({"nodes", "line", "optional", "skipped", "table", "name", "files", "shared", "shared_rows"});
  PerformanceRule rule;
  if (const auto key = map.find("nodes")) rule.nodes = kNodesNames.read(*key);
  if (const auto key = map.find("line")) rule.line = key->boolean();
  if (const auto key = map.find("optional")) rule.optional = key->boolean();
  if (const auto key = map.find("skipped")) rule.skipped = read_trial_file(*key);
  if (const auto key = map.find("table")) rule.table = read_trial_file(*key);
  if (const auto key = map.find("name")) rule.name = key->text();
  if (const auto key = map.find("files")) rule.files = key->texts();
  if (const auto key = map.find("shared")) rule.shared = key->text();
  if (const auto key = map.find("shared_rows")) rule.shared_rows = key->small_integer();
  return rule;
}

Value performance_value(const PerformanceRule& rule) {
  return without_empty({{"nodes", kNodesNames[rule.nodes]},
                        {"line", rule.line},
                        {"optional", rule.optional},
                        {"skipped", rule.skipped},
                        {"table", rule.table},
                        {"name", rule.name},
                        {"files", rule.files},
                        {"shared", rule.shared},
                        {"shared_rows", rule.shared_rows > 0 ? Value(rule.shared_rows) : Value()}});
}

Value sign_value(const Sign& sign) {
  const auto& [line, unless, file, metric, condition] = sign;
  return without_empty(
      {{"line", line}, {"unless", unless}, {"file", file}, {"metric", metric}, {"condition", condition}});
}

Value check_value(const Check& check) {
  const Value::List signs = mapped(check.any, sign_value);
  Value item = signs.size() == 1 ? signs[0] : Value::map({{"any", signs}});
  return check.message.empty() ? item : item.set("message", check.message);
}

}  // namespace

bool names_output(const std::string& file) {
  return file.empty() || file == "stdout" || file == "stderr" || file == "every-step";
}

Expression over_metrics(const std::string& text) {
  static const RE2 word(R"(((?:params\.)?[A-Za-z_]\w*))");
  std::vector<std::string> names;
  re2::StringPiece rest = text;
  for (std::string name; RE2::FindAndConsume(&rest, word, &name);) names.push_back(name);
  return {text, names, {}};
}

PassRule read_pass_rule(const Field& field) {
  field.allow_only({"forbid", "require", "tolerate", "min_steps", "performance"});
  PassRule rule{.forbid = mapped(items_at(field, "forbid"), read_check),
                .require = mapped(items_at(field, "require"), read_check)};
  for (const Field& item : items_at(field, "tolerate")) {
    item.choice({"time-limit", "nan", "wrong-results"});
    rule.tolerate.push_back(kCauseNames.read(item));
  }
  if (const auto steps = field.find("min_steps")) rule.min_steps = steps->small_integer();
  if (const auto performance = field.find("performance"))
    rule.performance = read_performance_rule(*performance);
  return rule;
}

std::vector<DerivedMetric> read_derived_metrics(const Field& field) {
  std::vector<DerivedMetric> metrics;
  for (const Field& entry : field.entries()) {
    if (entry.key() == kWallTimeMetric)
      entry.fail("Paceline measures this metric itself; choose another name");
    for (const Field& item : one_or_more(entry)) metrics.push_back(read_derived_metric(entry, item));
  }
  return metrics;
}

Value to_value(const PassRule& rule) {
  if (rule == PassRule{}) return {};
  const auto causes = mapped(rule.tolerate, [](Cause cause) { return name_of(cause); });
  return without_empty({{"forbid", mapped(rule.forbid, check_value)},
                        {"require", mapped(rule.require, check_value)},
                        {"tolerate", causes},
                        {"min_steps", rule.min_steps > 0 ? Value(rule.min_steps) : Value()},
                        {"performance", rule.performance ? performance_value(*rule.performance) : Value()}});
}

Value to_value(const std::vector<DerivedMetric>& metrics) {
  const auto spelt = [](const auto& choice) { return choice ? Value(name_of(*choice)) : Value(); };
  Value map;
  for (const DerivedMetric& metric : metrics) {
    const Value item = without_empty({{"of", metric.of},
                                      {"pattern", metric.pattern},
                                      {"formula", metric.formula},
                                      {"file", metric.file},
                                      {"last", metric.last},
                                      {"reduce", spelt(metric.reduce)},
                                      {"across_nodes", spelt(metric.across_nodes)},
                                      {"scale", metric.scale == 1 ? Value() : Value(metric.scale)},
                                      {"unit", metric.unit},
                                      {"better", spelt(metric.better)}});
    const bool is_alone = std::ranges::count(metrics, metric.name, &DerivedMetric::name) == 1;
    map.set(metric.name, is_alone ? item : Value(map[metric.name]).push(item));
  }
  return map;
}

}  // namespace paceline
