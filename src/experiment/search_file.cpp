
#include <algorithm>
#include <set>

#include "base/json.h"
#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "experiment/experiment_file.h"
#include "experiment/secret_variables.h"
#include "experiment/space.h"
#include "job/fields.h"

namespace paceline {
namespace {

constexpr std::size_t kMostAxes = 32;
constexpr std::size_t kMostValues = 1024;
constexpr std::string_view kVariablePrefix = "env.";
const EnumNames<Search::Method> kMethods = {"grid", "random", "adaptive"};

std::vector<Value> read_range(const Field& range) {
  range.allow_only({"from", "to", "step", "times"});
  const auto step = range.find("step");
  const auto times = range.find("times");
  if (step && times) times->fail("give step or times, not both");
  constexpr std::int64_t kLargest = std::int64_t{1} << 50;
  const std::int64_t first = range.at("from").integer(times ? 1 : -kLargest, kLargest);
  const std::int64_t last = range.at("to").integer(first, kLargest);
  const std::int64_t factor = times ? times->integer(2, 1024) : 1;
  const std::int64_t increase = step ? step->integer(1, kLargest) : times ? 0 : 1;
  std::vector<Value> values;
  for (std::int64_t value = first; value <= last && values.size() <= kMostValues;
       value = value * factor + increase)
    values.emplace_back(value);
  return values;
}

std::vector<Value> read_values(const Field& field) {
  std::vector<Value> values;
  if (field.value().is_map()) {
    values = read_range(field);
  } else if (field.value().is_list()) {
    std::set<std::string> seen;
    for (const Field& item : field.items()) {
      if (!seen.insert(item.text()).second) item.fail("this value is already in the list");
      values.push_back(read_param(item));
    }
  } else {
    field.fail("expected a list of values, or a range such as {from: 1, to: 64, times: 2}");
  }
  if (values.empty() || values.size() > kMostValues)
    field.fail("expected 1 to " + std::to_string(kMostValues) + " values");
  return values;
}

bool is_in_capitals(const std::string& name) {
  return is_variable_name(name) && name != lowercase(name) && name == uppercase(name);
}

/// A parameter that reaches no job would spend the whole budget on copies of one point.
bool is_used(const std::string& name, const std::vector<Case>& cases) {
  return std::ranges::any_of(cases, [&](const Case& each) {
    Value job = job_keys_value(each.job).set("env", to_value(each.job.env));
    for (const char* key : {"params", "files"}) job.erase(key);
    const std::string text = to_json(job);
    for (std::size_t at = 0; (at = text.find("{" + name, at + 1)) != std::string::npos;) {
      const std::string_view rest = std::string_view(text).substr(at + 1 + name.size());
      if (!rest.starts_with('}') && !rest.starts_with(":q}")) continue;
      if (text[at - 1] != '$') return true;
    }
    return false;
  });
}

/// The sweep's value would replace what sets a case apart.
bool is_set_by_a_case(const Axis& axis, const std::vector<Case>& cases) {
  const auto own_value = [&](const Case& each) {
    const JobSpec& job = each.job;
    const Text* variable = find_variable(job.env, axis.name);
    if (axis.kind == Axis::Kind::kVariable) return variable != nullptr ? to_value(*variable) : Value();
    if (axis.kind == Axis::Kind::kParameter) return job.params[axis.name];
    return Value(axis.kind == Axis::Kind::kNodes ? job.nodes : job.ranks.count);
  };
  return std::ranges::any_of(cases, [&](const Case& each) {
    return own_value(each) != own_value(cases[0]) ||
           std::ranges::any_of(each.job.mitigations, [&](const Mitigation& mitigation) {
             return axis.kind == Axis::Kind::kVariable &&
                    find_variable(mitigation.variables, axis.name) != nullptr;
           });
  });
}

Axis read_axis(const Field& field, bool is_variable, const std::vector<Case>& cases) {
  Axis axis{.name = field.key(), .values = read_values(field)};
  if (!is_variable && axis.name.starts_with(kVariablePrefix)) {
    axis.name.erase(0, kVariablePrefix.size());
    is_variable = true;
  }
  if (is_variable || is_in_capitals(axis.name)) {
    if (!is_variable_name(axis.name)) field.fail("this is not the name of a variable");
    if (is_secret_name(axis.name) && axis.values[0].text().size() >= kShortestSecret)
      field.fail("this is taken for a secret, and a sweep's values are stored");
    if (axis.name == "RANK" || axis.name == "LOCAL_RANK" || axis.name == "WORLD_SIZE")
      field.fail("Paceline sets this for each rank; sweep ranks or nodes");
    axis.kind = Axis::Kind::kVariable;
  } else if (axis.name == "nodes" || axis.name == "ranks" || axis.name == "ranks_per_node") {
    axis.kind = axis.name == "nodes"   ? Axis::Kind::kNodes
                : axis.name == "ranks" ? Axis::Kind::kRanks
                                       : Axis::Kind::kRanksPerNode;
    for (const Value& value : axis.values) {
      if (value.kind() != Value::Kind::kInteger || value.integer() < 1 || value.integer() > kMaxRanks)
        field.fail("expected whole numbers from 1 to " + std::to_string(kMaxRanks));
    }
  } else if (!is_used(axis.name, cases)) {
    field.fail("the job has no {" + axis.name +
               "}, so this would change nothing; for a variable, write env." + axis.name);
  }
  if (is_set_by_a_case(axis, cases)) field.fail("a case or a mitigation sets this too; keep one of the two");
  if (axis.name == "case") field.fail("this name stands for the case; choose another");
  return axis;
}

std::vector<Axis> read_axes(const Field& sweep, const std::vector<Case>& cases) {
  std::vector<Axis> axes;
  const auto add = [&](const Field& field, bool is_variable) {
    Axis axis = read_axis(field, is_variable, cases);
    if (std::ranges::count(axes, axis.name, &Axis::name) > 0) field.fail("this is swept twice");
    if (axes.size() == kMostAxes)
      sweep.fail("more than the limit of " + std::to_string(kMostAxes) + " things to vary");
    axes.push_back(std::move(axis));
  };
  for (const Field& entry : sweep.entries()) {
    if (entry.key() != "env" || !entry.value().is_map()) {
      add(entry, false);
      continue;
    }
    for (const Field& variable : entry.entries()) add(variable, true);
  }
  if (axes.empty()) sweep.fail("nothing to vary; give a parameter with its values, such as {mbs: [1, 2, 4]}");
  const auto has = [&](Axis::Kind kind) { return std::ranges::count(axes, kind, &Axis::kind) > 0; };
  if (has(Axis::Kind::kRanks) && has(Axis::Kind::kRanksPerNode))
    sweep.fail("sweep ranks or ranks_per_node, not both");
  return axes;
}

void read_method(const Field& field, Search& search) {
  if (!field.value().is_map()) {
    search.method = kMethods.read(field);
  } else {
    field.allow_only({"method", "budget", "reruns"});
    if (const auto method = field.find("method")) search.method = kMethods.read(*method);
    if (const auto budget = field.find("budget")) search.budget = budget->small_integer(1, kMaxCases);
    if (const auto reruns = field.find("reruns")) search.reruns = reruns->small_integer(0, 100);
  }
  if (search.method != Search::Method::kGrid && !search.budget)
    field.fail("give the most trials that it may run: {method: " + name_of(search.method) + ", budget: 40}");
}

}  // namespace

const std::string& name_of(Search::Method method) { return kMethods[method]; }

void read_search(const Field& root, Experiment& experiment) {
  const auto sweep = root.find("sweep");
  const auto where = root.find("where");
  const auto method = root.find("search");
  if (where && !sweep) where->fail("this limits a sweep, and there is none");
  if (!sweep && !method) return;
  const Field& named = sweep ? *sweep : *method;
  if (std::ranges::any_of(experiment.cases, [](const Case& each) { return !each.depends.empty(); }))
    named.fail("the points of a sweep or a search cannot depend on each other");

  Search search;
  if (sweep) search.axes = read_axes(*sweep, experiment.cases);
  if (where) search.where = mapped(one_or_more(*where), &Field::text);
  if (method) read_method(*method, search);
  const Space space = parse_at(where.value_or(root), search,
                               [&](const Search& read) { return Space(experiment.cases, read); });
  if (space.listed() ? space.listed()->empty()
                     : cases_to_check({.cases = experiment.cases, .design = search}).empty())
    where->fail("no point of the sweep was found that meets this");
  const bool is_huge = !space.listed() || space.listed()->size() > kMaxCases;
  if (is_huge && !search.budget) {
    named.fail("more points than the limit of " + std::to_string(kMaxCases) +
               " for a grid; give a goal and search: {method: adaptive, budget: 100}");
  }
  if (const Goal* goal = experiment.goal()) {
    if (const auto stop = root.find("stop_after")) stop->fail("a search stops by itself");
    search.goal = *goal;
    search.trials = experiment.trials();
    if (search.budget && *search.budget < search.first_trials())
      method->fail("the budget is less than the trials of one point");
    experiment.design = std::move(search);
    return;
  }
  if (search.budget || !sweep)
    method->fail("a search needs a goal, such as goal: {maximize: tflops_per_gpu}");
  refuse_swept_passwords(search, named.place());
  check_case_count(named, space.listed()->size(), job_keys_value(experiment.cases[0].job));
  experiment.cases =
      mapped(*space.listed(), [&](const Point& point) { return space.case_at(point, experiment.cases); });
}

void write_search(const Search& search, Value& root) {
  Value sweep;
  for (const Axis& axis : search.axes)
    sweep.set((axis.kind == Axis::Kind::kVariable ? std::string(kVariablePrefix) : "") + axis.name,
              axis.values);
  if (!sweep.is_null()) root.set("sweep", sweep);
  if (!search.where.empty()) root.set("where", search.where);
  root.set("search",
           without_empty(
               {{"method", name_of(search.method)}, {"reruns", search.reruns}, {"budget", search.budget}}));
}

}  // namespace paceline
