#include "inspect/ranks.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "base/lists.h"
#include "base/text.h"
#include "inspect/process_tree.h"

namespace paceline::inspect {
namespace {

using Pids = std::vector<int>;

/// A Family is a process that a launcher has started, or a root, and what is below it short of other
/// families.
struct Family {
  int head = 0;
  std::optional<Claim> claim;
  /// The processes that do its work. There are several where it has started ranks without telling them so.
  Pids workers;
  Certainty certainty = Certainty::kProcesses;
};

int count_ranks(const FoundJob& job) { return static_cast<int>(without_helpers(job.ranks.subjects).size()); }

/// A RankFinder sorts the processes below some roots into families, and those into jobs.
class RankFinder {
 public:
  explicit RankFinder(ProcessTree& tree) : tree_(tree) {}

  std::vector<FoundJob> jobs_below(const Pids& roots) {
    const std::set<int> all(roots.begin(), roots.end());
    for (const int root : all) {
      int above = tree_.parent(root);
      while (above != 0 && !all.contains(above)) above = tree_.parent(above);
      if (above == 0 && tree_.has(root)) add_family(root, tree_.claim(root));
    }
    std::map<std::tuple<int, std::string>, std::vector<Family>> groups;
    for (const Family& family : families_) groups[{launcher_of(family), key_of(family)}].push_back(family);
    std::vector<FoundJob> jobs;
    for (const auto& [name, families] : groups) {
      FoundJob job = job_of(families);
      std::tie(job.launcher, job.key) = name;
      if (!job.ranks.subjects.empty()) jobs.push_back(std::move(job));
    }
    return jobs;
  }

  /// The outermost process of the rank that `pid` is a part of, or 0.
  int head_above(int pid) {
    int head = 0;
    for (; pid != 0; pid = tree_.parent(pid)) {
      if (tree_.begins_claim(pid)) return pid;
      if (tree_.communicates(pid)) head = pid;
    }
    return head;
  }

  /// Each rank may have wrappers that do not have its variables yet.
  int launcher_above(int head) const {
    int above = tree_.parent(head);
    while (tree_.parent(above) != 0 && tree_.role(above) == Role::kWrapper &&
           tree_.children(above).size() == 1)
      above = tree_.parent(above);
    return above;
  }

 private:
  /// The family's outermost processes that pass the test.
  Pids outermost(int head, const std::function<bool(int)>& test) {
    if (tree_.role(head) == Role::kBystander) return {};
    if (test(head)) return {head};
    Pids found;
    for (const int child : tree_.children(head)) {
      if (!tree_.begins_claim(child)) extend(found, outermost(child, test));
    }
    return found;
  }

  void collect_heads(int pid, Pids& heads) {
    for (const int child : tree_.children(pid)) {
      if (tree_.begins_claim(child)) {
        heads.push_back(child);
      } else {
        collect_heads(child, heads);
      }
    }
  }

  void add_family(int head, const std::optional<Claim>& claim) {
    Pids inner;
    collect_heads(head, inner);
    for (const int each : inner) add_family(each, tree_.claim(each));
    add_first_ranks(inner);
    Family family{.head = head, .claim = claim};
    if (!inner.empty()) family.claim.reset();
    choose_workers(family);
    std::erase_if(family.workers, [&](int pid) { return first_ranks_.contains(pid); });
    // What runs beside a launcher is no part of its job, but may be another.
    if (!inner.empty() && family.certainty != Certainty::kRanks) return;
    if (family.claim) return families_.push_back(family);
    std::map<int, Pids> by_launcher;
    for (const int worker : family.workers) by_launcher[group_of(worker, family.workers)].push_back(worker);
    for (const auto& [launcher, workers] : by_launcher)
      families_.push_back({launcher, std::nullopt, workers, family.certainty});
  }

  int group_of(int worker, const Pids& workers) const {
    const bool is_peers_child = std::ranges::count(workers, tree_.parent(worker)) > 0;
    return launcher_above(is_peers_child ? tree_.parent(worker) : worker);
  }

  /// A node's first rank that has started the others has none of their variables.
  void add_first_ranks(const Pids& heads) {
    for (const int head : heads) {
      Claim claim = *tree_.claim(head);
      const int first = tree_.parent(head);
      if (claim.by != Claim::By::kFirstRank || first_ranks_.contains(first)) continue;
      claim.rank = 0;
      claim.local_rank = 0;
      Family family{.head = head, .claim = claim, .certainty = Certainty::kRanks};
      family.workers = outermost(first, [&](int pid) { return tree_.communicates(pid); });
      if (family.workers.size() != 1) family.workers = {first};
      first_ranks_.insert({first, family.workers.front()});
      families_.push_back(family);
    }
  }

  void choose_workers(Family& family) {
    const auto communicates = [&](int pid) { return tree_.communicates(pid); };
    const auto is_program = [&](int pid) { return tree_.role(pid) == Role::kProgram; };
    const auto has_mpi = [&](int pid) {
      return is_program(pid) &&
             contains_any(read_system_file(process_path(pid, "maps")), {"/libmpi", "/libnccl"});
    };
    const auto is_spawned = [](int pid) {
      return contains_any(read_system_file(process_path(pid, "cmdline")), {"--multiprocessing-fork"});
    };
    Pids& workers = family.workers;
    family.certainty = Certainty::kRanks;
    workers = outermost(family.head, communicates);
    const bool is_alone = !family.claim || family.claim->world_size == 1;
    // A server's first worker may have started the others.
    if (workers.size() == 1 && is_alone) {
      extend(workers, those(tree_.children(workers.front()),
                            [&](int pid) { return !tree_.begins_claim(pid) && communicates(pid); }));
    }
    // Those that have yet to join their group must not shift the others' numbers.
    if (!workers.empty() && is_spawned(workers.front()) && workers.front() != family.head) {
      const Pids spawned = those(tree_.children(tree_.parent(workers.front())),
                                 [&](int pid) { return is_program(pid) && is_spawned(pid); });
      extend(workers, those(spawned, [&](int pid) { return std::ranges::count(workers, pid) == 0; }));
    }
    if (!workers.empty()) return;

    if (family.claim) workers = outermost(family.head, has_mpi);
    if (workers.empty() && (!family.claim || family.claim->by == Claim::By::kSrun))
      family.certainty = family.claim ? Certainty::kTasks : Certainty::kProcesses;
    if (workers.empty()) workers = outermost(family.head, is_program);
    if (workers.size() == 1 && is_alone) {
      const Pids spawned =
          those(tree_.children(workers.front()), [&](int pid) { return is_program(pid) && is_spawned(pid); });
      if (spawned.size() > 1) workers = spawned;
    } else if (workers.size() > 1 && family.claim && !has_launcher(family.head)) {
      // A wrapper script may run a monitor or a filter beside the rank.
      workers = {std::ranges::max(workers, {}, [&](int pid) { return tree_.usage(pid).resident_pages; })};
    }
  }

  /// Paceline's agent may stand before one rank, and does not count.
  bool has_launcher(int head) {
    return !outermost(head, [&](int pid) {
              return tree_.role(pid) == Role::kLauncher && tree_.usage(pid).name != "paceline-agent";
            }).empty();
  }

  int launcher_of(const Family& family) const {
    return family.claim ? launcher_above(family.head) : family.head;
  }

  std::string key_of(const Family& family) {
    if (!family.claim) return "";
    const std::string port = tree_.variable(family.head, "MASTER_PORT");
    return std::to_string(family.claim->world_size) + "/" +
           (port.empty() ? tree_.variable(family.head, "PMIX_NAMESPACE") : port);
  }

  void add_helpers(int pid, int rank, const std::set<int>& workers, std::vector<Subject>& subjects) {
    for (const int child : tree_.children(pid)) {
      if (workers.contains(child) || tree_.role(child) == Role::kBystander || tree_.begins_claim(child))
        continue;
      subjects.push_back({child, rank, true});
      add_helpers(child, rank, workers, subjects);
    }
  }

  FoundJob job_of(std::vector<Family> families) {
    // A shell is the rank where all ranks are shells. Beside ranks that are programs, its own has ended.
    if (std::ranges::all_of(families, [](const Family& each) { return each.workers.empty(); })) {
      for (Family& family : families) {
        if (has_launcher(family.head)) continue;
        family.workers = outermost(family.head, [&](int pid) { return tree_.role(pid) == Role::kWrapper; });
        const auto has_agent = [&](int pid) { return tree_.role(pid) == Role::kLauncher; };
        std::erase_if(family.workers, [&](int pid) { return !outermost(pid, has_agent).empty(); });
      }
    }
    FoundJob job;
    FoundRanks& found = job.ranks;
    const std::optional<Claim>& claim = families.front().claim;
    int each_has = 1;
    for (const Family& family : families) {
      each_has = std::max(each_has, static_cast<int>(family.workers.size()));
      job.certainty = std::max(job.certainty, family.certainty);
    }
    found.ranks_are_guessed = !claim || each_has > 1;
    if (!found.ranks_are_guessed) found.world_size = claim->world_size;
    int base = 0;
    if (claim && claim->by == Claim::By::kFirstRank) {
      const int here =
          std::ranges::max(mapped(families, [](const Family& each) { return each.claim->rank; })) + 1;
      base = here * tree_.number(families.front().head, "NODE_RANK").value_or(0);
      if (base > 0 && (claim->world_size % here != 0 || base >= claim->world_size))
        found.ranks_are_guessed = true;
    }

    std::set<int> workers;
    for (Family& family : families) {
      std::ranges::sort(family.workers, {},
                        [&](int pid) { return std::pair(tree_.usage(pid).start_time, pid); });
      int rank = claim ? base + family.claim->rank * each_has : static_cast<int>(workers.size());
      for (const int worker : family.workers) {
        found.subjects.push_back({worker, rank++});
        workers.insert(worker);
      }
    }
    if (!found.ranks_are_guessed) found.absent_ranks = absent_ranks(families, found.subjects);
    for (const Subject& worker : std::vector(found.subjects))
      add_helpers(worker.pid, worker.rank, workers, found.subjects);
    std::ranges::stable_sort(found.subjects, {}, &Subject::rank);
    return job;
  }

  std::vector<int> absent_ranks(const std::vector<Family>& families, const std::vector<Subject>& present) {
    const Claim& claim = *families.front().claim;
    const auto first_of = [](const Claim& each) {
      return each.rank - each.local_rank.value_or(each.rank + 1);
    };
    // mpirun may deal ranks out to the nodes in turn, which one rank alone does not show.
    const bool is_block = first_of(claim) >= 0 && (claim.by == Claim::By::kLauncher || families.size() > 1) &&
                          std::ranges::all_of(families, [&](const Family& each) {
                            return first_of(*each.claim) == first_of(claim);
                          });
    std::set<int> expected;
    if (claim.by == Claim::By::kSrun) {
      for (const std::string& id : comma_items({tree_.variable(families.front().head, "SLURM_GTIDS")}))
        expected.insert(static_cast<int>(parse_integer(id).value_or(claim.rank)));
    } else if (is_block || claim.local_size == claim.world_size) {
      const int first = claim.local_size == claim.world_size ? 0 : first_of(claim);
      for (int rank = first; rank < std::min(first + claim.local_size, claim.world_size); ++rank)
        expected.insert(rank);
    }
    if (claim.by != Claim::By::kFirstRank) {
      for (const Family& family : families) expected.insert(family.claim->rank);
    }
    for (const Subject& subject : present) expected.erase(subject.rank);
    return {expected.begin(), expected.end()};
  }

  ProcessTree& tree_;
  std::vector<Family> families_;
  std::set<int> first_ranks_;
};

/// Several launchers on one machine may serve one job, as two containers do.
std::vector<FoundJob> joined(std::vector<FoundJob> parts) {
  std::vector<FoundJob> jobs;
  for (FoundJob& part : parts) {
    std::vector<Subject>& more = part.ranks.subjects;
    const auto fits = [&](const FoundJob& job) {
      if (job.key != part.key) return false;
      if (job.key.empty()) return job.certainty == Certainty::kProcesses && part.certainty == job.certainty;
      return std::ranges::find_first_of(job.ranks.subjects, more, {}, &Subject::rank, &Subject::rank) ==
             job.ranks.subjects.end();
    };
    const auto job = std::ranges::find_if(jobs, fits);
    if (job == jobs.end()) {
      jobs.push_back(std::move(part));
      continue;
    }
    FoundRanks& ranks = job->ranks;
    if (job->key.empty()) {
      for (const int before = count_ranks(*job); Subject & subject : more) subject.rank += before;
    }
    extend(ranks.subjects, more);
    std::ranges::stable_sort(ranks.subjects, {}, &Subject::rank);
    extend(ranks.absent_ranks, part.ranks.absent_ranks);
    std::erase_if(ranks.absent_ranks,
                  [&](int rank) { return std::ranges::count(ranks.subjects, rank, &Subject::rank) > 0; });
    ranks.ranks_are_guessed |= part.ranks.ranks_are_guessed;
    job->certainty = std::max(job->certainty, part.certainty);
  }
  return jobs;
}

std::vector<FoundJob> jobs_around(ProcessTree& tree, int pid) {
  RankFinder finder(tree);
  std::vector<FoundJob> below = finder.jobs_below({pid});
  const int head = finder.head_above(pid);
  if (head == 0) return below;
  // Ranks without variables that a shell has started need not belong together.
  const bool stands_alone =
      !tree.begins_claim(head) && (tree.parent(head) <= 1 || tree.role(tree.parent(head)) == Role::kWrapper);
  std::vector<FoundJob> jobs =
      RankFinder(tree).jobs_below({stands_alone ? head : finder.launcher_above(head)});
  std::erase_if(jobs, [&](const FoundJob& job) {
    return std::ranges::none_of(
        job.ranks.subjects, [&](const Subject& subject) { return tree.is_at_or_below(subject.pid, pid); });
  });
  return jobs.empty() ? below : jobs;
}

}  // namespace

std::vector<Subject> without_helpers(const std::vector<Subject>& subjects) {
  return those(subjects, [](const Subject& subject) { return !subject.is_helper; });
}

std::vector<FoundJob> find_jobs(const std::vector<int>& roots) {
  ProcessTree tree;
  return joined(RankFinder(tree).jobs_below(roots));
}

std::vector<FoundJob> find_jobs_around(const std::vector<int>& pids) {
  ProcessTree tree;
  std::vector<FoundJob> jobs;
  std::set<int> seen;
  for (const int pid : those(pids, [&](int each) { return tree.has(each); })) {
    for (FoundJob& job : jobs_around(tree, pid)) {
      if (seen.contains(job.ranks.subjects.front().pid)) continue;
      for (const Subject& subject : job.ranks.subjects) seen.insert(subject.pid);
      // Whoever lists ranks that do not tell their numbers says that they belong together.
      if (job.key.empty() && pids.size() > 1) job.certainty = Certainty::kProcesses;
      jobs.push_back(std::move(job));
    }
  }
  return joined(std::move(jobs));
}

FoundRanks find_ranks(const std::vector<int>& roots) {
  const std::vector<FoundJob> jobs = find_jobs(roots);
  if (jobs.empty()) return {};
  return std::ranges::max(jobs, {},
                          [](const FoundJob& job) { return std::pair(job.certainty, count_ranks(job)); })
      .ranks;
}

}  // namespace paceline::inspect
