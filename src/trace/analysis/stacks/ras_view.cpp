#include "trace/analysis/stacks/ras_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMostMembersNamed = 4;

using RasProcess = std::pair<std::string, int>;

RasProcess process_of(const RasMember& member) { return {member.address, member.pid}; }

/// RasNames ties the processes that RAS names to the job's ranks.
class RasNames {
 public:
  RasNames(const Looks& looks, const RasReport& report) : looks_(looks), world_size_(report.world_size) {
    for (const RasCommunicator& communicator : report.communicators) {
      if (communicator.size != world_size_) continue;
      learn(communicator.present);
      learn(communicator.silent.listed);
      learn(communicator.failed);
      for (const auto& [kind, tiers] : communicator.launches) {
        for (const auto& [count, tier] : tiers) learn(tier.listed);
      }
    }
    for (const auto& [number, rank] : looks.ranks) {
      if (!rank.moment.empty()) seen_[{rank.host, rank.moment.front().inner_pid}] = number;
    }
  }

  std::string host_of(const RasMember& member) const {
    const auto known = looks_.host_of_address.find(member.address);
    return known == looks_.host_of_address.end() ? member.address : known->second;
  }

  /// A process's own word on its rank counts for more than its place in a communicator of all ranks.
  std::optional<int> rank_of(const RasMember& member, const RasCommunicator& communicator) const {
    if (const auto seen = seen_.find({host_of(member), member.pid}); seen != seen_.end()) return seen->second;
    if (looks_.ranks_are_guessed) return std::nullopt;
    if (communicator.size == world_size_ && member.position >= 0 && member.position < world_size_)
      return member.position;
    const auto placed = in_world_.find(process_of(member));
    return placed == in_world_.end() ? std::nullopt : std::optional(placed->second);
  }

 private:
  void learn(const std::vector<RasMember>& members) {
    for (const RasMember& member : members) {
      if (member.pid != 0 && member.position >= 0 && member.position < world_size_)
        in_world_[process_of(member)] = member.position;
    }
  }

  const Looks& looks_;
  int world_size_;
  std::map<RasProcess, int> in_world_;
  std::map<RasProcess, int> seen_;
};

/// RasList gathers processes from several communicators, each once.
class RasList {
 public:
  explicit RasList(const RasNames& names) : names_(names) {}

  void add(const RasMember& member, const RasCommunicator& communicator) {
    const std::string host = names_.host_of(member);
    const std::optional<int> rank = names_.rank_of(member, communicator);
    if (rank) ranks_.insert(*rank);
    if (!host.empty()) hosts_.insert(host);
    std::string text = rank ? fmt::format("rank {}", *rank) : fmt::format("process {}", member.pid);
    if (!rank && member.pid == 0)
      text = fmt::format("member {} of communicator {}", member.position, communicator.hash);
    texts_.emplace(rank.value_or(-1), host.empty() ? text : text + " on " + host);
  }

  std::size_t size() const { return texts_.size(); }

  std::string text() const {
    if (size() > kMostMembersNamed && ranks_.size() == size())
      return ranks_text({ranks_.begin(), ranks_.end()});
    std::vector<std::string> texts;
    texts.reserve(size());
    for (const auto& [rank, text] : texts_) texts.push_back(text);
    return some_names(texts);
  }

  RasBlame blame(std::string evidence) const {
    return {{ranks_.begin(), ranks_.end()}, {hosts_.begin(), hosts_.end()}, std::move(evidence)};
  }

 private:
  const RasNames& names_;
  std::set<int> ranks_;
  std::set<std::string> hosts_;
  std::set<std::pair<int, std::string>> texts_;
};

constexpr const char* kHowToList = " `ncclras -v` or `-f json` lists more.";

RasBlame silent_in(const RasReport& report, const RasNames& names) {
  RasList silent(names);
  int most = 0;
  for (const RasCommunicator& communicator : report.communicators) {
    most = std::max(most, communicator.silent.size);
    for (const RasMember& member : communicator.silent.listed) silent.add(member, communicator);
  }
  if (most == 0) return {};
  if (silent.size() == 0)
    return {.evidence = fmt::format("NCCL's RAS got no answer from {}, which it does not name.{}",
                                    count_of(most, "rank"), kHowToList)};
  return silent.blame(
      fmt::format("NCCL's RAS got no answer from {}, as from a process that is stopped, dead or cut off.",
                  silent.text()));
}

RasBlame failed_in(const RasReport& report, const RasNames& names) {
  RasList failed(names);
  for (const RasCommunicator& communicator : report.communicators) {
    for (const RasMember& member : communicator.failed) failed.add(member, communicator);
  }
  if (failed.size() == 0) return {};
  return failed.blame(
      fmt::format("NCCL has met an error in {}, which a peer's fault can also cause.", failed.text()));
}

/// A Gap is one kind of collective of which a communicator's members have launched different numbers.
struct Gap {
  const RasCommunicator* communicator;
  const std::string* kind;
  const std::map<std::uint64_t, RasTier>* tiers;

  const RasTier& last() const { return tiers->begin()->second; }

  std::string text(const std::string& who) const {
    const auto& [most, first] = *tiers->rbegin();
    return fmt::format(
        "By NCCL's RAS, {} launched {} {} operations on communicator {}, where {} launched {}.", who,
        tiers->begin()->first, *kind, communicator->hash, count_of(first.size, "rank"), most);
  }
};

RasBlame behind_in(const RasReport& report, const RasNames& names) {
  std::vector<Gap> gaps;
  for (const RasCommunicator& communicator : report.communicators) {
    for (const auto& [kind, tiers] : communicator.launches) {
      if (tiers.size() > 1) gaps.push_back({&communicator, &kind, &tiers});
    }
  }
  if (gaps.empty()) return {};
  // A rank that is ahead of its peers anywhere may be waiting for them there.
  std::set<RasProcess> ahead;
  std::map<RasProcess, int> times_last_of_all;
  int gaps_of_all = 0;
  for (const Gap& gap : gaps) {
    for (auto tier = std::next(gap.tiers->begin()); tier != gap.tiers->end(); ++tier) {
      for (const RasMember& member : tier->second.listed) ahead.insert(process_of(member));
    }
    if (gap.communicator->size != report.world_size || gap.last().listed.empty()) continue;
    ++gaps_of_all;
    for (const RasMember& member : gap.last().listed) ++times_last_of_all[process_of(member)];
  }
  RasList behind(names);
  const Gap* chief = nullptr;
  for (const Gap& gap : gaps) {
    // Where most are behind, it is as likely that the others have issued a collective too many.
    if (2 * gap.last().size > gap.communicator->size) continue;
    for (const RasMember& member : gap.last().listed) {
      if (ahead.contains(process_of(member)) || times_last_of_all[process_of(member)] < gaps_of_all) continue;
      behind.add(member, *gap.communicator);
      if (chief == nullptr) chief = &gap;
    }
  }
  if (chief != nullptr && 2 * std::ssize(behind) <= report.world_size)
    return behind.blame(chief->text(behind.text()));
  const Gap& gap = gaps.front();
  return {.evidence = gap.text(count_of(gap.last().size, "rank")) + " That singles out no rank." +
                      (gap.last().listed.empty() ? kHowToList : "")};
}

/// A report in text has the counts only where they differ.
bool has_all_counts(const RasReport& report) {
  return std::ranges::any_of(report.communicators,
                             [](const RasCommunicator& each) { return !each.present.empty(); });
}

/// Each communicator's hash, with each kind of collective and each count that some member has of it.
std::set<std::tuple<std::string, std::string, std::uint64_t>> counts_in(const RasReport& report,
                                                                        bool only_gaps) {
  std::set<std::tuple<std::string, std::string, std::uint64_t>> counts;
  for (const RasCommunicator& communicator : report.communicators) {
    for (const auto& [kind, tiers] : communicator.launches) {
      if (only_gaps && tiers.size() < 2) continue;
      for (const auto& [count, tier] : tiers) counts.emplace(communicator.hash, kind, count);
    }
  }
  return counts;
}

}  // namespace

RasView view_of_ras(const Looks& looks) {
  if (looks.ras.empty()) return {};
  const RasReport& report = looks.ras.back();
  const RasNames names(looks, report);
  RasView view{.silent = silent_in(report, names),
               .failed = failed_in(report, names),
               .behind = behind_in(report, names)};
  // A rank that falls silent takes its counts out of the report.
  if (looks.ras.size() > 1 && view.silent.evidence.empty()) {
    const bool only_gaps = !has_all_counts(looks.ras.front()) || !has_all_counts(report);
    view.moves = counts_in(looks.ras.front(), only_gaps) != counts_in(report, only_gaps);
    view.stands_still = !view.moves;
  }
  return view;
}

}  // namespace paceline::trace
