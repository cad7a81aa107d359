#include "race/checks/link_end.h"

#include <algorithm>
#include <cstring>

#include "stats/random.h"

namespace paceline::race {
namespace {

std::byte* on_cache_line(Device& device, std::size_t bytes) {
  std::byte* block = device.allocate(bytes + kCacheLine, Memory::kDevice);
  return block + (kCacheLine - reinterpret_cast<std::uintptr_t>(block) % kCacheLine) % kCacheLine;
}

}  // namespace

LinkEnd::LinkEnd(std::unique_ptr<Device> gpu, std::unique_ptr<Messenger> messenger, int rank,
                 std::size_t bytes, std::uint64_t seed)
    : device_(gpu ? std::move(gpu) : open_cpu(1)),
      messenger_(std::move(messenger)),
      rank_(rank),
      bytes_(bytes),
      pattern_(device_->allocate(bytes + kCacheLine + sizeof seed, Memory::kPinned)),
      outgoing_(on_cache_line(*device_, bytes + kCacheLine)),
      incoming_(on_cache_line(*device_, bytes + kCacheLine)) {
  if (device_->hardware() != Hardware::kCpu) staging_ = device_->allocate(bytes, Memory::kPinned);
  for (std::size_t offset = 0; offset <= bytes + kCacheLine; offset += sizeof seed) {
    const std::uint64_t word = stats::mix(seed, offset);
    std::memcpy(pattern_ + offset, &word, sizeof word);
  }
  copy(outgoing_, pattern_ + rank, bytes + kCacheLine);
}

// A CPU device's streams are threads, whose waking would be timed along with the link. The host's buffers are
// therefore used from this thread.

void LinkEnd::send(std::size_t offset, std::size_t bytes) {
  const auto call = [&](void* stream) { messenger_->send_to(1 - rank_, outgoing_ + offset, bytes, stream); };
  if (staging_ == nullptr) return call(nullptr);
  device_->launch(Stream::kMain, call);
}

void LinkEnd::receive(std::size_t offset, std::size_t bytes) {
  const auto call = [&](void* stream) {
    messenger_->receive_from(1 - rank_, incoming_ + offset, bytes, stream);
  };
  if (staging_ == nullptr) return call(nullptr);
  device_->launch(Stream::kMain, call);
}

void LinkEnd::finish() {
  if (staging_ != nullptr) device_->synchronize(device_->record(Stream::kMain));
}

void LinkEnd::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (staging_ == nullptr) {
    std::memcpy(to, from, bytes);
  } else {
    device_->copy(Stream::kMain, to, from, bytes);
  }
  finish();
}

void LinkEnd::poison(std::size_t bytes) {
  if (staging_ == nullptr) {
    std::memset(incoming_, 0, bytes);
  } else {
    device_->fill(Stream::kMain, incoming_, std::byte{0}, bytes);
  }
  finish();
}

void LinkEnd::damage() {
  const std::byte flipped = pattern_[rank_] ^ std::byte{1};
  copy(outgoing_, &flipped, 1);
}

std::optional<std::size_t> LinkEnd::first_wrong(const std::byte* buffer, int sender, std::size_t bytes) {
  if (staging_ != nullptr) {
    copy(staging_, buffer, bytes);
    buffer = staging_;
  }
  if (std::memcmp(buffer, pattern_ + sender, bytes) == 0) return std::nullopt;
  return std::mismatch(buffer, buffer + bytes, pattern_ + sender).first - buffer;
}

std::optional<std::size_t> LinkEnd::first_wrong_received(std::size_t bytes) {
  return first_wrong(incoming_, 1 - rank_, bytes);
}

bool LinkEnd::is_send_buffer_intact() { return !first_wrong(outgoing_, rank_, bytes_); }

}  // namespace paceline::race
