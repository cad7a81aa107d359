#pragma once

#include <string>
#include <vector>

#include "base/errors.h"
#include "base/process.h"
#include "doors/madengine/values.h"

// These functions find a repository's cards and their Dockerfiles. A card is one entry of a models.json, kept
// as a map because unknown keys must reach the manifest.
namespace paceline::madengine {

/// An UnknownTag is a tag that selects no card. madengine has exit codes of its own for that.
class UnknownTag : public InputError {
 public:
  using InputError::InputError;
};

/// A CardIndex holds the cards of the repository in the current folder.
class CardIndex {
 public:
  /// Throws InputError for a malformed file, and RunError when a get_models_json.py fails.
  explicit CardIndex(const Warn& warn);

  std::vector<std::string> names() const;
  /// For each tag in turn, the cards that it selects. Throws UnknownTag.
  std::vector<Value> select(const std::vector<std::string>& tags) const;

 private:
  struct Entry {
    Value card;
    /// The card's folder is below scripts/, and empty for a card of the root.
    std::string folder;
    /// The card as the folder's get_models_json.py listed it; else null.
    Value from_python;
  };

  void add_folder(const fs::path& folder);
  std::vector<const Entry*> matches(const std::string& tag) const;

  std::vector<Entry> entries_;
};

/// Checks the types of a card's keys. Throws InputError.
void check_card(const Field& card);

/// The card's name as a part of a file's name.
std::string file_label(const Value& card);

/// Copies the repository that $MODEL_DIR names, if any, into the current folder.
void copy_model_dir();

/// The files `<dockerfile>.*` whose CONTEXT line agrees with `context`. Throws InputError, saying why each
/// was passed over, when there is none.
std::vector<std::string> matching_dockerfiles(const Value& card, const Value& context, const Warn& warn);

/// DockerfileFacts holds what a Dockerfile says about the image that it builds.
struct DockerfileFacts {
  std::string base_docker;
  /// The images that its stages start from.
  std::vector<std::string> bases;
  /// The vendor and the architecture are empty when the file does not tell them.
  std::string gpu_vendor;
  std::string gpu_architecture;
  bool uses_tools_context = false;
};
DockerfileFacts read_dockerfile(const fs::path& path, const Environment& build_arguments);

/// Gives "d.ubuntu.amd" for "docker/d.ubuntu.amd.Dockerfile".
std::string dockerfile_stem(const std::string& path);

/// Replaces each character that an image's name may not hold.
std::string as_image_name(const std::string& text);

std::string build_folder(const Value& card);

}  // namespace paceline::madengine
