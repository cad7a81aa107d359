#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "race/report.h"

namespace paceline::race {
namespace {

using Sightings = std::vector<const Damage*>;
/// The ranks that are shown to be at fault, with the reason.
using Convictions = std::map<int, std::string>;

/// Path is the way from one rank to another in an all-to-all.
struct Path {
  int from;
  int to;
  auto operator<=>(const Path&) const = default;
};

std::vector<int> ranks_of(const Sightings& sightings) {
  std::set<int> ranks;
  for (const Damage* damage : sightings) ranks.insert(damage->place.rank);
  return {ranks.begin(), ranks.end()};
}

std::vector<int> all_ranks(const Schedule& schedule) {
  std::vector<int> ranks(static_cast<std::size_t>(schedule.ranks));
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Ruling blame(const Sightings& sightings, int culprit, std::string reason) {
  return {*sightings.front(), ranks_of(sightings), {culprit}, {}, std::move(reason)};
}

Ruling presume(const Sightings& sightings, int culprit, std::string reason) {
  return {*sightings.front(), ranks_of(sightings), {culprit}, {}, std::move(reason), /*presumed=*/true};
}

Ruling doubt(const Sightings& sightings, std::vector<int> suspects, std::string reason) {
  return {*sightings.front(), ranks_of(sightings), {}, std::move(suspects), std::move(reason)};
}

/// The ranks that the most damaged paths lead from or to. None when that takes just one path, or when two
/// of them share a path and so could each be the other's victim.
Convictions busiest_ends(const std::set<Path>& paths) {
  std::map<int, int> sent;
  std::map<int, int> received;
  int most = 2;
  for (const Path& path : paths) most = std::max({most, ++sent[path.from], ++received[path.to]});
  Convictions found;
  const std::string count = std::to_string(most);
  for (const Path& path : paths) {
    if (sent[path.from] == most) found[path.from] = "what it sent reached " + count + " ranks damaged";
    if (received[path.to] == most) found[path.to] = "it received damaged data from " + count + " ranks";
  }
  for (const Path& path : paths) {
    if (found.contains(path.from) && found.contains(path.to)) return {};
  }
  return found;
}

/// Only all-to-alls count here: in other collectives a third rank may have passed the data on.
Convictions convict_by_paths(const Schedule& schedule, const std::vector<Damage>& seen) {
  Convictions convicted;
  std::set<Path> paths;
  for (const Damage& damage : seen) {
    const Place& place = damage.place;
    if (schedule.task(place.task).operation != Operation::kAllToAll) continue;
    if (place.part == Part::kInput) {
      convicted[place.rank] = "data was wrong in its own send buffer";
    } else if (place.chunk == place.rank) {
      convicted.emplace(place.rank, "data that it sent to itself was damaged too");
    } else {
      paths.insert({place.chunk, place.rank});
    }
  }
  while (true) {
    std::erase_if(paths,
                  [&](Path path) { return convicted.contains(path.from) || convicted.contains(path.to); });
    Convictions more = busiest_ends(paths);
    if (more.empty()) return convicted;
    convicted.merge(more);
  }
}

Ruling judge_gathered_chunk(const Schedule& schedule, int source, const Sightings& sightings) {
  const std::vector<int> observers = ranks_of(sightings);
  const int others = static_cast<int>(observers.size() - std::ranges::count(observers, source));
  const bool alike = std::ranges::all_of(
      sightings, [&](const Damage* damage) { return damage->digest == sightings.front()->digest; });
  if (others == 0) return blame(sightings, source, "only its own copy of its own chunk is wrong");
  if (others == schedule.ranks - 1 && observers.size() >= 2 && alike) {
    const bool own_copy_too = others < static_cast<int>(observers.size());
    return (own_copy_too ? blame : presume)(sightings, source,
                                            "every receiver sees the same damage in its chunk");
  }
  if (observers.size() > 1) {
    return doubt(sightings, all_ranks(schedule),
                 "the receivers disagree, and any rank may have passed the chunk on");
  }
  if (schedule.ranks > 2) {
    return presume(sightings, observers.front(), "the other ranks received the same chunk intact");
  }
  return doubt(sightings, {std::min(source, observers.front()), std::max(source, observers.front())},
               "the send buffer was intact, so the damage arose between the two");
}

Ruling judge_sum(const Schedule& schedule, Operation operation, const Sightings& sightings) {
  if (operation == Operation::kAllReduce && sightings.size() == 1 && schedule.ranks > 2) {
    return presume(sightings, sightings.front()->place.rank, "the other ranks received the same sum intact");
  }
  return doubt(sightings, all_ranks(schedule),
               "every rank's term was intact, and all ranks share in the sum");
}

/// TaskEvidence is the damage that was seen in one task's buffers.
struct TaskEvidence {
  /// By the rank that holds them.
  std::map<int, Sightings> inputs;
  /// By chunk, which is the source rank where there are several.
  std::map<int, Sightings> outputs;
};

void judge_task(const Schedule& schedule, Operation operation, const TaskEvidence& evidence,
                std::vector<Ruling>& rulings) {
  for (const auto& [rank, inputs] : evidence.inputs) {
    Sightings sightings = inputs;
    if (const auto spread = evidence.outputs.find(is_sum(operation) ? 0 : rank);
        spread != evidence.outputs.end()) {
      sightings.insert(sightings.end(), spread->second.begin(), spread->second.end());
    }
    rulings.push_back(blame(sightings, rank, "the data was already wrong in its own send buffer"));
  }
  for (const auto& [source, sightings] : evidence.outputs) {
    if (is_sum(operation)) {
      if (evidence.inputs.empty()) rulings.push_back(judge_sum(schedule, operation, sightings));
    } else if (evidence.inputs.contains(source)) {
      continue;
    } else if (operation == Operation::kAllGather) {
      rulings.push_back(judge_gathered_chunk(schedule, source, sightings));
    } else {
      for (const Damage* damage : sightings) {
        const int observer = damage->place.rank;
        if (operation != Operation::kAllToAll || observer == source) {
          rulings.push_back(blame({damage}, observer, "no other rank touched this data"));
        } else {
          rulings.push_back(doubt({damage}, {std::min(source, observer), std::max(source, observer)},
                                  "the send buffer was intact, and the chunk has only one receiver"));
        }
      }
    }
  }
}

/// On a ring, one faulty rank's damage shows on all ranks, on some or on one, by where the chunk started. So
/// a presumption falls when other evidence points elsewhere.
void test_presumptions(const Schedule& schedule, const Convictions& convicted, std::vector<Ruling>& rulings) {
  std::set<int> presumed;
  bool passed_on = false;
  for (const Ruling& ruling : rulings) {
    if (ruling.presumed) presumed.insert(ruling.culprits.front());
    const bool gathered = schedule.task(ruling.damage.place.task).operation == Operation::kAllGather;
    passed_on = passed_on || (gathered && ruling.culprits.empty());
  }
  if (convicted.empty() && presumed.size() == 1 && !passed_on) return;
  for (Ruling& ruling : rulings) {
    if (!ruling.presumed || convicted.contains(ruling.culprits.front())) continue;
    ruling = {ruling.damage,
              ruling.observers,
              {},
              all_ranks(schedule),
              "other damage in this iteration points elsewhere, and any rank may have passed the data on"};
  }
}

}  // namespace

std::vector<Ruling> judge(const Schedule& schedule, const std::vector<Damage>& seen) {
  std::map<int, TaskEvidence> tasks;
  bool recurred = false;
  for (const Damage& damage : seen) {
    const Place& place = damage.place;
    if (place.task >= schedule.first_follow_up) {
      recurred = true;
    } else if (place.part == Part::kInput) {
      tasks[place.task].inputs[place.rank].push_back(&damage);
    } else {
      tasks[place.task].outputs[place.chunk].push_back(&damage);
    }
  }

  std::vector<Ruling> rulings;
  for (const auto& [task, evidence] : tasks) {
    judge_task(schedule, schedule.task(task).operation, evidence, rulings);
  }

  const Convictions convicted = convict_by_paths(schedule, seen);
  test_presumptions(schedule, convicted, rulings);
  for (Ruling& ruling : rulings) {
    if (ruling.suspects.empty()) continue;
    std::string reason;
    for (const auto& [rank, why] : convicted) {
      if (!std::ranges::binary_search(ruling.suspects, rank)) continue;
      ruling.culprits.push_back(rank);
      reason += (reason.empty() ? "" : "; ") +
                (convicted.size() > 1 ? "rank " + std::to_string(rank) + ": " : "") + why;
    }
    if (ruling.culprits.empty()) continue;
    ruling.suspects.clear();
    ruling.reason = (recurred ? "in a follow-up exchange between all pairs of ranks, " : "") + reason;
  }
  return rulings;
}

}  // namespace paceline::race
