#pragma once

#include <cstdint>
#include <future>
#include <string>

#include "base/errors.h"
#include "launch/backends/streams.h"

// This header brings the payload to nodes that share no storage with us.
namespace paceline::launch {

/// Shell text that takes the payload from its input and stores it in the folder $d. It needs only `head` and
/// `chmod`, and uses `uname` and `gzip` where it finds them. It is one line with no single quote, so that any
/// login shell can pass it on.
std::string payload_receiver();

/// A ForeignMachine says that a node cannot run Paceline's programs, so that another try is of no use.
class ForeignMachine : public RunError {
 public:
  using RunError::RunError;
};

/// Cargo says how much of the payload a node needs.
enum class Cargo : std::uint8_t { kPayload, kAgentAlone };

/// A Delivery sends the payload to one `payload_receiver` in the background, so that many can run at once.
class Delivery {
 public:
  explicit Delivery(Channel channel, Cargo cargo = Cargo::kPayload);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  bool has_ended() const;
  /// Waits for the end, and hands the channel back. Throws RunError, or ForeignMachine.
  Channel finish();
  /// After `finish`: $SSH_CONNECTION as the node has it.
  const std::string& ssh_connection() const { return ssh_connection_; }

 private:
  void send();

  Channel channel_;
  Cargo cargo_;
  bool was_greeted_ = false;
  std::string ssh_connection_;
  std::future<void> sending_;
};

}  // namespace paceline::launch
