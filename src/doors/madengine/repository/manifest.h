#pragma once

#include <string>
#include <vector>

#include "doors/madengine/values.h"

// These functions read and write build_manifest.json. Its shape is madengine's, so it has no version of ours.
namespace paceline::madengine {

/// A Build is one model in one image.
struct Build {
  std::string key;
  /// Its record in `built_images`.
  Value image;
  Value card;
};

/// Names the image that the manifest asks for.
std::string image_of(const Build& build);
/// Gives "NAME_DOCKERFILE", which starts the names of a build's logs.
std::string log_stem(const Build& build);

/// A Manifest holds the images that a build made, and the settings with which they are to run.
struct Manifest {
  /// In the order in which they run.
  std::vector<Build> builds;
  /// Both `context` and `deployment_config`, as one checked context.
  Value context = Value::map();
  /// The summary of the build is null in a manifest that was read from a file.
  Value summary;
};

/// Leaves out the values of secrets, and says so.
Value to_document(const Manifest& manifest, const Warn& warn);

/// The context that is `given` at run time overrides the manifest's. Throws InputError. Warns of keys that
/// nothing reads, and of secrets that the build had and this run lacks.
Manifest read_manifest(const fs::path& path, const Value& given, const Warn& warn);

/// Each entry of a --batch-manifest file has a `model_name`, and may have `build_new`, `registry` and
/// `registry_image`.
Value::List read_batch_manifest(const fs::path& path, const Warn& warn);

}  // namespace paceline::madengine
