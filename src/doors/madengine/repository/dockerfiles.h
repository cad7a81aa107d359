#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "doors/madengine/values.h"

namespace paceline::madengine {

/// The files `<dockerfile>.*` whose CONTEXT line agrees with `context`. Throws InputError, saying why each
/// was passed over, when there is none.
std::vector<std::string> matching_dockerfiles(const Value& card, const Value& context, Warnings& warnings);

struct DockerfileFacts {
  std::string base_docker;
  /// The images that its stages start from.
  std::vector<std::string> bases;
  /// These two are empty when the file does not tell.
  std::string gpu_vendor;
  std::string gpu_architecture;
  bool uses_tools_context = false;
};
DockerfileFacts read_dockerfile(const fs::path& path, const Environment& build_arguments);

/// "d.ubuntu.amd" for "docker/d.ubuntu.amd.Dockerfile".
std::string dockerfile_stem(const std::string& path);

/// With only what an image's name may hold.
std::string as_image_name(const std::string& text);

std::string build_folder(const Value& card);

}  // namespace paceline::madengine
