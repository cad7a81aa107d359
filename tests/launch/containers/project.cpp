#include "project.h"

namespace paceline::testing {

std::string small_race(const std::string& transport, const std::string& more) {
  return "workload: race\nconfig: {transport: " + transport +
         ", warmup_iterations: 1, verify_iterations: 8, simulate_compute: false, h2d_tensor_size: 1000,"
         " alltoall_tensor_size: 1000, allreduce_tensor_size: 1000" +
         (more.empty() ? "" : ", " + more) + "}\n";
}

Project::Project() : variables(open_mpi_environment()), folder_(scratch_ / "my \"work\", $(x)") {
  make_directories(folder_);
  variables["GLOO_SOCKET_IFNAME"] = "lo";
  variables["PATH"] = (scratch_ / "bin").string() + ":" + environment_variable("PATH").value_or("");
}

fs::path Project::write(const fs::path& name, const std::string& content) const {
  return scratch_.write(folder_ / name, content);
}

void Project::add_program(const std::string& name, const std::string& script) {
  fs::permissions(scratch_.write("bin/" + name, "#!/bin/bash\n" + script + "\n"), fs::perms::owner_all);
}

Ran Project::paceline(const std::vector<std::string>& arguments) const {
  return run_paceline(arguments, variables, folder_);
}

Ran Project::run(const std::string& experiment) { return run_file(write("experiment.yaml", experiment)); }

Ran Project::run_file(const std::string& file, const std::vector<std::string>& options) {
  ++runs_;
  std::vector<std::string> arguments = {"run", file, "--out", run_folder()};
  arguments.insert(arguments.end(), options.begin(), options.end());
  return paceline(arguments);
}

pid_t Project::start(const std::string& experiment) {
  ++runs_;
  const Descriptor log = open_to_write(scratch_ / "log");
  return spawn(
      {.arguments = {paceline_program(), "run", write("experiment.yaml", experiment), "--out", run_folder()},
       .environment = variables,
       .directory = folder_,
       .output = log.get(),
       .errors = log.get(),
       .dies_with_parent = true});
}

fs::path Project::run_folder() const { return folder_ / ("run-" + std::to_string(runs_)); }

Value Project::result() const { return read_json(run_folder() / "result.json")["cases"][0]; }

fs::path Project::trial() const { return run_folder() / "trials/baseline/1"; }

std::string Project::file(const std::string& name) const { return read_file_end(trial() / name, kMebibyte); }

std::vector<std::string> Project::findings() const {
  std::vector<std::string> found;
  const Value first = result();
  for (const Value& finding : first["findings"].items()) {
    std::string text = finding["kind"].text() + " of";
    for (const Value& rank : finding["ranks"].items()) text += " " + rank.text();
    found.push_back(text);
  }
  return found;
}

std::vector<std::string> Project::files_with(const std::string& text) const {
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
    if (entry.is_regular_file() && read_file(entry.path()).find(text) != std::string::npos)
      found.push_back(entry.path().lexically_relative(folder_));
  }
  return found;
}

}  // namespace paceline::testing
