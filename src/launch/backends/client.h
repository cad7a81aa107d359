#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/process.h"

// The backends that drive a cluster through its command-line clients share these helpers.
namespace paceline::launch {

/// Stands for the payload's folder in a dry run, which does not make one.
inline constexpr const char* kPayloadInDryRun = "KIT";

/// Throws RunError, naming the target, when one of the programs is not on PATH.
void require_programs(const std::vector<std::string>& programs, const std::string& target);

/// Runs a client for at most two minutes.
Captured ask(SpawnRequest request);
/// Runs a client that reads `input`, which may hold a secret, since it never reaches a disk.
Captured ask_with_input(std::vector<std::string> command, std::string_view input);

inline constexpr std::size_t kUsualLongestLine = 300;

/// The last few lines of a program's errors, on one line that is safe to print.
std::string last_words(std::string_view text, std::size_t longest_line = kUsualLongestLine);
std::string last_words(const Captured& failed, std::size_t longest_line = kUsualLongestLine);
/// The last words in a file of errors, after a colon, or an empty text when it has none.
std::string last_words_in(const fs::path& file);

/// A Pace says when to ask a cluster next: soon after something has happened, and less often while nothing
/// does.
class Pace {
 public:
  /// `who` is for messages: "Slurm's controller".
  Pace(std::string who, double longest_pause) : who_(std::move(who)), longest_pause_(longest_pause) {}

  bool is_due() const;
  void hurry();

  void answered(std::vector<std::string>& news);
  /// Throws RunError when the cluster has been away for ten minutes, or has never answered.
  void failed(const std::string& why, std::vector<std::string>& news);

 private:
  void slow_down();

  std::string who_;
  double longest_pause_;
  double pause_ = 0;
  double asked_ = 0;
  bool has_answered_ = false;
  std::optional<double> away_since_;
};

}  // namespace paceline::launch
