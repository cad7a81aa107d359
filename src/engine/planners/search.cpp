#include <algorithm>
#include <set>

#include "base/lists.h"
#include "engine/planners/planner.h"
#include "engine/search/scores.h"
#include "experiment/space.h"

namespace paceline::engine {
namespace {

/// Enough for three leaders, and for three more if those were lucky.
constexpr std::size_t kMostLeaders = 6;

/// How many points may be tried, so that some trials are left for running the leaders again.
std::size_t points_to_try(const Search& search, const Space& space) {
  const std::size_t all = space.listed() ? space.listed()->size() : kMaxCases;
  if (!search.budget) return all;
  const int budget = *search.budget;
  const int each = search.first_trials();
  if (search.method == Search::Method::kGrid && all * each <= static_cast<std::size_t>(budget)) return all;
  const int reserve = std::min({std::clamp(budget / 8, 3, 18), budget / 3, 3 * search.reruns});
  return std::min<std::size_t>(all, std::max((budget - reserve) / each, 1));
}

/// An Explorer chooses the points that a search tries next.
class Explorer {
 public:
  Explorer(const RunState& state, const Search& search)
      : state_(state),
        search_(search),
        experiment_(state.experiment()),
        space_(state.space()),
        random_(stats::mix(stats::mix(experiment_.seed.value_or(0), "search"), state.rounds())),
        taken_(state.tried_points()) {
    std::set<std::size_t> open;
    for (std::size_t trial = state.first_unended(); trial < state.trials().size(); ++trial) {
      if (!state.trials()[trial].outcome) open.insert(state.trials()[trial].case_index);
    }
    running_ = mapped(open, [&](std::size_t index) { return state.point_at(index); });
  }

  std::vector<Point> next_points(const stats::Effort& effort) {
    const std::size_t most = points_to_try(search_, space_);
    if (taken_.size() >= most) return {};
    const std::size_t left = most - taken_.size();
    const auto parallel = static_cast<std::size_t>(experiment_.target.parallel());
    if (search_.method == Search::Method::kAdaptive) {
      if (running_.size() >= parallel) return {};
      const std::vector<stats::Visit> visits = telling_visits(state_, random_);
      return stats::propose(factors_of(space_), visits, running_, candidates(visits),
                            std::min(left, parallel - running_.size()), random_, effort);
    }
    // Few at first, in case the goal's metric is never printed.
    const std::size_t count = std::min(left, std::max({parallel, taken_.size(), std::size_t{5}}));
    const bool is_whole_grid =
        search_.method == Search::Method::kGrid && space_.listed() && most == space_.listed()->size();
    return untried(count, is_whole_grid && search_.keeps_order());
  }

 private:
  std::vector<Point> untried(std::size_t count, bool in_order = false) {
    if (!space_.listed()) return drawn_points(count);
    std::vector<Point> points;
    std::vector<const Point*> free;
    for (const Point& point : *space_.listed()) {
      if (!taken_.contains(point)) free.push_back(&point);
    }
    if (!in_order) random_.shuffle(free);
    for (std::size_t i = 0; i < std::min(count, free.size()); ++i) points.push_back(*free[i]);
    return points;
  }

  /// Returns untried points without going through the space, and fewer than `count` when they are hard to
  /// find.
  std::vector<Point> drawn_points(std::size_t count) {
    constexpr int kMostRepeats = 100;
    std::vector<Point> points;
    std::set<Point> drawn;
    for (int repeats = 0; points.size() < count && repeats < kMostRepeats;) {
      const auto point = space_.draw([&](std::size_t bound) { return random_.below(bound); });
      if (point && !taken_.contains(*point) && drawn.insert(*point).second) {
        points.push_back(*point);
      } else {
        repeats += point ? 1 : kMostRepeats / 4;
      }
    }
    return points;
  }

  /// All of a small space. Of a large one, a sample and the surroundings of the best points.
  std::vector<Point> candidates(std::vector<stats::Visit> visits) {
    constexpr std::size_t kSample = 1000;
    constexpr std::size_t kCentres = 5;
    constexpr std::size_t kNeighbours = 300;
    if (space_.listed() && space_.listed()->size() <= 2 * kSample) return untried(2 * kSample);
    const std::size_t count = space_.listed() ? kSample : kSample / 4;
    const bool is_mostly_taken = space_.listed() && 2 * taken_.size() > space_.listed()->size();
    const std::vector<Point> sample = is_mostly_taken ? untried(count) : drawn_points(count);
    std::set<Point> points(sample.begin(), sample.end());
    std::ranges::stable_sort(visits, std::greater{}, &stats::Visit::merit);
    for (std::size_t centre = 0; centre < std::min(visits.size(), kCentres); ++centre) {
      for (std::size_t i = 0; i < kNeighbours; ++i) {
        Point point = visits[centre].setting;
        do change_one(point);
        while (random_.below(2) == 0);
        if (!taken_.contains(point) && space_.holds(point)) points.insert(std::move(point));
      }
    }
    return {points.begin(), points.end()};
  }

  void change_one(Point& point) {
    const std::size_t which = random_.below(point.size());
    const int levels = static_cast<int>(space_.dimensions()[which].values.size());
    const int near = point[which] + (random_.below(2) == 0 ? 1 : -1);
    const bool stays_near = near >= 0 && near < levels && random_.below(2) == 0;
    point[which] = stays_near ? near : static_cast<int>(random_.below(levels));
  }

  const RunState& state_;
  const Search& search_;
  const Experiment& experiment_;
  const Space& space_;
  stats::Random random_;
  const std::set<Point>& taken_;
  std::vector<Point> running_;
};

Round visit_round(const RunState& state, const Search& search, const std::vector<Point>& points) {
  const bool is_sweep = !search.axes.empty();
  Round round;
  for (const Point& point : points) {
    const auto& listed = state.space().listed();
    const std::size_t index =
        is_sweep ? state.case_count() + round.points.size()
                 : static_cast<std::size_t>(std::ranges::find(*listed, point) - listed->begin());
    if (is_sweep) round.points.push_back(point);
    round.cases.insert(round.cases.end(), search.first_trials(), index);
  }
  return round;
}

Round rerun_round(const RunState& state, const Search& search) {
  const std::size_t budget = search_budget(search, state.space());
  const Ranking ranking = rank_points(state);
  Round round;
  if (!ranking.standings) return round;
  for (const std::size_t entrant : ranking.standings->contenders(search.reruns)) {
    const std::size_t index = ranking.cases[entrant];
    // Trials that ended in errors gave no score, and must not go on for ever.
    const bool has_room = std::ssize(state.trials_of(index)) < search.first_trials() + search.reruns;
    if (has_room && state.trials().size() + round.cases.size() < budget) round.cases.push_back(index);
  }
  return round;
}

}  // namespace

Round next_round(const RunState& state, const Search& design) { return next_round(state, design, {}); }

Round next_round(const RunState& state, const Search& design, const stats::Effort& effort) {
  if (lacks_the_metric(state)) return {};
  const std::vector<Point> points = Explorer(state, design).next_points(effort);
  if (!points.empty()) return visit_round(state, design, points);
  return state.all_ended() ? rerun_round(state, design) : Round{};
}

std::size_t search_budget(const Search& search, const Space& space) {
  const std::size_t points = points_to_try(search, space);
  const std::size_t wanted = points * search.first_trials() + std::min(points, kMostLeaders) * search.reruns;
  return search.budget ? std::min<std::size_t>(*search.budget, wanted) : wanted;
}

}  // namespace paceline::engine
