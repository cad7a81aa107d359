#include "logs/scan/pattern_list.h"

#include <algorithm>

namespace paceline::logs {

void PatternList::add(const Pattern& pattern) {
  if (pattern.cues().empty()) without_cues_.push_back(patterns_.size());
  patterns_.push_back(&pattern);
}

std::vector<CueText> PatternList::cues() const {
  std::vector<CueText> cues;
  for (std::size_t tag = 0; tag < patterns_.size(); ++tag) {
    for (const std::string& text : patterns_[tag]->cues()) cues.push_back({text, tag});
  }
  return cues;
}

const std::vector<std::size_t>& PatternList::candidates(std::span<const Cue> cues) {
  candidates_ = without_cues_;
  for (const Cue& cue : cues) {
    if (cue.tag < patterns_.size()) candidates_.push_back(cue.tag);
  }
  std::ranges::sort(candidates_);
  candidates_.erase(std::ranges::unique(candidates_).begin(), candidates_.end());
  return candidates_;
}

}  // namespace paceline::logs
