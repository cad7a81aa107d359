#include "doors/cloudai/files/test.h"

#include <algorithm>
#include <cctype>

#include "base/lists.h"
#include "base/secrets.h"
#include "base/text.h"
#include "doors/cloudai/files/system.h"
#include "doors/cloudai/workload.h"
#include "job/fields.h"

namespace paceline::cloudai {
namespace {

void refuse_empty_lists(const Field& field, const std::string& path,
                        const std::vector<std::string>& excluded) {
  if (std::ranges::count(excluded, path) > 0) return;
  if (field.value().is_list() && field.value().items().empty())
    field.fail("a list is a sweep, and an empty one has no point to run");
  if (!field.value().is_map()) return;
  for (const Field& entry : field.entries()) refuse_empty_lists(entry, path + "." + entry.key(), excluded);
}

void check_search(const Field& root, const Test& test) {
  for (const Field& item : items_at(root, "dse_excluded_args")) {
    if (!item.text().starts_with("cmd_args.")) item.fail("it must start with \"cmd_args.\"");
  }
  if (const auto metrics = root.find("agent_metrics"); metrics && metrics->items().empty())
    metrics->fail("name at least one metric");
  if (!test.definition["env_params"].entries().empty() && test.definition["agent"].text() == "grid_search")
    root.at("env_params").fail("grid_search takes no env_params");
  if (test.workload == nullptr) return;
  for (const char* key : {"cmd_args", "extra_env_vars"}) {
    if (const auto table = root.find(key))
      refuse_empty_lists(*table, key, texts_of(test.definition["dse_excluded_args"]));
  }
}

void read_tables(const Field& root, Test& test) {
  if (const auto table = root.find("extra_env_vars")) {
    for (const Field& entry : table->entries()) std::ranges::for_each(one_or_more(entry), &Field::string);
    Value variables = table->value();
    take_variables(*table, variables, test.secrets);
    test.definition.set("extra_env_vars", std::move(variables));
  }
  std::ranges::for_each(entries_at(root, "extra_cmd_args"), &Field::string);
  std::ranges::for_each(items_at(root, "git_repos"), read_repository);
  if (const auto table = root.find("training_report")) read_table(*table, keys_of("training_report"));
}

void hide_secret_arguments(Test& test) {
  Value arguments = test.definition["cmd_args"];
  for (const Value::Entry& entry : test.definition["cmd_args"].entries()) {
    // Most of a language model's tokens are no secret.
    const bool is_vocabulary = entry.key.ends_with("token") && !entry.key.starts_with("hf") &&
                               entry.key.find("api") == std::string::npos &&
                               entry.key.find("auth") == std::string::npos &&
                               entry.key.find("access") == std::string::npos;
    if (!is_secret_name(entry.key) || is_vocabulary) continue;
    std::string variable = uppercase(entry.key);
    std::ranges::replace_if(variable, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    hide_secret(arguments, entry.key, variable, test.secrets);
  }
  test.definition.set("cmd_args", std::move(arguments));
}

}  // namespace

Value read_repository(const Field& item) {
  Value repository = read_table(item, keys_of("repository"));
  if (repository["url"].text().empty()) item.at("url").fail("it is empty");
  // The commit becomes part of a path that `uninstall` removes.
  const std::string commit = repository["commit"].text();
  if (commit.empty() || commit.starts_with('-') || commit.find("..") != std::string::npos)
    item.at("commit").fail("expected a commit, branch or tag");
  return repository;
}

Test read_test(const Field& root) {
  Test test{.workload = find_workload(root.at("test_template_name")), .place = root.place()};
  std::vector<Key> keys = keys_of("test");
  if (test.workload != nullptr) extend(keys, test.workload->own_keys);
  // The other workloads have keys of their own, which only they could check.
  test.definition = read_table(root, keys, {.allows_unknown_keys = test.workload == nullptr});
  read_tables(root, test);
  if (const Workload* workload = test.workload) {
    test.definition.set("cmd_args",
                        read_table(root.at("cmd_args"), workload->arguments,
                                   {workload->data["unknown_arguments"].text() != "refused", true}));
    if (workload->logic.check != nullptr) workload->logic.check(root, test.definition);
  }
  check_search(root, test);
  hide_secret_arguments(test);
  return test;
}

Value without_secrets(Value definition) {
  Test test{.definition = std::move(definition)};
  hide_secret_arguments(test);
  Value variables = test.definition["extra_env_vars"];
  for (const Value::Entry& entry : test.definition["extra_env_vars"].entries())
    hide_secret(variables, entry.key, entry.key, test.secrets);
  if (!variables.is_null()) test.definition.set("extra_env_vars", std::move(variables));
  return std::move(test.definition);
}

std::optional<std::string> unsupported_part(const Test& test) {
  if (test.workload == nullptr) {
    return test.place + ": the workload " + test.definition["test_template_name"].text() +
           " is unsupported; Paceline runs " + join(mapped(all_workloads(), &Workload::name), ", ");
  }
  if (!test.definition["env_params"].entries().empty())
    return test.place + ": env_params is unsupported; sweep those values instead";
  return std::nullopt;
}

std::vector<std::string> unused_settings(const Test& test) {
  std::vector<std::string> warnings;
  const auto warn = [&](const std::string& what) {
    warnings.push_back(test.place + ": " + what + " has no effect");
  };
  for (const char* key : {"predictor", "training_report"}) {
    if (!test.definition[key].is_null()) warn(std::string(key) + " is unsupported, and");
  }
  const Value& arguments = test.definition["cmd_args"];
  if (arguments["use_deepep_matrix"].boolean()) warn("use_deepep_matrix needs MoEBenchmark, and so");
  if (test.workload == nullptr) return warnings;
  const std::vector<std::string> paths = names_in(by_path("cmd_args.", arguments));
  for (const std::string& path : texts_of(test.definition["dse_excluded_args"])) {
    if (std::ranges::count(paths, path) == 0)
      warn("dse_excluded_args: there is no " + path + did_you_mean(path, paths) + ", so this entry");
  }
  if (test.workload->data["unknown_arguments"].text() == "passed") return warnings;
  for (const Value::Entry& entry : arguments.entries()) {
    if (std::ranges::count(test.workload->arguments, entry.key, &Key::name) == 0)
      warn("cmd_args." + entry.key + " is not known to " + test.workload->name + ", and");
  }
  return warnings;
}

}  // namespace paceline::cloudai
