#include "launch/bisect/bisect_commits.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <set>

#include "base/errors.h"
#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/unicode.h"
#include "experiment/experiment_file.h"
#include "job/workload_report.h"
#include "launch/make_job.h"

namespace paceline::launch {
namespace {

constexpr const char* kCheckoutScript = "checkout.sh";
constexpr const char* kCheckoutsVariable = "PACELINE_CHECKOUTS";
constexpr const char* kCheckoutsFolder = "paceline/checkouts";
constexpr const char* kCheckoutsPrefix = "bisect-";
constexpr std::size_t kLargestKeptFile = std::size_t{256} * 1024;

fs::path cache_home() {
  if (const auto cache = environment_variable("XDG_CACHE_HOME"); cache && cache->starts_with('/'))
    return *cache;
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache";
  throw InputError("there is nowhere to keep the checkouts; give --scratch DIR");
}

/// Splits a command into what may be names of files. Shell text is only cut at blanks and operators.
std::vector<std::string> file_words(const std::vector<Text>& command, const Value& params) {
  std::vector<std::string> words;
  for (const Text& word : command) {
    std::string text = words.emplace_back(with_params(word.text, params));
    std::ranges::replace_if(
        text, [](char c) { return std::string_view("\n\t;&|()<>'\"=").find(c) != std::string_view::npos; },
        ' ');
    for (const std::string_view piece : split(text, ' ')) words.emplace_back(piece);
  }
  return words;
}

bool is_program_text(const fs::path& file) {
  return is_among(file.extension().string(), ".py .sh .bash") || read_file_start(file, 2) == "#!";
}

/// A CheckoutJob rewrites a job so that its steps run in a checkout of $PACELINE_COMMIT.
class CheckoutJob {
 public:
  CheckoutJob(const GitRepository& repository, const CheckoutOptions& options, Experiment& experiment)
      : repository_(repository),
        options_(options),
        job_(experiment.cases[0].job),
        target_(experiment.cases[0].target ? *experiment.cases[0].target : experiment.target),
        here_((fs::current_path() / job_.directory).lexically_normal()) {}

  std::vector<std::string> rewrite() {
    refuse_what_cannot_work();
    for (const std::string& path : options_.kept) keep(path);
    const std::vector<Text> build =
        options_.build.empty() ? std::vector<Text>{} : std::vector<Text>{"bash", "-c", options_.build};
    look_at_files(build);
    // A launcher would do this itself, but will no longer see the script's name in the first place.
    if (!job_.launcher.is_direct() && job_.command[0].text.ends_with(".py"))
      job_.command.insert(job_.command.begin(), {"python3", "-u"});
    run_in_checkout(job_.command);
    for (std::vector<Step>* steps : {&job_.before, &job_.after}) {
      for (Step& step : *steps) {
        run_in_checkout(step.command);
        if (step.ready && !step.ready->command.empty()) run_in_checkout(step.ready->command);
      }
    }
    add_first_step(build);
    return {warnings_.begin(), warnings_.end()};
  }

 private:
  bool has_image() const { return !job_.image.empty() || job_.dockerfile; }
  bool shares_files() const {
    return target_.is_local() || std::holds_alternative<SlurmTarget>(target_.settings);
  }

  void refuse_what_cannot_work() const {
    const auto fail = [](const std::string& message) { throw InputError("--git: " + message); };
    if (const auto problem = unknown_workload(job_)) fail(*problem);
    if (job_.command.empty()) fail(job_.workload + " is built into Paceline, so no commit changes it");
    if (!job_.batch_script.empty())
      fail(
          "a batch script cannot be moved into a checkout. Give --no-checkout, and let it check out "
          "$PACELINE_COMMIT");
    if (!job_.directory.empty() && !repository_.place_of(here_))
      fail("the job's directory is outside the work tree, so no checkout has it");
    if (job_.files.contains(kCheckoutScript))
      fail(fmt::format("the job's files already have a {}", kCheckoutScript));
    if (has_url_password(options_.repository))
      fail(
          "--repository is stored with the run, so it takes no password; give the nodes a key or a "
          "credential helper");
    if (!options_.repository.empty()) return;
    if (!shares_files() && has_image()) {
      fail(
          "pods, and containers on ssh hosts, cannot see this repository. Give --repository URL, or "
          "--no-checkout "
          "with an image such as NAME:{commit}");
    }
    if (repository_.is_partial())
      fail(
          "this is a partial clone, and a checkout would download into it. Give --repository URL, or use a "
          "full clone");
  }

  void keep(const fs::path& path) {
    const std::string shown = "--keep " + printable(path.string());
    const auto place = repository_.place_of(path);
    if (!place) throw InputError(shown + ": this is outside the work tree; give the job its absolute path");
    if (std::ranges::count(kept_, place->string()) > 0) return;
    const std::string text = read_file(path, kLargestKeptFile);
    if (valid_utf8(text) != text || text.find('\0') != std::string::npos)
      throw InputError(shown + ": only text is stored with a run; give the job this file's absolute path");
    job_.files[fmt::format("kept-{}", kept_.size())] = text;
    kept_.push_back(place->string());
  }

  /// A file that the job names may be missing from a checkout, or differ there, and the user would not know.
  void look_at_files(const std::vector<Text>& command) {
    using Tracking = GitRepository::Tracking;
    for (const std::string& word : file_words(command, job_.params)) {
      const fs::path path = here_ / word;
      std::error_code absent;
      if (!fs::is_regular_file(path, absent)) continue;
      const auto place = repository_.place_of(path);
      const std::string name = printable(word);
      if (!place || std::ranges::count(kept_, place->string()) > 0) continue;
      const Tracking tracking = repository_.tracking_of(*place);
      if (word.starts_with('/')) {
        if (tracking == Tracking::kTracked || tracking == Tracking::kChanged)
          warnings_.insert(
              name +
              " is the work tree's file at every commit. For each commit's own, give a relative path.");
      } else if (tracking == Tracking::kUntracked && is_program_text(path)) {
        keep(path);
        warnings_.insert(name +
                         " is not tracked, so it is stored with the run and copied into each checkout.");
      } else if (tracking == Tracking::kChanged) {
        warnings_.insert(
            name +
            " has changes that are not committed. Each commit runs its own version, unless you --keep it.");
      } else if (tracking != Tracking::kTracked) {
        warnings_.insert(name +
                         " is not tracked, so a checkout lacks it. Unless the job makes it, --keep it or "
                         "give its absolute path.");
      }
    }
  }

  static std::vector<Text> script_call(const char* verb) {
    return {"sh", {Text::Kind::kExpand, fmt::format("${{{}}}/{}", kTrialDirVariable, kCheckoutScript)}, verb};
  }

  void run_in_checkout(std::vector<Text>& command) {
    look_at_files(command);
    for (Text& word : command) {
      // A path that leaves the work tree would lead elsewhere from a checkout.
      std::error_code absent;
      const fs::path path = (here_ / word.text).lexically_normal();
      if (word.kind == Text::Kind::kLiteral && word.text.starts_with("../") && !repository_.place_of(path) &&
          fs::exists(path, absent))
        word.text = path;
    }
    const std::vector<Text> call = script_call("enter");
    command.insert(command.begin(), call.begin(), call.end());
  }

  /// A relative path is one below each host's own cache.
  fs::path checkouts_folder() const {
    const bool is_pod = std::holds_alternative<KubernetesTarget>(target_.settings);
    const fs::path base = !options_.scratch.empty() ? fs::absolute(options_.scratch)
                          : shares_files()          ? cache_home()
                          : is_pod                  ? "/tmp"
                                                    : "";
    std::random_device entropy;
    return (base / kCheckoutsFolder / fmt::format("{}{:08x}{:08x}", kCheckoutsPrefix, entropy(), entropy()))
        .lexically_normal();
  }

  void add_first_step(const std::vector<Text>& build) {
    // More are kept than can be in use at once, so that none is deleted under a trial.
    const int most_checkouts = std::max(12, target_.parallel() + 2);
    const fs::path checkouts = checkouts_folder();
    const fs::path source =
        options_.repository.empty() ? repository_.git_folder().string() : options_.repository;
    const bool is_path = source.string().find(':') == std::string::npos;
    const std::string from = is_path ? fs::absolute(source) : source;
    Step step{.name = build.empty() ? "checkout" : "checkout_and_build", .command = script_call("prepare")};
    extend(step.command, {from, std::to_string(most_checkouts)});
    for (std::size_t index = 0; index < kept_.size(); ++index)
      extend(step.command, {fmt::format("kept-{}", index), kept_[index]});
    step.command.emplace_back("--");
    extend(step.command, build);
    job_.before.insert(job_.before.begin(), std::move(step));
    job_.files[kCheckoutScript] =
#include "data/bisect_checkout.sh.inc"
        ;
    set_variable(job_.env, kCheckoutsVariable, checkouts.string());
    set_variable(job_.env, "PACELINE_SUBFOLDER", repository_.place_of(here_).value_or(".").string());
    job_.directory.clear();
    if (!has_image() || !shares_files()) return;
    job_.container.mounts.push_back({checkouts.parent_path(), checkouts.parent_path()});
    if (is_path) job_.container.mounts.push_back({from, from, true});
  }

  const GitRepository& repository_;
  const CheckoutOptions& options_;
  JobSpec& job_;
  const Target& target_;
  /// Where the steps would run without a checkout.
  const fs::path here_;
  std::vector<std::string> kept_;
  std::set<std::string> warnings_;
};

/// Nothing unless the path is one that `checkouts_folder` could have made for this machine.
std::optional<fs::path> own_checkouts(const Experiment& experiment) {
  if (experiment.bisect() == nullptr) return std::nullopt;
  const Text* value = find_variable(experiment.cases[0].job.env, kCheckoutsVariable);
  if (value == nullptr || !value->text.starts_with('/')) return std::nullopt;
  const fs::path folder = value->text;
  const bool is_ours = folder.parent_path().string().ends_with(kCheckoutsFolder) &&
                       folder.filename().string().starts_with(kCheckoutsPrefix);
  return is_ours ? std::optional(folder) : std::nullopt;
}

}  // namespace

std::vector<std::string> spread_over_commits(const GitRepository& repository, const std::string& range,
                                             const CheckoutOptions& options, Experiment& experiment) {
  if (experiment.cases.size() != 1)
    throw InputError(experiment.file +
                     ": with --git the commits are the cases, so there can be no others and no sweep");
  check_case(experiment.cases[0], experiment);
  Lineage line = repository.lineage(range);
  if (options.checks_out) extend(line.warnings, CheckoutJob(repository, options, experiment).rewrite());

  Case each = std::move(experiment.cases[0]);
  // It comes first, so that the job's own variables can use it.
  each.job.env.insert(each.job.env.begin(), {"PACELINE_COMMIT", "{commit}"});
  each.job.params.set("commit", line.hashes[0]);
  const Value shared = Value::List{job_keys_value(each.job), to_value(each.job.env)};
  check_case_count(Field(shared, "--git"), line.hashes.size(), shared);
  experiment.cases = mapped(line.hashes, [&](const std::string& hash) {
    each.name = hash;
    each.job.params.set("commit", hash);
    return each;
  });
  std::get<Bisect>(experiment.design).commits = std::move(line.commits);
  return line.warnings;
}

void make_room_for_checkouts(const Experiment& experiment) {
  const auto folder = own_checkouts(experiment);
  if (folder && std::ranges::count(experiment.cases[0].job.container.mounts, folder->parent_path().string(),
                                   &Mount::source) > 0)
    make_directories(folder->parent_path());
}

void remove_checkouts(const Experiment& experiment) {
  // What cannot be deleted now, such as a container's files, is left to the next bisection's sweep.
  std::error_code kept;
  if (const auto folder = own_checkouts(experiment)) fs::remove_all(*folder, kept);
}

}  // namespace paceline::launch
