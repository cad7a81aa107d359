#pragma once

#include <string>
#include <string_view>

// This header names the processor architecture for which Paceline was built, and which its nodes must have.
namespace paceline {

/// An Architecture has one name for `uname -m`, and another in Kubernetes' labels and in images.
struct Architecture {
  std::string_view machine;
  std::string_view label;
};

inline constexpr Architecture kX86Architecture{"x86_64", "amd64"};
inline constexpr Architecture kArmArchitecture{"aarch64", "arm64"};
#if defined(__x86_64__)
inline constexpr Architecture kOwnArchitecture = kX86Architecture;
#elif defined(__aarch64__)
inline constexpr Architecture kOwnArchitecture = kArmArchitecture;
#else
#error "Name this architecture here."
#endif

inline constexpr const char* kArchitectureLabel = "kubernetes.io/arch";

/// These words stand between a node's architecture and Paceline's own, in every message about the two.
inline constexpr const char* kBeforeOwnArchitecture = ", and this Paceline is for ";

/// "host a is aarch64, and this Paceline is for x86_64". `architecture` may be either of its names.
inline std::string foreign_architecture(const std::string& subject, std::string_view architecture) {
  for (const Architecture& known : {kX86Architecture, kArmArchitecture}) {
    if (architecture == known.label) architecture = known.machine;
  }
  return subject + " is " + std::string(architecture) + kBeforeOwnArchitecture +
         std::string(kOwnArchitecture.machine);
}

}  // namespace paceline
