#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/containers/container_command.h"

namespace paceline::launch {

/// Docker or Podman on this machine. A command that fails throws RunError.
class ImageClient {
 public:
  using Output = std::function<void(std::string_view line)>;

  /// What the commands print goes to `output` if there is one, and else to standard error.
  explicit ImageClient(Container::Runtime wanted, Output output = {});

  Container::Runtime kind() const { return runtime_.kind; }
  const std::string& program() const { return runtime_.program; }

  /// `what` completes "cannot ...".
  void run(std::vector<std::string> words, const std::string& what, Environment variables = {},
           const fs::path& directory = {}) const;
  /// For a command that may fail.
  Captured ask(std::vector<std::string> words, double seconds = 300) const;

  /// Null when the image is not here.
  Value inspect(const std::string& image) const;
  /// The digest under which a registry has the image, or nothing.
  std::string digest_in(const std::string& repository, const Value& description) const;
  /// Returns the digest.
  std::string push(const std::string& id, const std::string& tagged) const;
  /// An empty `registry` is Docker Hub.
  void log_in(const std::string& registry, const std::string& user, const std::string& password) const;

  /// Leaves a container running that has the job's image, devices, mounts and literal variables, but nothing
  /// to do. It replaces any container of that name.
  void start_idle(const Job& job, const fs::path& trial_folder, const std::string& name) const;

 private:
  ContainerRuntime runtime_;
  Output output_;
};

}  // namespace paceline::launch
