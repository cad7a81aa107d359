#pragma once

#include <string>
#include <vector>

#include "doors/madengine/repository/manifest.h"

// These types build the images of cards, for `build` and for `run --tags`.
namespace paceline::madengine {

/// MadBuildFlags holds the flags of `build` and `run` that decide which images are made.
struct MadBuildFlags {
  std::string registry;
  std::vector<std::string> architectures;
  /// An image to use in place of building, or "auto".
  std::string image;
  bool on_compute = false;
  bool use_cache = true;
  bool is_live = false;
  /// Only names the images.
  bool is_dry = false;
};

/// A MadBuilder makes a manifest, a card at a time. A build that fails is reported and noted in its summary.
class MadBuilder {
 public:
  MadBuilder(Value context, MadBuildFlags flags);

  /// Throws InputError for bad settings, which it looks for before it builds anything.
  void add(const std::vector<Value>& cards);
  void add(const Value& card, const Value& batch_entry);

  bool has_failures() const { return !failed_builds_.items().empty() || !failed_pushes_.items().empty(); }
  Manifest manifest() const;

 private:
  void add_built(const Value& card, const std::string& registry, const std::string& pushed_as);
  void add_prebuilt(const Value& card, const std::string& image);
  void build(const Value& card, const std::string& dockerfile, const std::string& architecture,
             const std::string& registry, std::string pushed_as);
  void note_failure(const Value& card, const std::string& architecture, const std::string& error);
  std::string unused_key(const std::string& wanted) const;

  Value context_;
  std::string named_image_;
  MadBuildFlags flags_;
  Value credentials_;
  double started_;
  std::vector<Build> builds_;
  Value successful_builds_ = Value::list();
  Value failed_builds_ = Value::list();
  Value successful_pushes_ = Value::list();
  Value failed_pushes_ = Value::list();
};

}  // namespace paceline::madengine
