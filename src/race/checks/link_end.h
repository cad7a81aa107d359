#pragma once

#include <memory>

#include "race/device/device.h"
#include "race/transport/transport.h"

namespace paceline::race {

/// The buffers begin at a multiple of this.
inline constexpr std::size_t kCacheLine = 64;

/// A LinkEnd is one of the two ends of a link that is measured. It has a buffer to send from and one to
/// receive into, in a GPU's memory or the host's.
class LinkEnd {
 public:
  /// Without a GPU the buffers are on the host, and each transfer blocks.
  LinkEnd(std::unique_ptr<Device> gpu, std::unique_ptr<Messenger> messenger, int rank, std::size_t bytes,
          std::uint64_t seed);

  /// These two queue the transfer of the same range of the two ends' buffers.
  void send(std::size_t offset, std::size_t bytes);
  void receive(std::size_t offset, std::size_t bytes);
  /// The offset of a cache line beyond the buffers, for messages whose contents do not matter.
  std::size_t spare_line() const { return bytes_; }
  /// Waits for what was queued.
  void finish();

  /// Overwrites the start of what was received, so that a transfer that never lands is noticed.
  void poison(std::size_t bytes);
  /// Flips a bit of the first byte that is sent.
  void damage();
  /// The offset of the first wrong byte, among the first `bytes` that were received.
  std::optional<std::size_t> first_wrong_received(std::size_t bytes);
  bool is_send_buffer_intact();

 private:
  void copy(std::byte* to, const std::byte* from, std::size_t bytes);
  std::optional<std::size_t> first_wrong(const std::byte* buffer, int sender, std::size_t bytes);

  std::unique_ptr<Device> device_;
  // After the device, so that it is closed while its GPU's memory is still there.
  std::unique_ptr<Messenger> messenger_;
  int rank_;
  std::size_t bytes_;
  /// Random bytes on the host. A rank sends those from the offset that is its number.
  std::byte* pattern_;
  std::byte* outgoing_;
  std::byte* incoming_;
  /// Where a GPU's buffer is brought to be compared. Null on the host.
  std::byte* staging_ = nullptr;
};

}  // namespace paceline::race
