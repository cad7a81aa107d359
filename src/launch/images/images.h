#pragma once

#include <string>
#include <vector>

#include "experiment/experiment.h"

// These functions lead from Dockerfiles and tags to images that cannot change under an experiment. The
// runtime's output goes to standard error. They throw InputError for a missing file and RunError for a failed
// command.
namespace paceline::launch {

/// BuildOptions holds the flags of `paceline build`.
struct BuildOptions {
  /// HOST[/PATH], below which images are pushed. Nothing is pushed when it is empty.
  std::string registry;
  /// kAuto leaves it to each case.
  Container::Runtime runtime = Container::Runtime::kAuto;
  bool use_cache = true;
  /// Also puts digests in the place of tags.
  bool pins_tags = false;
};

/// A PinnedImage is an image under a name that always means the same content.
struct PinnedImage {
  /// The Dockerfile's path, or the image as the experiment named it.
  std::string source;
  /// What the cases now run: REPOSITORY@DIGEST, or `id` for an image that is in no registry.
  std::string reference;
  std::string id;
  /// Empty for an image that is in no registry.
  std::string digest;
  std::vector<std::string> cases;
};

/// Builds each case's Dockerfile, once for all that share it, and puts the image in its place.
std::vector<PinnedImage> build_images(Experiment& experiment, const BuildOptions& options);

/// The manifest that `paceline build` writes: the experiment with pinned images, and where those came from.
Value manifest_value(const Experiment& experiment, const std::vector<PinnedImage>& images);

/// The experiment within a manifest, or `root` itself when that is not one.
Field experiment_in(const Field& root);

}  // namespace paceline::launch
