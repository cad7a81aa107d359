#pragma once

#include <string>
#include <vector>

#include "base/errors.h"
#include "doors/madengine/values.h"

// A card is one entry of a models.json, kept as a map because unknown keys must reach the manifest.
namespace paceline::madengine {

/// madengine has exit codes of its own for this.
class UnknownTag : public InputError {
 public:
  using InputError::InputError;
};

/// The cards of the repository in the current folder.
class CardIndex {
 public:
  /// Throws InputError for a malformed file, and RunError when a get_models_json.py fails.
  explicit CardIndex(Warnings& warnings);

  std::vector<std::string> names() const;
  /// For each tag in turn, the cards that it selects. Throws UnknownTag.
  std::vector<Value> select(const std::vector<std::string>& tags) const;

 private:
  struct Entry {
    Value card;
    /// Below scripts/; empty for a card of the root.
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

}  // namespace paceline::madengine
