#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/secrets.h"
#include "base/value.h"

// This header carries a running job's output to the engine, so that a node that is lost does not take it all
// along. The complete files still come when the job ends.
namespace paceline::agent {

/// An OutputFeed sends what has been added to the output files in a trial's folder.
class OutputFeed {
 public:
  static constexpr double kPauseSeconds = 0.25;

  /// `secrets` are masked on the way, since a job may write such files itself.
  OutputFeed(fs::path folder, Masks secrets) : folder_(std::move(folder)), secrets_(std::move(secrets)) {}

  /// Sends for a moment, as much as the stream has room for. Does nothing when called again within the pause.
  void send(int output);

 private:
  struct Source {
    SecretFilter filter;
    std::int64_t read = 0;
    std::int64_t sent = 0;
  };

  /// Returns false when the file has nothing new.
  static bool send_piece(const fs::path& file, Source& source, int output);

  fs::path folder_;
  Masks secrets_;
  std::map<fs::path, Source> sources_;
  double next_time_ = 0;
};

/// Whether this is NAME.out or NAME.err, with no folder before it.
bool is_output_name(std::string_view name);

/// Writes into an output file, which is made if need be. Throws RunError.
void write_output_at(const fs::path& file, std::int64_t offset, std::string_view bytes);

/// Stores in `folder` the piece of output that `header` announces. False when the stream ends first or is
/// garbled.
bool receive_output(const Value& header, int input, const fs::path& folder);

}  // namespace paceline::agent
