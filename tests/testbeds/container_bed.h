#pragma once

#include <sys/wait.h>

#include <stdexcept>

#include "agent/node/ports.h"
#include "base/text.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {

/// Real Docker, Podman and a registry, which are taken down even when this process is killed.
class ContainerBed {
 public:
  ContainerBed() : lifeline_(make_pipe()) {
    const std::string script = source_dir() / "tests/testbeds/containers.sh";
    keeper_ = spawn({.arguments = {"sh", "-c", R"(read -r _; "$0" down "$1")", script, folder_.path()},
                     .input = lifeline_.read.get(),
                     .own_session = true});
    const Ran up =
        run({"bash", "-c", R"(made=$("$0" up "$1") && eval "$made" && env)", script, folder_.path()},
            {{"REGISTRY_PORT", std::to_string(agent::reserve_port().number)}});
    if (up.status != 0) throw std::runtime_error("the test bed did not start: " + up.err);
    for (const std::string_view line : split(up.out, '\n')) {
      if (line.starts_with("DOCKER_") || line.starts_with("CONTAINERS_") || line.starts_with("TESTBED_"))
        variables.emplace(line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
    }
  }
  ContainerBed(const ContainerBed&) = delete;
  ContainerBed& operator=(const ContainerBed&) = delete;
  ~ContainerBed() {
    lifeline_.write.close();
    waitpid(keeper_, nullptr, 0);
  }

  Environment variables;

 private:
  TempDir folder_;
  Pipe lifeline_;
  pid_t keeper_ = 0;
};

inline const ContainerBed& container_bed() {
  static const ContainerBed only;
  return only;
}

}  // namespace paceline::testing
