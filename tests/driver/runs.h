#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "base/text.h"
#include "support/expectations.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// Runs the real program in a folder of its own, with the run in out/.
class Runs : public ::testing::Test {
 protected:
  Ran paceline(const std::vector<std::string>& arguments, const Environment& variables = {}) const {
    return run_paceline(arguments, variables, dir_.path());
  }

  Ran run_file(const std::string& yaml, const Environment& variables = {}) const {
    dir_.write("e.yaml", yaml);
    return paceline({"run", "e.yaml", "--out", "out"}, variables);
  }

  pid_t start(std::vector<std::string> arguments) const {
    const Descriptor log = open_to_write(dir_ / "paceline.log");
    arguments.insert(arguments.begin(), paceline_program());
    return spawn({.arguments = arguments,
                  .directory = dir_.path(),
                  .output = log.get(),
                  .errors = log.get(),
                  .own_session = true,
                  .dies_with_parent = true});
  }

  pid_t start_file(const std::string& yaml) const {
    dir_.write("e.yaml", yaml);
    return start({"run", "e.yaml", "--out", "out"});
  }

  std::string text_of(const fs::path& name) const {
    return fs::exists(dir_ / name) ? read_file(dir_ / name) : "";
  }
  Value result() const { return read_json(dir_ / "out/result.json"); }
  Value first_case() const { return result()["cases"][0]; }

  /// Scripts note their processes with `echo $$ >> pids`.
  std::vector<pid_t> noted_processes() const {
    std::vector<pid_t> processes;
    const std::string lines = text_of("pids");
    for (const std::string_view line : split(lines, '\n')) {
      if (const auto pid = parse_integer(line)) processes.push_back(static_cast<pid_t>(*pid));
    }
    return processes;
  }

  /// One that is dead but not yet reaped by init has no program any more.
  int survivors() const {
    int count = 0;
    std::error_code gone;
    for (const pid_t pid : noted_processes())
      count += fs::exists(fs::path("/proc") / std::to_string(pid) / "exe", gone) ? 1 : 0;
    return count;
  }

  TempDir dir_;
};

/// Each rank notes itself and a daemon that has left its session and ignores SIGTERM.
inline constexpr const char* kStubbornTree = R"yaml(
ranks: 2
stop_grace: 0.2s
command: |
  (setsid bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 120' &)
  echo $$ >> pids
  until [ "$(wc -l < pids)" -ge 4 ]; do sleep 0.02; done
)yaml";

}  // namespace paceline::testing
