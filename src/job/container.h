#pragma once

#include <string>
#include <vector>

#include "base/field.h"
#include "job/text.h"

// This header holds the `container:` and `dockerfile:` keys of a job.
namespace paceline {

/// A Mount is a file or folder of the node, shown inside a container.
struct Mount {
  /// A relative one starts at the job's directory.
  std::string source;
  std::string target;
  bool read_only = false;

  bool operator==(const Mount&) const = default;
};

/// A Container describes where all of a job's steps run; each node has one.
struct Container {
  /// kAuto is the first of Docker, Podman and Apptainer that works on the node. Slurm starts kPyxis.
  enum class Runtime { kAuto, kDocker, kPodman, kApptainer, kPyxis };
  enum class Pull { kMissing, kAlways, kNever };

  std::string image;
  Runtime runtime = Runtime::kAuto;
  Pull pull = Pull::kMissing;
  std::vector<Mount> mounts;
  /// When empty, the steps run in the job's directory, which is mounted where the node has it.
  std::string workdir;
  /// Without `as_root`, the steps run as the user who started the job.
  bool as_root = false;
  std::string network = "host";
  /// Such as "16g". When empty, half of the node's memory, as outside a container.
  std::string shm_size;
  /// Such as SYS_PTRACE.
  std::vector<std::string> capabilities;
  /// More arguments for the runtime.
  std::vector<std::string> options;
  /// Places among the GPUs that the job may use. All of them when empty.
  std::vector<int> gpus;
  /// A file of `docker save`, which a node loads when it lacks the image.
  std::string archive;

  bool operator==(const Container&) const = default;
};

inline const EnumNames<Container::Runtime> kRuntimeNames = {"auto", "docker", "podman", "apptainer", "pyxis"};
inline const EnumNames<Container::Pull> kPullNames = {"missing", "always", "never"};
inline const std::string& name_of(Container::Runtime runtime) { return kRuntimeNames[runtime]; }

/// Refuses what a runtime would take for an option.
std::string read_image_name(const Field& field);

/// Reads the keys that `map` has over `container`. The image is not among them.
void read_container_keys(const Field& map, Container& container);
/// The keys that differ from their defaults, without the image.
Value container_keys_value(const Container& container);

/// An ImageBuild says how to build the job's image.
struct ImageBuild {
  std::string path;
  /// The Dockerfile's folder when empty.
  std::string context;
  /// A literal is a build argument. A secret is offered to `RUN --mount=type=secret,id=NAME`, since an
  /// image's history shows its build arguments.
  Variables args;
  /// The stage to build; the Dockerfile's last when empty.
  std::string stage;

  bool operator==(const ImageBuild&) const = default;
};

/// From a path, or a map of `path`, `context`, `args` and `stage`.
ImageBuild read_image_build(const Field& field);
Value to_value(const ImageBuild& build);

}  // namespace paceline
