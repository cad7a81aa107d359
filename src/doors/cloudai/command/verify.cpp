// This is `verify-configs`, which checks a folder of CloudAI's files without running anything.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/command/cloudai.h"
#include "doors/cloudai/results/reward.h"

namespace paceline::cloudai {
namespace {

std::vector<fs::path> files_below(const fs::path& path) {
  if (!fs::is_directory(path)) return fs::exists(path) ? std::vector{path} : std::vector<fs::path>{};
  std::vector<fs::path> files = toml_files_in(path);
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
    if (entry.is_directory()) std::ranges::copy(toml_files_in(entry.path()), std::back_inserter(files));
  }
  std::ranges::sort(files);
  return files;
}

std::ptrdiff_t shared_depth(const fs::path& a, const fs::path& b) {
  const fs::path first = fs::weakly_canonical(a);
  const fs::path second = fs::weakly_canonical(b);
  return std::distance(first.begin(),
                       std::mismatch(first.begin(), first.end(), second.begin(), second.end()).first);
}

/// A Verifier reads all the files first, so that a scenario can find its tests among them, and then checks
/// each.
class Verifier {
 public:
  Verifier(const std::optional<fs::path>& tests_folder, fs::path hook_folder)
      : given_tests_(tests_folder ? tests_in(tests_folder) : nullptr), hook_folder_(std::move(hook_folder)) {}

  void read(const fs::path& path) {
    if (!seen_.insert(fs::weakly_canonical(path)).second) return;
    attempt([&] {
      const Value& document = documents_.emplace(path, read_toml(path)).first->second;
      if (document.find("test_template_name") != nullptr) test_files_.emplace(document["name"].text(), path);
    });
  }

  int check_all(const Log& log) {
    for (const auto& entry : documents_) attempt([&] { check(Field(entry.second, entry.first)); });
    log.warn(warnings_);
    for (const std::string& error : errors_) log.write(Log::Level::kError, error);
    log.info(fmt::format("Checked {}, {} and {}: {}", count_of(systems_, "system"), count_of(tests_, "test"),
                         count_of(scenarios_, "scenario"),
                         errors_.empty() ? "all are valid" : count_of(std::ssize(errors_), "error")));
    return errors_.empty() ? kExitGood : kExitBadNews;
  }

 private:
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const InputError& error) {
      // A broken test also breaks each scenario that uses it.
      if (std::ranges::count(errors_, std::string(error.what())) == 0) errors_.emplace_back(error.what());
    }
  }

  void warn_about(const Test& test) {
    if (const auto problem = unsupported_part(test)) warnings_.push_back(*problem);
    std::ranges::copy(unused_settings(test), std::back_inserter(warnings_));
  }

  void check(const Field& root) {
    if (root.find("scheduler")) {
      ++systems_;
      if (const auto problem = unsupported_scheduler(read_system(root))) warnings_.push_back(*problem);
    } else if (root.find("Tests")) {
      ++scenarios_;
      Scenario scenario = read_scenario(root, [&](const Field& name) { return find_test(name); });
      if (fs::is_directory(hook_folder_)) {
        add_hooks(scenario, hook_folder_);
      } else if (!scenario.pre_test.empty() || !scenario.post_test.empty()) {
        warnings_.push_back(root.file() + ": its hooks were not checked, since there is no " +
                            hook_folder_.string());
      }
      const std::vector<Field> items = root.at("Tests").items();
      for (std::size_t i = 0; i < items.size(); ++i) {
        if (!items[i].find("test_name") || items[i].find("dse_excluded_args"))
          warn_about(scenario.cases[i].test);
        if (const auto point = first_point(scenario.cases[i]))
          attempt([&] { std::ranges::copy(check_objective(*point), std::back_inserter(warnings_)); });
      }
    } else if (root.find("test_template_name")) {
      ++tests_;
      const TestCase alone{.place = root.place(), .test = read_test(root)};
      warn_about(alone.test);
      refuse_twins(root);
      // Only the metrics' names: a scenario may still give the budget, or a metric to a workload with none.
      if (const auto point = first_point(alone); point && !metrics_of(*point).empty()) objective_of(*point);
    } else {
      root.fail("this is no system, scenario or test: it has no scheduler, [[Tests]] or test_template_name");
    }
  }

  void refuse_twins(const Field& test) const {
    const fs::path own = test.file();
    for (auto [other, end] = test_files_.equal_range(test.at("name").text()); other != end; ++other) {
      if (other->second < own && other->second.parent_path() == own.parent_path())
        test.at("name").fail("duplicate name: " + other->second.string() + " has it too");
    }
  }

  Test find_test(const Field& name) const {
    const bool is_hook = shared_depth(name.file(), hook_folder_) == shared_depth(hook_folder_, hook_folder_);
    if (given_tests_ && !is_hook) return given_tests_(name);
    const auto [first, last] = test_files_.equal_range(name.string());
    if (first == last)
      name.fail("there is no test \"" + printable(name.text()) + "\" among these files; see --tests-dir");
    const fs::path& nearest = std::ranges::max_element(first, last, {}, [&](const auto& entry) {
                                return shared_depth(entry.second, name.file());
                              })->second;
    return read_test(Field(documents_.at(nearest), nearest));
  }

  FindTest given_tests_;
  fs::path hook_folder_;
  std::set<fs::path> seen_;
  std::map<fs::path, Value> documents_;
  std::multimap<std::string, fs::path> test_files_;
  int systems_ = 0;
  int tests_ = 0;
  int scenarios_ = 0;
  std::vector<std::string> errors_;
  /// The warnings name what Paceline cannot run, or ignores, in valid files.
  std::vector<std::string> warnings_;
};

}  // namespace

int verify_configs(const Arguments& arguments, const Log& log) {
  const fs::path path = arguments.value("PATH").value();
  const fs::path hooks = hook_folder(arguments);
  const auto tests = folder_option(arguments, "--tests-dir");
  const std::vector<fs::path> files = files_below(path);
  if (files.empty()) throw InputError("there is no TOML file at or below " + path.string());
  Verifier verifier(tests, hooks);
  for (const fs::path& file : files) verifier.read(file);
  for (const fs::path& file : files_below(hooks)) verifier.read(file);
  return verifier.check_all(log);
}

}  // namespace paceline::cloudai
