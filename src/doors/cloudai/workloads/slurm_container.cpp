#include "base/text.h"
#include "doors/cloudai/shell.h"
#include "doors/cloudai/workloads/workloads.h"

namespace paceline::cloudai {
namespace {

void check(const Field& file, Value& /*definition*/) {
  const auto scripts = file.find("scripts");
  for (const Field& script : scripts ? scripts->items() : std::vector<Field>{}) {
    const std::string name = fs::path(read_table(script, {required("src")})["src"].text()).filename();
    if (name.find_first_not_of('.') == std::string::npos)
      script.at("src").fail("expected the path of a file");
  }
}

Program program(const TestRun& run) {
  return {
      .command =
          CommandLine(script_text(run.argument("cmd").text())).extras(run.test["extra_cmd_args"], ' ').text(),
      .image = run.argument("docker_image_url").text(),
      .srun_args = join(texts_of(run.test["extra_srun_args"]), " ")};
}

std::vector<Installable> needs(const TestRun& run) {
  std::vector<Installable> copies;
  for (const Value& script : run.test["scripts"].items()) {
    const fs::path source = fs::absolute(script["src"].text()).lexically_normal();
    const fs::path copy = run.system->install / source.filename();
    std::error_code absent;
    if (fs::equivalent(source, copy, absent)) continue;
    copies.push_back({.name = "the script " + source.filename().string(),
                      .path = copy,
                      .commands = {{"cp", source, copy}},
                      .is_copy = true});
  }
  return copies;
}

}  // namespace

Workload slurm_container() {
  return {.name = "SlurmContainer",
          .arguments = {required("docker_image_url"), required("cmd")},
          .own_keys = {{"extra_srun_args", Key::Type::kStrings}, {"scripts", Key::Type::kTables}},
          .check = check,
          .program = program,
          .needs = needs};
}

}  // namespace paceline::cloudai
