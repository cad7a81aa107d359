#pragma once

#include <string>

#include "job/text.h"

namespace paceline {

/// The `dockerfile:` key of an experiment.
struct ImageBuild {
  std::string path;
  /// The Dockerfile's folder when empty.
  std::string context;
  /// A literal is a build argument. A secret is offered to `RUN --mount=type=secret,id=NAME`, since an
  /// image's history shows its build arguments.
  Variables args;
  /// The last one when empty.
  std::string stage;

  bool operator==(const ImageBuild&) const = default;
};

/// From a path, or a map of `path`, `context`, `args` and `stage`.
ImageBuild read_image_build(const Field& field);
Value to_value(const ImageBuild& build);

}  // namespace paceline
