#include "logs/watches.h"

#include <deque>

#include "base/unicode.h"
#include "logs/scan/pattern_list.h"

namespace paceline::logs {
namespace {

constexpr std::size_t kLongestGroup = 4096;

class WatchReader : public LineReader {
 public:
  explicit WatchReader(Job& job) : job_(job) {
    for (const Watch& watch : job.options().watches) {
      patterns_.add(owned_.emplace_back(watch.pattern));
      owned_.back().check();
      exceptions_.emplace_back(watch.unless);
    }
    matches_.resize(patterns_.size());
    wants_every_line_ = patterns_.needs_every_line();
  }

  std::vector<CueText> cues() const override { return patterns_.cues(); }

  void read(const Line& line, std::span<const Cue> cues) override {
    const std::string_view text = matchable(line.text, storage_);
    for (const std::size_t index : patterns_.candidates(cues)) {
      if (matches_[index].size() == kMaxWatchMatches) continue;
      std::optional<Pattern::Match> found = patterns_[index].find(text);
      if (!found || (!job_.options().watches[index].unless.empty() && exceptions_[index].is_in(text)))
        continue;
      found->groups.erase("");
      for (auto& [name, group] : found->groups) group = shortened(group, kLongestGroup);
      const auto& accepts = job_.options().watches[index].accepts;
      if (accepts && !accepts(found->groups)) continue;
      matches_[index].push_back(
          {job_.file(), line.number, excerpt(text, found->begin), std::move(found->groups)});
    }
  }

  void finish(LogReport& report) override {
    for (std::size_t i = 0; i < matches_.size(); ++i) {
      if (!matches_[i].empty()) report.watched.emplace(job_.options().watches[i].id, std::move(matches_[i]));
    }
  }

 private:
  Job& job_;
  std::deque<Pattern> owned_;
  std::deque<Pattern> exceptions_;
  PatternList patterns_;
  std::vector<std::vector<WatchMatch>> matches_;
  std::string storage_;
};

}  // namespace

std::unique_ptr<LineReader> watch_reader(Job& job) { return std::make_unique<WatchReader>(job); }

}  // namespace paceline::logs
