#include "experiment/space.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr std::size_t kMostListed = 50'000;
constexpr std::size_t kMostSteps = 2'000'000;
constexpr const char* kCaseDimension = "case";

Expression::Scalar scalar_of(const Value& value) {
  if (value.kind() == Value::Kind::kBoolean) return value.boolean() ? 1.0 : 0.0;
  const auto number = value.is_number() ? value.number() : parse_quantity(value.text());
  return number ? Expression::Scalar(*number) : value.text();
}

Space::Dimension dimension_of(std::string name, std::vector<Value> values) {
  const bool ordered = std::ranges::all_of(values, [](const Value& value) {
    return value.kind() != Value::Kind::kBoolean && std::holds_alternative<double>(scalar_of(value));
  });
  if (ordered) std::ranges::stable_sort(values, {}, scalar_of);
  return {std::move(name), std::move(values), ordered};
}

Space::Dimension dimension_of_names(const std::vector<Case>& cases) {
  return {kCaseDimension, mapped(cases, [](const Case& each) { return Value(each.name); })};
}

/// Two points must never get one name.
std::string name_part(const Value& value) {
  const std::string text = value.text();
  return text.find_first_of(",=\"") == std::string::npos ? text : to_json(Value(text));
}

}  // namespace

bool Space::walk(const std::function<std::size_t(std::size_t)>& first_level, std::size_t wanted,
                 std::vector<Point>& found) const {
  Point point(dimensions_.size());
  Expression::Names names;
  std::size_t steps = 0;
  const auto descend = [&](const auto& deeper, std::size_t depth) -> bool {
    if (depth == point.size()) {
      found.push_back(point);
      return found.size() < wanted;
    }
    const std::size_t levels = dimensions_[depth].values.size();
    const std::size_t first = first_level(levels);
    for (std::size_t i = 0; i < levels; ++i) {
      point[depth] = static_cast<int>((first + i) % levels);
      if (++steps > kMostSteps) return false;
      if (admits(depth, point[depth], names) && !deeper(deeper, depth + 1)) return false;
    }
    return true;
  };
  return descend(descend, 0);
}

Space::Space(const std::vector<Case>& cases, const Search& search) {
  if (search.axes.empty()) {
    take_cases(cases);
    return;
  }
  if (cases.size() > 1) dimensions_.push_back(dimension_of_names(cases));
  for (const Axis& axis : search.axes) dimensions_.push_back(dimension_of(axis.name, axis.values));
  kinds_ = mapped(search.axes, &Axis::kind);
  for (const Case& each : cases) fixed_params_.push_back(Value(each.job.params).set("nodes", each.job.nodes));
  read_conditions(search.where);
  std::vector<Point> found;
  if (walk([](std::size_t) { return 0; }, kMostListed + 1, found)) listed_ = std::move(found);
}

void Space::take_cases(const std::vector<Case>& cases) {
  std::vector<std::string> names;
  for (const Case& each : cases) {
    for (const Value::Entry& param : each.job.params.entries()) {
      if (std::ranges::count(names, param.key) == 0) names.push_back(param.key);
    }
  }
  listed_.emplace(cases.size());
  for (const std::string& name : names) {
    std::map<std::string, int> levels;
    std::vector<Value> values;
    for (const Case& each : cases) {
      if (levels.emplace(each.job.params[name].text(), 0).second) values.push_back(each.job.params[name]);
    }
    if (values.size() == 1) continue;
    dimensions_.push_back(dimension_of(name, std::move(values)));
    for (int level = 0; const Value& value : dimensions_.back().values) levels[value.text()] = level++;
    for (std::size_t i = 0; i < cases.size(); ++i)
      (*listed_)[i].push_back(levels[cases[i].job.params[name].text()]);
  }
  if (!dimensions_.empty() && std::set(listed_->begin(), listed_->end()).size() == cases.size()) return;
  dimensions_.push_back(dimension_of_names(cases));
  for (int level = 0; Point & point : *listed_) point.push_back(level++);
}

void Space::read_conditions(const std::vector<std::string>& where) {
  std::set<std::string> names;
  for (const Dimension& dimension : dimensions_) names.insert(dimension.name);
  for (const Value& params : fixed_params_) {
    for (const Value::Entry& param : params.entries()) names.insert(param.key);
  }
  for (const std::string& text : where) {
    for (const Expression& part : Expression::conjuncts(text, {names.begin(), names.end()})) {
      Condition& condition = conditions_.emplace_back(part);
      for (std::size_t depth = 0; depth < dimensions_.size(); ++depth) {
        if (part.mentions(dimensions_[depth].name)) condition.depth = depth;
      }
    }
  }
}

bool Space::admits(std::size_t depth, int level, Expression::Names& names) const {
  if (conditions_.empty()) return true;
  if (depth == 0) {
    names.clear();
    for (const auto& [name, value] : fixed_params_[fixed_params_.size() > 1 ? level : 0].entries())
      names[name] = scalar_of(value);
  }
  names[dimensions_[depth].name] = scalar_of(dimensions_[depth].values[level]);
  return std::ranges::all_of(conditions_, [&](const Condition& condition) {
    return condition.depth != depth || condition.expression.holds(names);
  });
}

bool Space::holds(const Point& point) const {
  if (kinds_.empty()) return std::ranges::count(*listed_, point) > 0;
  Expression::Names names;
  for (std::size_t depth = 0; depth < point.size(); ++depth) {
    if (!admits(depth, point[depth], names)) return false;
  }
  return true;
}

std::optional<Point> Space::draw(const std::function<std::size_t(std::size_t)>& below) const {
  constexpr int kFairTries = 200;
  if (listed_) return listed_->empty() ? std::nullopt : std::optional((*listed_)[below(listed_->size())]);
  for (int attempt = 0; attempt < kFairTries; ++attempt) {
    Point point;
    for (const Dimension& dimension : dimensions_)
      point.push_back(static_cast<int>(below(dimension.values.size())));
    if (holds(point)) return point;
  }
  std::vector<Point> found;
  walk(below, 1, found);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

Case Space::case_at(const Point& point, const std::vector<Case>& cases) const {
  const std::size_t first_axis = point.size() - kinds_.size();
  Case made = cases[first_axis == 0 ? 0 : point[0]];
  std::vector<std::string> parts(first_axis, name_part(made.name));
  for (std::size_t i = first_axis; i < point.size(); ++i) {
    const std::string& name = dimensions_[i].name;
    const Value& value = dimensions_[i].values[point[i]];
    const auto count = static_cast<int>(value.integer());
    parts.push_back(name + "=" + name_part(value));
    made.job.params.set(name, value);
    switch (kinds_[i - first_axis]) {
      case Axis::Kind::kParameter:
        break;
      case Axis::Kind::kVariable:
        set_variable(made.job.env, name, value.text());
        break;
      case Axis::Kind::kNodes:
        made.job.nodes = count;
        break;
      case Axis::Kind::kRanks:
        made.job.ranks = {Ranks::Rule::kTotal, count};
        break;
      case Axis::Kind::kRanksPerNode:
        made.job.ranks = {Ranks::Rule::kPerNode, count};
    }
  }
  made.name = join(parts, ",");
  made.place += " at " + made.name;
  return made;
}

std::vector<Case> cases_to_check(const Experiment& experiment) {
  constexpr int kDraws = 300;
  if (experiment.axes().empty()) return experiment.cases;
  const Space space(experiment.cases, *experiment.search());
  std::vector<Point> points = space.listed().value_or(std::vector<Point>{});
  std::mt19937 random;
  for (int i = 0; !space.listed() && i < kDraws; ++i) {
    const auto point = space.draw([&](std::size_t bound) { return random() % bound; });
    if (!point) break;
    points.push_back(*point);
  }
  std::set<std::pair<std::size_t, int>> seen;
  std::vector<Case> cases;
  for (const Point& point : points) {
    const std::size_t before = seen.size();
    for (std::size_t i = 0; i < point.size(); ++i) seen.emplace(i, point[i]);
    if (seen.size() > before) cases.push_back(space.case_at(point, experiment.cases));
  }
  return cases;
}

}  // namespace paceline
