#include "doors/cloudai/files/scenario.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/files/schema.h"
#include "doors/cloudai/files/system.h"
#include "experiment/experiment_file.h"
#include "job/fields.h"
#include "logs/scan/pattern.h"

namespace paceline::cloudai {
namespace {

constexpr int kDay = 86'400;

int read_time_limit(const Field& field) {
  static const logs::Pattern with_unit(R"(^(?P<count>\d{1,9})(?P<unit>[smhdw])$)");
  static const logs::Pattern clock(
      R"(^(?:(?P<d>\d{1,4})-)?(?P<h>\d{1,5}):(?P<m>\d{1,4})(?::(?P<s>\d{1,4}))?$)");
  const std::map<std::string, std::int64_t> units = {
      {"s", 1}, {"m", 60}, {"h", 3600}, {"d", kDay}, {"w", 7 * kDay}};
  const std::string text = lowercase(trim(field.string()));
  std::int64_t seconds = 0;
  if (const auto counted = with_unit.find(text)) {
    seconds = parse_integer(counted->groups.at("count")).value() * units.at(counted->groups.at("unit"));
  } else if (const auto parts = clock.find(text)) {
    for (const auto& [unit, count] : parts->groups) seconds += parse_integer(count).value() * units.at(unit);
  }
  if (seconds <= 0 || seconds > std::int64_t{365} * kDay)
    field.fail("expected a time of up to a year, such as \"20m\", \"01:30:00\" or \"1-00:00:00\"");
  return static_cast<int>(seconds);
}

std::vector<std::string> read_nodes(const Field& list, bool allows_groups) {
  std::vector<std::string> nodes;
  for (const Field& item : list.items()) {
    const std::string text = item.string();
    const auto parts = split(text, ':');
    if (parts.size() == 1) {
      extend(nodes, read_hosts(item));
    } else if (allows_groups && parts.size() == 3 &&
               (parts[2] == "max_avail" || parse_integer(parts[2]) > 0)) {
      nodes.push_back(text);
    } else {
      item.fail(allows_groups ? "expected host names, partition:group:N or partition:group:max_avail"
                              : "expected host names");
    }
    if (nodes.size() > kMaxHosts) item.fail("more hosts than the limit of " + std::to_string(kMaxHosts));
  }
  return nodes;
}

Test read_case_test(const Field& item, const FindTest& find_test) {
  Value own = Value::map();
  own.set_line(item.value().line());
  for (const Key& key : keys_of("overrides")) {
    if (const auto field = item.find(key.name)) own.set(key.name, field->value());
  }
  const auto name = item.find("test_name");
  if (name && item.find("test_template_name")) name->fail("give test_name or test_template_name, not both");
  if (!name && !item.find("test_template_name"))
    item.fail("give a test_name, or else test_template_name, name and description");
  const Test base = name ? find_test(*name) : Test{};
  // The test is valid alone, so whatever is wrong now comes from the scenario's own lines.
  const Value whole = merged(base.definition, own);
  Test test = read_test(Field(whole, item.file()));
  test.secrets.insert(base.secrets.begin(), base.secrets.end());
  return test;
}

std::string read_id(const Field& field) {
  constexpr std::size_t kLongest = 200;
  std::string id = field.text();
  if (id.empty() || id == "." || id == ".." || id.find('/') != std::string::npos || id.size() > kLongest)
    field.fail("an id is the name of a folder: 1 to 200 characters, and no slash");
  if (id == "trials" || id == "searches" || id == "journal.jsonl" || id == "cloudai-run.json")
    field.fail("Paceline keeps its own files under this name; choose another id");
  return id;
}

TestCase read_case(const Field& item, const FindTest& find_test) {
  const Value keys = read_table(item, keys_of("case"));
  TestCase each{.id = read_id(item.at("id")),
                .place = item.place(),
                .test = read_case_test(item, find_test),
                .iterations = static_cast<int>(keys["iterations"].integer()),
                .extra_srun_args = keys["extra_srun_args"].text()};
  if (const auto count = item.find("num_nodes")) {
    const auto read = [](const Field& field) { return read_count(field, 1, static_cast<int>(kMaxHosts)); };
    each.num_nodes = count->value().is_list() ? Value(mapped(count->items(), read)) : read(*count);
    if (each.num_nodes == Value::list())
      count->fail("a list is a sweep, and an empty one has no point to run");
  }
  if (const auto list = item.find("nodes")) each.nodes = read_nodes(*list, true);
  if (!each.nodes.empty()) each.num_nodes = 1;
  if (const auto list = item.find("exclude_nodes")) each.exclude = read_nodes(*list, false);
  if (const auto limit = item.find("time_limit")) each.time_limit = read_time_limit(*limit);
  return each;
}

void read_dependencies(const Field& entry, const std::set<std::string>& ids, TestCase& each) {
  for (const Field& item : items_at(entry, "dependencies")) {
    item.allow_only({"type", "id"});
    const Dependency::Kind kind = kDependencyNames.read(item.at("type"));
    const std::string on = item.at("id").string();
    if (on == each.id) item.at("id").fail("a case cannot depend on itself");
    if (!ids.contains(on))
      item.at("id").fail("there is no case \"" + printable(on) + "\"" +
                         did_you_mean(on, {ids.begin(), ids.end()}));
    each.depends.push_back({kind, on});
  }
}

/// A NamedFile is a test or a hook that has been parsed, but not yet checked.
struct NamedFile {
  fs::path path;
  Value document;
};

std::multimap<std::string, NamedFile> files_by_name(const fs::path& folder) {
  std::multimap<std::string, NamedFile> files;
  for (const fs::path& path : toml_files_in(folder)) {
    Value document = read_toml(path);
    std::string name = document["name"].text();
    files.emplace(std::move(name), NamedFile{path, std::move(document)});
  }
  return files;
}

/// `place` starts the error message.
const NamedFile& only_file_named(const std::multimap<std::string, NamedFile>& files, const std::string& name,
                                 const std::string& place, const std::string& where) {
  const auto [first, last] = files.equal_range(name);
  if (first == last) {
    throw InputError(place + ": nothing is named \"" + printable(name) + "\" " + where +
                     did_you_mean(name, names_in(files)));
  }
  if (std::next(first) != last) {
    throw InputError(fmt::format("{}: the name \"{}\" is duplicated, in {} and {}", place, printable(name),
                                 first->second.path.string(), std::next(first)->second.path.string()));
  }
  return first->second;
}

}  // namespace

bool TestCase::has_dependency(Dependency::Kind kind) const {
  return std::ranges::count(depends, kind, &Dependency::kind) > 0;
}

Scenario read_scenario(const Field& root, const FindTest& find_test) {
  const Value keys = read_table(root, keys_of("scenario"));
  Scenario scenario{.name = replaced(keys["name"].text(), "/", "_"),
                    .file = root.file(),
                    .stops_on_failure = keys["job_status_check"].boolean(),
                    .pre_test = keys["pre_test"].text(),
                    .post_test = keys["post_test"].text()};
  if (root.find("reports")) scenario.reports = keys["reports"];
  const std::vector<Field> items = root.at("Tests").items();
  if (items.empty() || items.size() > kMaxCases)
    root.at("Tests").fail("expected 1 to " + std::to_string(kMaxCases) + " cases");
  std::set<std::string> ids;
  for (const Field& item : items) {
    scenario.cases.push_back(read_case(item, find_test));
    if (!ids.insert(scenario.cases.back().id).second)
      item.at("id").fail("duplicate id: an earlier case has it too");
  }
  for (std::size_t i = 0; i < items.size(); ++i) read_dependencies(items[i], ids, scenario.cases[i]);
  const auto as_case = [](const TestCase& each) {
    return Case{.name = each.id, .place = each.place, .depends = each.depends};
  };
  scenario.order = start_order(mapped(scenario.cases, as_case), "the dependencies form a cycle: ", " -> ");
  return scenario;
}

std::vector<fs::path> toml_files_in(const fs::path& folder) {
  return those(folder_entries(folder), [](const fs::path& path) {
    const bool is_hidden = path.filename().string().starts_with('.');
    return path.extension() == ".toml" && fs::is_regular_file(path) && !is_hidden;
  });
}

FindTest tests_in(const std::optional<fs::path>& folder) {
  if (!folder) {
    return [](const Field& name) -> Test {
      name.fail("give the folder that holds the test \"" + printable(name.text()) + "\" with --tests-dir");
    };
  }
  return [files = files_by_name(*folder), where = "in " + (*folder / "*.toml").string()](const Field& name) {
    const NamedFile& file = only_file_named(files, name.string(), name.place(), where);
    return read_test(Field(file.document, file.path));
  };
}

void add_hooks(Scenario& scenario, const fs::path& hook_folder) {
  if (scenario.pre_test.empty() && scenario.post_test.empty()) return;
  const auto files = files_by_name(hook_folder);
  const FindTest find_test = tests_in(hook_folder / "test");
  const auto cases_of = [&](const std::string& name, const std::string& key) {
    if (name.empty()) return std::vector<TestCase>{};
    const NamedFile& file =
        only_file_named(files, name, scenario.file + ": " + key,
                        "among the hooks in " + hook_folder.string() + "; see --hook-dir");
    return read_scenario(Field(file.document, file.path), find_test).cases;
  };
  scenario.before = cases_of(scenario.pre_test, "pre_test");
  scenario.after = cases_of(scenario.post_test, "post_test");
}

std::string time_limit_text(int seconds) {
  const std::string clock =
      fmt::format("{:02}:{:02}:{:02}", seconds % kDay / 3600, seconds % 3600 / 60, seconds % 60);
  return seconds < kDay ? clock : fmt::format("{}-{}", seconds / kDay, clock);
}

}  // namespace paceline::cloudai
