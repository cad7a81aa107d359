#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// A sealed stream is encrypted and authenticated with libsodium, between two ends that share a secret.
//
// Each end sends a fresh X25519 public key. The key of each direction is a BLAKE2b hash of the exchanged key,
// the shared secret and a context. So a recording is of no use on another connection, and stays unreadable
// even if the secret leaks later. Each direction is then a secretstream: its header, and frames that each
// consist of a 32-bit length and a sealed message.
namespace paceline::launch {

/// 256 random bits as text.
std::string random_secret();

/// A Seal is one end's state of a sealed stream.
class Seal {
 public:
  enum class End { kListener, kCaller };
  static constexpr std::size_t kPublicKeyBytes = 32;
  /// What `wrap` adds to the first message of a direction.
  static constexpr std::size_t kFirstOverhead = 24 + 4 + 17;

  explicit Seal(End end);
  Seal(Seal&&) noexcept;
  Seal& operator=(Seal&&) noexcept;
  ~Seal();

  std::string public_key() const;
  /// Must succeed before `wrap` and `unwrap`. It fails only for a malformed key: that the other end has
  /// another secret or context shows at the first `unwrap`.
  bool agree(std::string_view their_public_key, std::string_view secret, std::string_view context);

  /// The message has at most 64 KiB.
  std::string wrap(std::string_view message);
  /// Takes any piece of the stream, and returns the text of the frames that it completes. Returns nothing
  /// when the stream was not sealed by the other end, or was changed on its way.
  std::optional<std::string> unwrap(std::string_view bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A SealedLink joins a socket on the network to a local one that carries the same stream in the clear.
struct SealedLink {
  Descriptor network;
  Seal seal;
  Descriptor local;
};

/// Copies both ways until every link has ended or a stop is requested. A link ends, and both its sockets
/// close, when either does or when a frame is not genuine. A link that stalls holds up no other.
void relay_sealed(std::vector<SealedLink> links, const std::stop_token& stop = {});

}  // namespace paceline::launch
