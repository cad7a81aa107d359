#include <fmt/core.h>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/process.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/experiments.h"
#include "driver/options.h"
#include "engine/run_folder.h"
#include "launch/bisect/bisect_commits.h"
#include "launch/images/images.h"
#include "report/history/database.h"

namespace paceline::cli {
namespace {

/// Makes a bisection of a file that does not ask for one itself, or of a command.
void take_as_bisection(const Arguments& arguments, Experiment& experiment) {
  const auto file = arguments.value("FILE");
  Value document = Value::map();
  if (file && experiment.cases[0].job.batch_script.empty()) {
    // Only the file itself has the order of a sweep's values, and a pipe cannot be read twice.
    if (!fs::is_regular_file(*file))
      throw InputError(printable(*file) + " is not a plain file, so it must have the key bisect: true");
    document = parse_document(read_file(*file, kMaxDocumentBytes), *file, RepeatedKeys::kKeepLast);
  }
  make_bisection(launch::experiment_in(Field(document, experiment.file)), experiment);
}

/// These come before the commits' jobs are made, which depend on the target.
void apply_bisect_options(Arguments& arguments, Experiment& experiment) {
  auto& design = std::get<Bisect>(experiment.design);
  const auto read_yaml = [&](const std::string& option, auto read, auto& setting) {
    if (!arguments.has(option)) return;
    const Value value = parse_yaml(*arguments.value(option), option);
    setting = read(Field(value, option));
  };
  read_yaml("--goal", read_goal, design.goal);
  read_yaml("--target", read_target, experiment.target);
  if (const auto most = arguments.integer("--max-trials", kFewestBisectTrials, kMaxTrials))
    design.max_trials = static_cast<int>(*most);
  arguments.given.erase("--max-trials");
}

launch::CheckoutOptions checkout_options(const Arguments& arguments) {
  const bool checks_out = arguments.has("--git") && !arguments.has("--no-checkout");
  if (arguments.has("--no-checkout") && !arguments.has("--git"))
    throw InputError("--no-checkout needs --git");
  for (const std::string option : {"--build", "--keep", "--repository", "--scratch"}) {
    if (arguments.has(option) && !checks_out)
      throw InputError(option + " is for checkouts, so it needs --git and cannot go with --no-checkout");
  }
  return {.checks_out = checks_out,
          .build = arguments.value("--build").value_or(""),
          .kept = arguments.values("--keep"),
          .repository = arguments.value("--repository").value_or(""),
          .scratch = arguments.value("--scratch").value_or("")};
}

/// The usual paceline-runs/ would be a change to the work tree.
fs::path runs_outside_work_tree() {
  if (const auto folder = report::data_folder()) return *folder / "runs";
  throw InputError("there is no home folder to keep the run in; give --out DIR");
}

/// The plan shows the ends alone, since no other trial is known beforehand.
int show_bisection(Loaded loaded, const Arguments& arguments) {
  std::vector<Case>& cases = loaded.experiment.cases;
  const bool has_commits = !loaded.experiment.bisect()->commits.empty();
  fmt::print("Bisects {}, from {} to {}. The plan shows {}.\n",
             count_of(std::ssize(cases), has_commits ? "commit" : "case"), printable(cases.front().name),
             printable(cases.back().name), has_commits ? "the two ends" : "them in order");
  if (has_commits) cases.erase(cases.begin() + 1, cases.end() - 1);
  return run_loaded(std::move(loaded), arguments);
}

int run_bisection(Arguments arguments) {
  if (!arguments.has("FILE") && (!arguments.has("--git") || arguments.command.empty()))
    throw InputError("give a FILE with cases from good to bad, or --git GOOD..BAD with a command after --");
  const launch::CheckoutOptions options = checkout_options(arguments);
  Loaded loaded = load_experiment(arguments);
  Experiment& experiment = loaded.experiment;
  if (experiment.bisect() == nullptr) take_as_bisection(arguments, experiment);
  apply_bisect_options(arguments, experiment);
  bool is_in_work_tree = false;
  if (const auto range = arguments.value("--git")) {
    const launch::GitRepository repository;
    driver::warn(launch::spread_over_commits(repository, *range, options, experiment));
    is_in_work_tree = repository.place_of(".").has_value();
  } else if (experiment.cases.size() < 2) {
    throw InputError(
        experiment.file +
        ": there is only one case. List cases from good to bad, sweep one thing, or give --git GOOD..BAD");
  }
  if (arguments.has("--dry-run")) return show_bisection(std::move(loaded), arguments);

  if (is_in_work_tree && !arguments.has("--out"))
    arguments.given["--out"] = {engine::new_run_folder(experiment.name, runs_outside_work_tree())};
  launch::make_room_for_checkouts(experiment);
  return run_loaded(std::move(loaded), arguments);
}

}  // namespace

Command bisect_command() {
  std::vector<Option> options = {
      {"FILE", "", "An experiment whose cases or sweep go from good to bad; with --git, the job"},
      {"--git", "GOOD..BAD", "Bisect the commits of the repository here, each in a checkout of its own"},
      {"--build", "COMMAND", "Run this once in each checkout; a commit for which it fails is skipped"},
      {"--keep", "FILE", "Use the work tree's version of this file at every commit", false, true},
      {"--repository", "URL", "Where the nodes fetch commits, if they cannot see this repository"},
      {"--scratch", "DIR", "Where the nodes keep checkouts (default: ~/.cache)"},
      {"--no-checkout", "", "Only give the job its commit, as {commit} and $PACELINE_COMMIT"},
      {"--goal", "YAML", "Bad means slower by this metric, such as wall_time_s or '{maximize: busbw}'"},
      {"--max-trials", "N",
       fmt::format("The most trials of the whole run (default {})", Bisect{}.max_trials)}};
  extend(options, experiment_options({"--out", "--target", "--ranks", "--timeout", "--trace",
                                      "--hang-timeout", "--hook", "--runtime", "--seed", "--mitigations-file",
                                      "--live-output", "--junit", "--dry-run"}));
  return {
      .name = "bisect",
      .summary = "Find the first bad commit or case, even when it fails only sometimes",
      .options = std::move(options),
      .takes_command = true,
      .footer =
          "A command that exits with 125 has its commit or case skipped. The work tree is never changed:\n"
          "  paceline bisect --git v1.2..HEAD --build 'make -j8' -- ./test.sh\n"
          "  paceline bisect --git v1.2..HEAD --goal step_time_ms -- python3 train.py",
      .run = run_bisection};
}

}  // namespace paceline::cli
