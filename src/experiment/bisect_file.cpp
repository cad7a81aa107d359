#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/lists.h"
#include "experiment/experiment_file.h"
#include "experiment/secret_variables.h"
#include "experiment/space.h"

namespace paceline {
namespace {

Field only_axis(const Field& sweep) {
  std::vector<Field> axes;
  for (const Field& entry : sweep.entries())
    extend(axes, entry.key() == "env" && entry.value().is_map() ? entry.entries() : std::vector{entry});
  if (axes.size() != 1) sweep.fail("a bisection needs one order of cases, so it sweeps just one thing");
  return axes.front();
}

/// A sweep sorts numbers, which would put the tag 2.10 before 2.9, and reverse a list that descends.
void restore_listed_order(const Field& axis, std::vector<Case>& cases) {
  if (!axis.value().is_list()) return;
  const std::string name = axis.key().substr(axis.key().starts_with("env.") ? 4 : 0);
  std::map<std::string, std::size_t> places;
  for (const Field& item : axis.items()) places.emplace(read_param(item).text(), places.size());
  std::ranges::stable_sort(cases, {}, [&](const Case& each) { return places[each.job.params[name].text()]; });
}

void take_points(const Field& root, const Field& sweep, Experiment& experiment) {
  const Field axis = only_axis(sweep);
  if (const auto cases = root.find("cases"); cases && cases->items().size() > 1)
    cases->fail("a bisection needs one order of cases; give cases or a sweep, not both");
  if (const Search* search = experiment.search()) {
    refuse_swept_passwords(*search, sweep.place());
    const Space space(experiment.cases, *search);
    check_case_count(sweep, space.listed()->size(), job_keys_value(experiment.cases[0].job));
    experiment.cases =
        mapped(*space.listed(), [&](const Point& point) { return space.case_at(point, experiment.cases); });
  }
  restore_listed_order(axis, experiment.cases);
}

std::vector<Commit> read_commits(const Field& list, std::size_t cases) {
  if (list.items().size() != cases) list.fail("expected one item for each case");
  return mapped(list.items(), [](const Field& item) {
    item.allow_only({"subject", "merged"});
    const auto subject = item.find("subject");
    const auto merged = item.find("merged");
    return Commit{subject ? subject->text() : "", merged ? merged->text() : ""};
  });
}

}  // namespace

void make_bisection(const Field& root, Experiment& experiment) {
  for (const char* key : {"try", "search", "fleet"}) {
    if (const auto field = root.find(key)) field->fail("this cannot be a part of a bisection");
  }
  Bisect design;
  if (const Goal* goal = experiment.goal()) design.goal = *goal;
  if (const auto most = root.find("max_trials"))
    design.max_trials = most->small_integer(kFewestBisectTrials, kMaxTrials);
  if (const auto sweep = root.find("sweep")) take_points(root, *sweep, experiment);
  if (const auto baseline = root.find("baseline"); baseline && baseline->text() != experiment.cases[0].name)
    baseline->fail("a bisection starts from its first case, which must be a good one");
  for (Case& each : experiment.cases) {
    if (!each.depends.empty())
      throw InputError(each.place + ": a bisection chooses which cases run, so none can depend on another");
    each.trials.reset();
  }
  experiment.baseline = 0;
  experiment.design = std::move(design);
}

void read_bisect(const Field& root, Experiment& experiment) {
  const auto bisect = root.find("bisect");
  if (!bisect) return;
  if (bisect->value().is_map()) {
    bisect->allow_only({"commits"});
  } else if (!bisect->boolean()) {
    return;
  }
  for (const char* key : {"trials", "stop_after", "order", "stop_on_failure", "screen"}) {
    if (const auto field = root.find(key))
      field->fail("a bisection chooses its own trials; max_trials limits them");
  }
  for (const Case& each : experiment.cases) {
    if (each.trials) throw InputError(each.place + ": a bisection chooses its own trials");
  }
  make_bisection(root, experiment);
  if (experiment.cases.size() < 2) {
    bisect->fail(
        "this needs two or more cases, from good to bad. For commits, leave the key out and give `paceline "
        "bisect` --git GOOD..BAD");
  }
  if (const auto commits = bisect->value().is_map() ? bisect->find("commits") : std::nullopt)
    std::get<Bisect>(experiment.design).commits = read_commits(*commits, experiment.cases.size());
}

void write_keys(const Bisect& bisect, Value& root) {
  root.set("max_trials", bisect.max_trials);
  if (bisect.goal) root.set("goal", to_value(*bisect.goal));
  const auto commits = mapped(bisect.commits, [](const Commit& commit) {
    Value item = Value::map({{"subject", commit.subject}});
    if (!commit.merged.empty()) item.set("merged", commit.merged);
    return item;
  });
  root.set("bisect", commits.empty() ? Value(true) : Value::map({{"commits", commits}}));
}

}  // namespace paceline
