#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "logs/first_cause.h"
#include "logs/line_reader.h"
#include "logs/log_reader.h"

namespace paceline::logs {

/// What the readers of one job's logs share.
class Job {
 public:
  explicit Job(const ReadOptions& options) : options_(options), causes_(options.first_dead_rank) {}

  const ReadOptions& options() const { return options_; }
  FirstCause& causes() { return causes_; }

  void start_file(std::string name, std::optional<int> rank);
  const std::string& file() const { return file_; }

  /// `line` as evidence, with its origin and time. A long line is shortened around `position`.
  Evidence evidence(Cause cause, SignatureRole role, const Line& line, std::size_t position = 0) const;

  void emit(Sample sample) const;

  /// Only the first remark of a kind is kept, with a count of the rest.
  void remark(std::string_view kind, std::string text);
  /// Remarks on a record that was cut short or garbled.
  void skip(const Line& line);
  std::vector<Remark> remarks() const;

 private:
  struct CountedRemark {
    Remark first;
    std::int64_t others = 0;
  };

  const ReadOptions& options_;
  FirstCause causes_;
  std::string file_;
  std::optional<int> rank_;
  std::vector<CountedRemark> remarks_;
};

/// At most a few hundred characters around `position`, safe to print.
std::string excerpt(std::string_view text, std::size_t position);

/// The most runs, tables or results that a report lists.
inline constexpr std::size_t kMaxParts = 100;

// Formats report in order of rank, and a name keeps the first figure that it is given.
void add_total(Figures& figures, std::string_view name, Value value);
void add_metric(Figures& figures, std::string_view name, const stats::Tally& tally);
/// A total that is the same with and without warm-up.
void add_total(LogReport& report, std::string_view name, const Value& value);
/// Such a total that is also one of the trial's metrics.
void add_headline(LogReport& report, std::string_view name, std::optional<double> value);

}  // namespace paceline::logs
