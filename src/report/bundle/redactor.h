#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets.h"

namespace paceline::report {

/// RedactionRules say what to remove besides secrets, which always go.
struct RedactionRules {
  /// Variables to treat as secret, such as "AWS_*".
  std::vector<std::string> variable_globs;
  bool paths = false;
  bool addresses = false;
};

/// RedactionCounts say how many things of each kind were removed.
struct RedactionCounts {
  int secrets = 0;
  int paths = 0;
  int addresses = 0;
};

/// A Redactor removes secrets in two passes. The first learns them wherever their surroundings give them
/// away, as in HF_TOKEN=..., so that the second can also remove them where they stand alone. Text must come
/// in whole lines.
class Redactor {
 public:
  /// It starts out knowing the secrets among this process's variables. The run may declare more: whatever
  /// follows one of the names in `declared`, and `masks`.
  explicit Redactor(RedactionRules rules, std::set<std::string> declared = {}, const Masks& masks = {});

  void learn(std::string_view text);
  /// The secrets learnt so far, as `apply_masks` takes them.
  Masks known_secrets() const { return {known_.begin(), known_.end()}; }

  /// Overwrites secrets with asterisks, so the length stays and binary files remain whole.
  void mask(std::string& text, RedactionCounts& counts) const;
  std::string masked(std::string text) const;
  /// Replaces paths and addresses, as the rules ask, by numbered marks that mean the same in every file.
  /// In a text `of_stacks` a path keeps its file's name, and its part within an installed library, since a
  /// diagnosis tells waiting from working by those.
  std::string anonymise(std::string_view text, RedactionCounts& counts, bool of_stacks = false);

  bool has_globs() const { return !rules_.variable_globs.empty(); }
  bool matches_glob(const std::string& name) const;

 private:
  std::vector<std::string_view> find_secrets(std::string_view text) const;
  void remember(std::string_view secret);
  void remember(const Masks& masks);
  std::string mark(const char* kind, std::string_view text);

  RedactionRules rules_;
  std::set<std::string> declared_;
  std::set<Mask> known_;
  std::map<std::string, std::map<std::string, std::size_t, std::less<>>> marks_;
};

/// `text` with the secrets masked that it gives away itself, or that are among this process's variables.
std::string redacted(const std::string& text);

}  // namespace paceline::report
