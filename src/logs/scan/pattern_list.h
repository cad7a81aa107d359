#pragma once

#include <span>
#include <vector>

#include "logs/line_reader.h"
#include "logs/scan/pattern.h"

namespace paceline::logs {

/// The patterns of one reader, tagged by their place in the list. They must outlive it.
class PatternList {
 public:
  void add(const Pattern& pattern);

  std::size_t size() const { return patterns_.size(); }
  const Pattern& operator[](std::size_t index) const { return *patterns_[index]; }
  std::vector<CueText> cues() const;
  bool needs_every_line() const { return !without_cues_.empty(); }

  /// The places of those that may match a line with these cues, ascending. Other tags are ignored.
  const std::vector<std::size_t>& candidates(std::span<const Cue> cues);

 private:
  std::vector<const Pattern*> patterns_;
  std::vector<std::size_t> without_cues_;
  std::vector<std::size_t> candidates_;
};

}  // namespace paceline::logs
