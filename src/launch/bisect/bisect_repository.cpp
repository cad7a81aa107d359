#include "launch/bisect/bisect_repository.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/experiment.h"

namespace paceline::launch {
namespace {

/// A LoggedCommit is one line of the log. Its texts point into git's output.
struct LoggedCommit {
  std::vector<std::string_view> parents;
  std::string_view subject;
};

/// Each record is the hash, the parents, a tab and the subject, and ends in a zero byte.
std::map<std::string_view, LoggedCommit> read_commit_log(std::string_view log) {
  std::map<std::string_view, LoggedCommit> commits;
  for (const std::string_view record : split(log, '\0')) {
    const std::size_t tab = record.find('\t');
    if (tab == std::string_view::npos) continue;
    const std::vector<std::string_view> hashes = split(trim(record.substr(0, tab)), ' ');
    commits[hashes[0]] = {{hashes.begin() + 1, hashes.end()}, record.substr(tab + 1)};
  }
  return commits;
}

}  // namespace

GitRepository::GitRepository() {
  if (!find_program("git")) throw RunError("--git needs git, which is not on the PATH");
  git_folder_ = fs::canonical(answer({"rev-parse", "--git-common-dir"}));
  if (answer({"rev-parse", "--is-inside-work-tree"}) == "true")
    top_ = answer({"rev-parse", "--show-toplevel"});
}

Captured GitRepository::ask(std::vector<std::string> words) const {
  constexpr double kLimitSeconds = 300;
  words.insert(words.begin(), {"git", "--no-optional-locks", "-c", "core.fsmonitor=false"});
  return run_captured({.arguments = std::move(words), .directory = top_}, kLimitSeconds);
}

std::string GitRepository::answer(const std::vector<std::string>& words) const {
  Captured git = ask(words);
  if (!git.status.ok()) throw InputError("--git: git " + words[0] + " failed: " + printable(trim(git.err)));
  if (git.out.ends_with('\n')) git.out.pop_back();
  return git.out;
}

bool GitRepository::is_partial() const {
  return ask({"config", "--get-regexp", R"(^(extensions\.partialclone|remote\..*\.promisor)$)"}).status.ok();
}

std::string GitRepository::hash_of(const std::string& revision) const {
  const Captured git = ask({"rev-parse", "--verify", "--quiet", revision + "^{commit}"});
  if (!git.status.ok() || git.out.starts_with('^'))
    throw InputError("--git: this repository has no commit \"" + printable(revision) + "\"");
  return std::string(trim(git.out));
}

Lineage GitRepository::lineage(const std::string& range) const {
  const std::size_t dots = range.find("..");
  if (dots == std::string::npos || dots == 0 || range.starts_with('-') || contains_any(range, {"...", "..-"}))
    throw InputError("--git: expected GOOD..BAD, such as v1.2..HEAD, not \"" + printable(range) + "\"");
  const std::string good_name = printable(range.substr(0, dots));
  const std::string bad_name = dots + 2 == range.size() ? "HEAD" : printable(range.substr(dots + 2));
  const std::string given = hash_of(good_name);
  const std::string bad = hash_of(bad_name);
  if (given == bad)
    throw InputError(fmt::format("--git: {} and {} are the same commit", good_name, bad_name));
  const std::string good(trim(ask({"merge-base", given, bad}).out));
  if (good.empty()) {
    throw InputError(
        fmt::format("--git: {} and {} share no history. If this clone is shallow, run git fetch --unshallow",
                    good_name, bad_name));
  }
  if (good == bad)
    throw InputError(
        fmt::format("--git: {} comes before {}; give the older, good commit first", bad_name, good_name));

  Lineage line;
  if (good != given) {
    line.warnings.push_back(fmt::format(
        "{} is no ancestor of {}, so the search starts at their merge base, {}.", good_name, bad_name, good));
  }
  const auto log_of = [&](const char* choice, const std::string& revisions) {
    return answer({"log", "-z", "--no-show-signature", "--format=%H %P%x09%s", choice, revisions, "--"});
  };
  const std::string log = log_of("--ancestry-path", good + ".." + bad) + log_of("-1", good);
  const auto logged = read_commit_log(log);
  for (std::string_view hash = bad;;) {
    constexpr std::size_t kLongestSubject = 100;
    const auto& [parents, subject] = logged.at(hash);
    line.hashes.emplace_back(hash);
    line.commits.push_back({shortened(printable(subject), kLongestSubject)});
    const auto next =
        std::ranges::find_if(parents, [&](std::string_view parent) { return logged.contains(parent); });
    if (next == parents.end()) break;
    if (parents.size() > 1) line.commits.back().merged = parents[next == parents.begin() ? 1 : 0];
    hash = *next;
  }
  if (line.hashes.size() > kMaxCases) {
    throw InputError(fmt::format("--git: {} commits are more than the limit of {}; start from a later one",
                                 line.hashes.size(), kMaxCases));
  }
  std::ranges::reverse(line.hashes);
  std::ranges::reverse(line.commits);
  return line;
}

std::optional<fs::path> GitRepository::place_of(const fs::path& path) const {
  if (top_.empty()) return std::nullopt;
  const fs::path place = fs::absolute(path).lexically_normal().lexically_relative(top_);
  return place.empty() || *place.begin() == ".." ? std::nullopt : std::optional(place);
}

GitRepository::Tracking GitRepository::tracking_of(const fs::path& place) const {
  const std::string path = "./" + place.string();
  const Captured stored = ask({"rev-parse", "--verify", "--quiet", "HEAD:" + path});
  if (stored.status.ok())
    return ask({"hash-object", "--no-filters", "--", path}).out == stored.out ? Tracking::kTracked
                                                                              : Tracking::kChanged;
  // Git refuses to say whether a submodule's file is ignored, and the checkout will have that file.
  const int code = ask({"check-ignore", "--quiet", "--", path}).status.code;
  return code == 0 ? Tracking::kIgnored : code == 1 ? Tracking::kUntracked : Tracking::kTracked;
}

}  // namespace paceline::launch
