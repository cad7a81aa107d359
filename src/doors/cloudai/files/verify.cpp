// This is `verify-configs`, which checks a folder of CloudAI's files without running anything.
#include <algorithm>
#include <map>
#include <set>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/unicode.h"
#include "doors/cloudai/files/scenario.h"
#include "doors/cloudai/files/system.h"
#include "doors/cloudai/plan.h"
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
      if (document.find("test_template_name") != nullptr) tests_.emplace(document["name"].text(), path);
    });
  }

  Verification finish() && {
    for (const auto& entry : documents_) attempt([&] { check(Field(entry.second, entry.first)); });
    return std::move(result_);
  }

 private:
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const InputError& error) {
      // A broken test also breaks each scenario that uses it.
      if (said_.insert(error.what()).second) result_.errors.emplace_back(error.what());
    }
  }

  void warn_about(const Test& test) {
    if (const auto problem = unsupported_part(test)) result_.warnings.push_back(*problem);
    std::ranges::copy(unused_settings(test), std::back_inserter(result_.warnings));
  }

  void check(const Field& root) {
    if (root.find("scheduler")) {
      ++result_.systems;
      if (const auto problem = unsupported_scheduler(read_system(root))) result_.warnings.push_back(*problem);
    } else if (root.find("Tests")) {
      ++result_.scenarios;
      Scenario scenario = read_scenario(root, [&](const Field& name) { return find_test(name); });
      if (fs::is_directory(hook_folder_)) {
        add_hooks(scenario, hook_folder_);
      } else if (!scenario.pre_test.empty() || !scenario.post_test.empty()) {
        result_.warnings.push_back(root.file() + ": its hooks were not checked, since there is no " +
                                   hook_folder_.string());
      }
      const std::vector<Field> items = root.at("Tests").items();
      for (std::size_t i = 0; i < items.size(); ++i) {
        if (!items[i].find("test_name") || items[i].find("dse_excluded_args"))
          warn_about(scenario.cases[i].test);
        if (const auto point = first_point(scenario.cases[i]))
          attempt([&] { std::ranges::copy(check_objective(*point), std::back_inserter(result_.warnings)); });
      }
    } else if (root.find("test_template_name")) {
      ++result_.tests;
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
    for (auto [other, end] = tests_.equal_range(test.at("name").text()); other != end; ++other) {
      if (other->second < own && other->second.parent_path() == own.parent_path())
        test.at("name").fail("duplicate name: " + other->second.string() + " has it too");
    }
  }

  Test find_test(const Field& name) const {
    const bool is_hook = shared_depth(name.file(), hook_folder_) == shared_depth(hook_folder_, hook_folder_);
    if (given_tests_ && !is_hook) return given_tests_(name);
    const auto [first, last] = tests_.equal_range(name.string());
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
  std::multimap<std::string, fs::path> tests_;
  std::set<std::string> said_;
  Verification result_;
};

}  // namespace

Verification verify_configs(const fs::path& path, const std::optional<fs::path>& tests_folder,
                            const fs::path& hook_folder) {
  const std::vector<fs::path> files = files_below(path);
  if (files.empty()) throw InputError("there is no TOML file at or below " + path.string());
  Verifier verifier(tests_folder, hook_folder);
  for (const fs::path& file : files) verifier.read(file);
  for (const fs::path& file : files_below(hook_folder)) verifier.read(file);
  return std::move(verifier).finish();
}

}  // namespace paceline::cloudai
