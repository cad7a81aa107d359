#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "base/value.h"

// A namespace may admit only pods of Kubernetes' restricted security level. Such pods cannot run as root or
// install packages, so Paceline asks for them only once the namespace has refused the usual ones.
namespace paceline::launch::kubernetes {

/// A Confinement says how many of its privileges a pod gives up.
enum class Confinement : std::uint8_t {
  kNone,
  kRestricted,
  /// The pod is restricted, and another user takes the place of the image's, who is root or has no number.
  kOtherUser,
};

/// Restrictions holds what the cluster's refusals have shown during a run.
class Restrictions {
 public:
  Confinement confinement_of(const std::string& image) const;

  /// Takes in why a pod of this image, confined as `tried`, has not started. If more confinement would help,
  /// it returns what to tell the user, and later pods get it.
  std::string learn(const std::string& obstacle, const std::string& image, Confinement tried);

 private:
  bool is_enforced_ = false;
  std::set<std::string> root_images_;
};

/// The fields that a confinement adds to a pod's spec, and to each of its containers. The setup container
/// with `has_helper_image` can run as anyone.
Value confined_pod(Confinement confinement);
Value confined_container(Confinement confinement, bool has_helper_image);

/// If the obstacle is a refusal by the namespace's security level, this is its short form, which names every
/// field without the details. Otherwise it is empty.
std::string security_refusal(const std::string& obstacle);

}  // namespace paceline::launch::kubernetes
