#include "launch/backends/outer/sealed_stream.h"

#include <poll.h>
#include <sodium.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "base/errors.h"

namespace paceline::launch {
namespace {

constexpr std::size_t kLongestSealedMessage = 65536;
constexpr std::size_t kStreamHeaderBytes = crypto_secretstream_xchacha20poly1305_HEADERBYTES;
constexpr std::size_t kSealBytes = crypto_secretstream_xchacha20poly1305_ABYTES;
using FrameLength = std::uint32_t;
using KeyBytes = std::array<unsigned char, 32>;

static_assert(Seal::kPublicKeyBytes == crypto_kx_PUBLICKEYBYTES);
static_assert(Seal::kFirstOverhead == kStreamHeaderBytes + sizeof(FrameLength) + kSealBytes);

const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* octets_to_fill(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void start_sodium() {
  if (sodium_init() < 0) throw RunError("libsodium cannot start");
}

KeyBytes keyed_hash(const KeyBytes& key, std::string_view text) {
  KeyBytes hash{};
  crypto_generichash(hash.data(), hash.size(), octets(text), text.size(), key.data(), key.size());
  return hash;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

/// A Relay copies one link's bytes. It reads a socket only when the other has taken all that came before.
class Relay {
 public:
  explicit Relay(SealedLink link) : link_(std::move(link)) {}

  void add_sockets(std::vector<pollfd>& sockets) const {
    sockets.push_back(wanted(link_.network, to_local_, to_network_));
    sockets.push_back(wanted(link_.local, to_network_, to_local_));
  }

  bool has_ended() const { return has_ended_; }

  void copy() {
    if (const std::string_view bytes = receive(link_.local, to_network_); !bytes.empty())
      to_network_ = link_.seal.wrap(bytes);
    if (const std::string_view bytes = receive(link_.network, to_local_); !bytes.empty()) {
      auto text = link_.seal.unwrap(bytes);
      has_ended_ |= !text;
      to_local_ = std::move(text).value_or("");
    }
    pass_on(to_network_, link_.network);
    pass_on(to_local_, link_.local);
  }

 private:
  static pollfd wanted(const Descriptor& socket, const std::string& from_it, const std::string& for_it) {
    const int events = (from_it.empty() ? POLLIN : 0) | (for_it.empty() ? 0 : POLLOUT);
    return {events == 0 ? -1 : socket.get(), static_cast<short>(events), 0};
  }

  /// The result lasts until the next call.
  std::string_view receive(const Descriptor& socket, const std::string& unsent) {
    thread_local std::vector<char> buffer(kLongestSealedMessage);
    if (!unsent.empty()) return {};
    const ssize_t count = recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count > 0) return {buffer.data(), static_cast<std::size_t>(count)};
    has_ended_ |= count == 0 || !would_block();
    return {};
  }

  /// A socket that takes no more may still have last words to be read, so only reading ends the link.
  static void pass_on(std::string& bytes, const Descriptor& socket) {
    if (bytes.empty()) return;
    const ssize_t count = send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.erase(0, static_cast<std::size_t>(count));
    } else if (!would_block()) {
      bytes.clear();
    }
  }

  SealedLink link_;
  std::string to_network_;
  std::string to_local_;
  bool has_ended_ = false;
};

}  // namespace

std::string random_secret() {
  start_sodium();
  KeyBytes bits{};
  randombytes_buf(bits.data(), bits.size());
  std::array<char, 2 * sizeof bits + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), bits.data(), bits.size());
}

struct Seal::State {
  End end = End::kListener;
  KeyBytes public_key{};
  KeyBytes private_key{};
  crypto_secretstream_xchacha20poly1305_state sending{};
  crypto_secretstream_xchacha20poly1305_state receiving{};
  /// Goes before the first frame.
  std::string unsent_header;
  /// Held until the other end's header has come.
  std::optional<KeyBytes> receiving_key;
  std::string unread;
};

Seal::Seal(End end) : state_(std::make_unique<State>()) {
  start_sodium();
  state_->end = end;
  crypto_kx_keypair(state_->public_key.data(), state_->private_key.data());
}

Seal::Seal(Seal&&) noexcept = default;
Seal& Seal::operator=(Seal&&) noexcept = default;
Seal::~Seal() = default;

std::string Seal::public_key() const { return {state_->public_key.begin(), state_->public_key.end()}; }

bool Seal::agree(std::string_view their_public_key, std::string_view secret, std::string_view context) {
  State& state = *state_;
  KeyBytes in{};
  KeyBytes out{};
  const auto exchange =
      state.end == End::kListener ? crypto_kx_server_session_keys : crypto_kx_client_session_keys;
  if (their_public_key.size() != kPublicKeyBytes ||
      exchange(in.data(), out.data(), state.public_key.data(), state.private_key.data(),
               octets(their_public_key)) != 0)
    return false;
  const auto bound = [&](const KeyBytes& key) { return keyed_hash(keyed_hash(key, secret), context); };
  state.receiving_key = bound(in);
  state.unsent_header.resize(kStreamHeaderBytes);
  crypto_secretstream_xchacha20poly1305_init_push(&state.sending, octets_to_fill(state.unsent_header),
                                                  bound(out).data());
  return true;
}

std::string Seal::wrap(std::string_view message) {
  const auto length = static_cast<FrameLength>(message.size() + kSealBytes);
  std::string bytes = std::exchange(state_->unsent_header, {});
  bytes.append(reinterpret_cast<const char*>(&length), sizeof length);
  const std::size_t start = bytes.size();
  bytes.resize(start + length);
  crypto_secretstream_xchacha20poly1305_push(&state_->sending, octets_to_fill(bytes) + start, nullptr,
                                             octets(message), message.size(), nullptr, 0, 0);
  return bytes;
}

std::optional<std::string> Seal::unwrap(std::string_view bytes) {
  State& state = *state_;
  std::string_view rest = state.unread.append(bytes);
  std::string text;
  if (state.receiving_key) {
    if (rest.size() < kStreamHeaderBytes) return text;
    crypto_secretstream_xchacha20poly1305_init_pull(&state.receiving, octets(rest),
                                                    state.receiving_key->data());
    state.receiving_key.reset();
    rest.remove_prefix(kStreamHeaderBytes);
  }
  for (FrameLength length = 0; rest.size() >= sizeof length; rest.remove_prefix(sizeof length + length)) {
    std::memcpy(&length, rest.data(), sizeof length);
    if (length < kSealBytes || length > kLongestSealedMessage + kSealBytes) return std::nullopt;
    if (rest.size() < sizeof length + length) break;
    const std::size_t start = text.size();
    text.resize(start + length - kSealBytes);
    if (crypto_secretstream_xchacha20poly1305_pull(&state.receiving, octets_to_fill(text) + start, nullptr,
                                                   nullptr, octets(rest) + sizeof length, length, nullptr,
                                                   0) != 0)
      return std::nullopt;
  }
  state.unread.erase(0, state.unread.size() - rest.size());
  return text;
}

void relay_sealed(std::vector<SealedLink> links, const std::stop_token& stop) {
  Pipe alarm = make_pipe();
  const std::stop_callback wake(stop, [&] { alarm.write.close(); });
  std::vector<Relay> relays;
  relays.reserve(links.size());
  for (SealedLink& link : links) relays.emplace_back(std::move(link));
  while (!relays.empty() && !stop.stop_requested()) {
    std::vector<pollfd> sockets;
    for (const Relay& relay : relays) relay.add_sockets(sockets);
    sockets.push_back({alarm.read.get(), POLLIN, 0});
    poll(sockets.data(), sockets.size(), -1);
    for (std::size_t i = 0; i < relays.size(); ++i) {
      if (sockets[2 * i].revents != 0 || sockets[2 * i + 1].revents != 0) relays[i].copy();
    }
    std::erase_if(relays, [](const Relay& relay) { return relay.has_ended(); });
  }
}

}  // namespace paceline::launch
