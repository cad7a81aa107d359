#include "launch/attach/choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "inspect/ranks.h"

namespace paceline::launch::attach {
namespace {

/// A JobPart is one job as one place lists it.
struct JobPart {
  std::size_t place;
  std::size_t index;
  Value listed;

  inspect::Certainty certainty() const {
    return static_cast<inspect::Certainty>(listed["certainty"].integer());
  }
  bool is_numbered() const { return !listed["key"].text().empty(); }
};

/// The parts of the jobs that are the most certain. A job is as certain as its best part, since the ranks on
/// some node may hang before they communicate.
std::vector<JobPart> likeliest_parts(const Site& site, const std::vector<Value>& listings) {
  std::vector<JobPart> parts;
  std::map<std::string, inspect::Certainty> certainties;
  auto best = site.is_shared ? inspect::Certainty::kTasks : inspect::Certainty::kProcesses;
  std::set<std::pair<std::string, std::int64_t>> seen;
  for (std::size_t place = 0; place < listings.size(); ++place) {
    const Value::List& jobs = listings[place]["jobs"].items();
    for (std::size_t index = 0; index < jobs.size(); ++index) {
      // A pod's containers may share their processes, and a host may be listed twice.
      const bool is_new = seen.emplace(site.places[place].name, jobs[index]["first_pid"].integer()).second;
      const auto is_same = [&](const JobPart& part) { return part.listed == jobs[index]; };
      if (!is_new && std::ranges::any_of(parts, is_same)) continue;
      const JobPart& part = parts.emplace_back(place, index, jobs[index]);
      auto& certainty = certainties[part.listed["key"].text()];
      certainty = std::max(certainty, part.certainty());
      best = std::max(best, certainty);
    }
  }
  return those(parts, [&](const JobPart& part) {
    return (part.is_numbered() ? certainties[part.listed["key"].text()] : part.certainty()) == best;
  });
}

bool are_one_job(const std::vector<JobPart>& parts) {
  std::set<std::size_t> places;
  std::set<int> ranks;
  return std::ranges::all_of(parts, [&](const JobPart& part) {
    const auto is_new = [&](int rank) { return ranks.insert(rank).second; };
    return part.listed["key"] == parts.front().listed["key"] && places.insert(part.place).second &&
           (!part.is_numbered() || std::ranges::all_of(integers_of(part.listed["ranks"]), is_new));
  });
}

[[noreturn]] void refuse_to_mix(const Site& site, const std::vector<JobPart>& parts) {
  constexpr std::size_t kMostLines = 20;
  std::string message = "several jobs run " + site.where + ". " + site.how_to_choose;
  for (std::size_t i = 0; i < std::min(parts.size(), kMostLines); ++i) {
    const Value& job = parts[i].listed;
    const std::string size = job["world_size"].integer() > 0 ? " of " + job["world_size"].text() : "";
    message += "\n  " +
               printable(fmt::format("{}: ranks {}{}, the first with pid {} ({})",
                                     site.places[parts[i].place].name, range_list(integers_of(job["ranks"])),
                                     size, job["first_pid"].text(), job["name"].text()));
  }
  if (parts.size() > kMostLines) message += fmt::format("\n  and {} more", parts.size() - kMostLines);
  throw InputError(message);
}

/// Whether the ranks' own word accounts for each of the job's ranks.
bool accounts_for_all(const std::vector<JobPart>& parts) {
  std::set<int> known;
  for (const JobPart& part : parts) {
    for (const char* key : {"ranks", "absent_ranks"}) {
      for (const int rank : integers_of(part.listed[key])) known.insert(rank);
    }
  }
  return std::ssize(known) == parts.front().listed["world_size"].integer();
}

}  // namespace

std::vector<std::optional<Value>> choose_job(const Site& site, const std::vector<Value>& listings,
                                             double seconds) {
  const std::vector<JobPart> parts = likeliest_parts(site, listings);
  if (parts.empty()) {
    throw InputError("found no ranks " + site.where +
                     ". A launcher such as torchrun starts none until all its nodes have joined");
  }
  if (!are_one_job(parts)) refuse_to_mix(site, parts);
  const bool covers_job = site.is_whole || accounts_for_all(parts);
  // One answer of RAS covers the job.
  const auto asker =
      std::ranges::find_if(parts, [](const JobPart& part) { return part.listed["offers_ras"].boolean(); });
  std::vector<std::optional<Value>> orders(listings.size());
  std::size_t counted = 0;
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    orders[part->place] = Value::map({{"job", part->index},
                                      {"node", part->place},
                                      {"seconds", seconds},
                                      {"first_rank", part->is_numbered() ? 0 : counted},
                                      {"asks_ras", part == asker},
                                      {"covers_job", covers_job}});
    counted += part->listed["ranks"].items().size();
  }
  return orders;
}

}  // namespace paceline::launch::attach
