#pragma once

#include <string>

#include "base/process.h"
#include "base/value.h"

namespace paceline::cli {

/// One `docker build`, and perhaps a push.
struct MadImage {
  std::string name;
  std::string dockerfile;
  std::string folder;
  /// Those among `secrets` are on no command line and in no log.
  Environment arguments;
  Environment secrets;
  fs::path log;
  bool use_cache = true;
  bool is_live = false;
};

/// Secrets, the card's and the context's `docker_build_arg`, and the card's credential.
void set_build_arguments(const Value& card, const Value& context, const Value& credentials, MadImage& image);

/// The image's record for the manifest, but for `model`. These three throw RunError.
Value build_here(const MadImage& image);
void push_from_here(const MadImage& image, const std::string& pushed_as, const std::string& registry,
                    const Value& credentials);
/// Builds and pushes in a job of the `slurm` block.
Value build_on_slurm(const MadImage& image, const std::string& pushed_as, const std::string& registry,
                     const Value& credentials, const Value& slurm);

/// The record as it is known before the build.
Value image_record(const MadImage& image);

}  // namespace paceline::cli
