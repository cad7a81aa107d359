#include "project.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace paceline::testing {

CloudProject::CloudProject(const std::string& system, Environment variables)
    : variables_(std::move(variables)) {
  write("system.toml",
        "name = 'here'\ninstall_path = 'install'\noutput_path = \"the results\"\n" + system + "\n");
  make_directories(dir_ / "test");
}

Ran CloudProject::command(std::vector<std::string> words) const {
  words.insert(words.begin(), "cloudai");
  return run_paceline(std::move(words), variables_, dir_.path());
}

Ran CloudProject::run(const std::string& verb, const std::string& scenario,
                      const std::vector<std::string>& more) const {
  if (verb != "generate-report" && (more.empty() || more[0] != "--resume"))
    fs::remove_all(dir_ / "the results");
  write("scenario.toml", "name = 's'\n" + scenario);
  std::vector<std::string> words = {verb,   "--system-config", "system.toml",  "--tests-dir",
                                    "test", "--test-scenario", "scenario.toml"};
  words.insert(words.end(), more.begin(), more.end());
  return command(std::move(words));
}

fs::path CloudProject::root() const {
  for (const fs::directory_entry& entry : fs::directory_iterator(dir_ / "the results")) {
    if (entry.is_directory()) return entry.path();
  }
  return {};
}

std::string inline_case(const std::string& id, const std::string& workload, const std::string& arguments,
                        const std::string& more) {
  return "[[Tests]]\nid = '" + id + "'\nname = '" + id + "'\ndescription = ''\ntest_template_name = '" +
         workload + "'\ncmd_args = {" + arguments + "}\n" + more + "\n";
}

std::string bash_case(const std::string& id, const std::string& script, const std::string& more) {
  return inline_case(id, "BashCmd", "cmd = '''" + script + " '''", more);
}

std::string megatron_sweep(const std::string& more, const std::string& image) {
  return inline_case("m", "MegatronRun",
                     "docker_image_url = '" + image + "', run_script = '" +
                         (source_dir() / "examples/cloudai/pretend_to_train.py").string() +
                         "', micro_batch_size = [1, 4], tensor_model_parallel_size = [1, 2, 4]",
                     more);
}

std::string echo_sweep(const std::string& values, const std::string& more, const std::string& first) {
  return bash_case("a", first + "echo performance: $X tokens_per_second",
                   "extra_env_vars.X = [" + values +
                       "]\nagent_metrics = ['tokens_per_second']\nagent_reward_function = 'identity'\n" +
                       more);
}

std::string slurm_system(const std::string& more) {
  return "scheduler = 'slurm'\ndefault_partition = 'main'\n"
         "partitions = [{name = 'main', groups = [{name = 'rack', nodes = ['node[1-3]']}]}]\n" +
         more;
}

std::string row_of(const Ran& ran, const std::string& name) {
  for (const std::string_view line : split(ran.out, '\n')) {
    if (line.starts_with("[INFO] " + name + " ")) return std::string(line);
  }
  return "(no row in " + ran.out + ran.err + ")";
}

std::string sleep_scenario() {
  const auto after = [](const std::string& kind) {
    return "dependencies = [{type = '" + kind + "', id = 'first'}]";
  };
  return inline_case("first", "Sleep", "seconds = 4") +
         inline_case("beside", "Sleep", "seconds = 0", after("start_post_init")) +
         inline_case("next", "Sleep", "seconds = 0", after("start_post_comp")) +
         inline_case("noise", "Sleep", "seconds = 200", after("end_post_comp") + "\niterations = 3");
}

void expect_sleep_order(const fs::path& root) {
  const auto time_of = [&](const std::string& id, const char* moment) {
    return read_json(root / "trials" / id / "1/node-0.json")["processes"][0][moment].number();
  };
  EXPECT_GE(time_of("beside", "started"), time_of("first", "started") - 0.5);
  EXPECT_LT(time_of("beside", "started"), time_of("first", "ended"));
  EXPECT_GE(time_of("next", "started"), time_of("first", "ended"));
  EXPECT_LT(time_of("noise", "started"), time_of("first", "ended"));
  EXPECT_GE(time_of("noise", "ended"), time_of("first", "ended"));
  EXPECT_LT(time_of("noise", "ended"), time_of("first", "ended") + 100);
  EXPECT_FALSE(fs::exists(root / "trials/beside/2"));
  EXPECT_FALSE(fs::exists(root / "noise/1"));
}

}  // namespace paceline::testing
