#include "doors/aorta/recipe.h"

#include "base/documents/yaml.h"
#include "base/json.h"
#include "doors/aorta/trials.h"
#include "support/expectations.h"

namespace paceline::aorta {
namespace {

using testing::has_text;

constexpr const char* kRace = "schema_version: 1\nworkload: race\ntrials: 1\nsteps: 1\n";
constexpr const char* kProbe = "schema_version: 1\nmode: probe\ntrials: 1\ndiagnostic_axis: [none]\n";

Recipe read(const std::string& yaml) {
  return read_recipe(parse_yaml(yaml, "r.yaml", RepeatedKeys::kKeepLast), "r.yaml", load_registry({}));
}

std::string cell(const std::string& name, const std::string& mitigation, const std::string& more = "") {
  return "- {name: " + name + ", environment: local, mitigations: [" + mitigation + "]" + more + "}\n";
}

TEST(Recipe, ChoosesItsBaselineByAortasRules) {
  const std::string start = std::string(kRace) + "cells:\n" + cell("x", "xnack");
  const std::string all = start + cell("plain", "none") + cell("baseline-a", "tf32_off");
  EXPECT_EQ(read(all + "confound: {baseline_cell: x}").baseline, 0U);
  EXPECT_EQ(read(all).baseline, 2U);
  EXPECT_EQ(read(start + cell("plain", "none")).baseline, 1U);
  EXPECT_EQ(read(start).baseline, 0U);
  EXPECT_TRUE(has_text(testing::refusal([&] { read(start + cell("y", "tf32_off")); }), "no baseline"));
  EXPECT_EQ(read(std::string(kProbe) + "mitigation_axis: [xnack, none]").baseline, 1U);
}

TEST(Recipe, VariablesAndConfigFollowAortasPrecedence) {
  Recipe recipe = read(std::string(kRace) + R"(extra_env: {HSA_XNACK: recipe, B: recipe}
workload_config: {mode: ddp, gemm_size: 8, gemm_sise: 9}
cells:
- name: a
  mitigations: [xnack, tf32_off]
  environment: {docker: image, env: {DISABLE_TF32: place, C: place}}
  extra_env: {B: cell}
  workload_config: {mode: fsdp}
)");
  const JobSpec job = to_experiment(recipe, {}, {}).cases[0].job;
  EXPECT_EQ(to_json(to_value(job.env)),
            R"({"DISABLE_TF32":"1","C":"place","HSA_XNACK":"recipe","B":"cell"})");
  EXPECT_EQ(to_json(job.config), R"({"mode":"fsdp","gemm_size":8})");
  EXPECT_EQ(job.image, "image");
  EXPECT_TRUE(has_text(recipe.warnings.at(0), "gemm_sise (did you mean \"gemm_size\"?)"));
}

TEST(Recipe, NamesThingsAsAortaDoes) {
  EXPECT_EQ(inline_environment_name("rocm/pytorch:nightly"), "_inline_5ed7b51f");
  EXPECT_TRUE(sha256_hex("abc").starts_with("ba7816bf8f"));
  EXPECT_EQ(slug("a/é b") + slug("..") + cell_name_part("-x"), "a___b__-x");
}

TEST(Recipe, RefusesWhatAortaRefuses) {
  const std::string race = std::string(kRace) + "cells:\n";
  const std::string probe = std::string(kProbe) + "mitigation_axis: [none]\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {race + cell("a", "none", ", extra_env: {A: 1}"),
       "r.yaml:6: cells[0].extra_env.A: expected a string; put 1 in quotes"},
      {race + cell("a", "none", ", extra_env: {MASTER_PORT: x}"), "the launcher sets"},
      {race + cell("a", "none", ", trials: yes"), "expected a whole number"},
      {race + cell("a", "none", ", trials: 2") + "stop_after: {events: 1, max_trials: 2}", "with stop_after"},
      {race + cell("a", "none", ", workload_config: {steps: 2}"), "reserved"},
      {race + cell("../a", "none"), "a cell's name"},
      {race + cell("a", ""), "write [none]"},
      {race + cell("a", "fa_prefer_ck, fa_prefer_aotriton"), "different values"},
      {race + cell("a", "none") + "timeout_per_trial: 5", "needs mode: probe"},
      {race + cell("a", "none") + "schema_version: 2", "at most 1"},
      {probe + "steps: 2", "mode: probe cannot have this key"},
      {probe + "stop_after: {events: 3, max_trials: 2}", "at most 2"},
      {probe + "mitigation_axis: [none, none]", "two cells would be called none-none"},
      {probe + "disable_detectors: [tier4:hip_eror]", "did you mean \"tier4:hip_error\""},
      {probe + "custom_patterns: [{id: a, match: {regex: '('}}]", "not a usable regular expression"},
      {probe + "custom_patterns: [{id: a, match: {regex: a, condition: '__import__(1)'}}]",
       "unknown name __import__"},
      {probe + "collect: {rocprof: {trace: kernal}}", "did you mean \"kernel\""},
      {"schema_version: 1\nmode: sanitizer\nsanitizer_plan: {}", "sanitizer recipes are not supported"}};
  for (const auto& each : cases)
    EXPECT_TRUE(has_text(testing::refusal([&] { read(each.first); }), each.second)) << each.first;
}

TEST(AortaSecrets, AreStoredAsReferencesAtAnyDepth) {
  const Value document = parse_yaml(
      "{a: [{HF_TOKEN: abcdefgh, USE_TOKEN: 'on', DB: 'pg://u:pw@db'}], b: {secret: MY_NAME}, "
      "workload_config: {api_key: abcdefgh}}",
      "r.yaml");
  EXPECT_EQ(to_json(without_secrets(document)),
            R"({"a":[{"HF_TOKEN":{"secret":"HF_TOKEN"},"USE_TOKEN":"on","DB":{"secret":"DB"}}],)"
            R"("b":{"secret":"MY_NAME"},"workload_config":{"api_key":"abcdefgh"}})");
}

}  // namespace
}  // namespace paceline::aorta
