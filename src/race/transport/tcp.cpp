#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <span>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "race/numbers.h"
#include "race/transport/transport.h"
#include "recorder/include/paceline.h"

namespace paceline::race {
namespace {

using Bytes = std::span<char>;

paceline_operation traced(Operation operation) {
  if (operation == Operation::kAllReduce) return PACELINE_ALL_REDUCE;
  if (operation == Operation::kAllGather) return PACELINE_ALL_GATHER;
  return operation == Operation::kReduceScatter ? PACELINE_REDUCE_SCATTER : PACELINE_ALL_TO_ALL;
}

paceline_type traced(Dtype dtype) {
  if (dtype == Dtype::kFloat32) return PACELINE_FLOAT32;
  return dtype == Dtype::kFloat16 ? PACELINE_FLOAT16 : PACELINE_BFLOAT16;
}

/// The address of the interface that the user has chosen, or else `usual`.
std::string listening_address(const std::string& usual) {
  const auto interfaces = environment_variable("GLOO_SOCKET_IFNAME");
  if (!interfaces) return usual;
  const std::string name(split(*interfaces, ',').front());
  if (const auto address = rendezvous::address_of_interface(name)) return *address;
  throw RunError("GLOO_SOCKET_IFNAME names " + name + ", but " + host_name() +
                 " has no such interface with an address");
}

/// A Greeting opens a connection between two ranks. The token keeps out callers such as port scanners.
struct Greeting {
  std::uint32_t token = 0;
  int rank = 0;
};

/// Connects each rank to each other one: a rank calls those below it, and is called by those above it.
std::vector<Descriptor> connect_all(rendezvous::Team& team, const std::string& address, double patience) {
  constexpr double kGreetingSeconds = 10;
  const auto key_of = [&](int rank) { return team.key("tcp/" + std::to_string(rank)); };
  const Descriptor listener = rendezvous::listen_on(address, 0);
  const std::uint32_t token = std::random_device()();
  team.store().set(
      key_of(team.rank()),
      address + " " + std::to_string(rendezvous::own_end(listener.get()).port) + " " + std::to_string(token));
  std::vector<Descriptor> peers(team.size());
  for (int rank = 0; rank < team.rank(); ++rank) {
    const std::string invitation = team.store().get(key_of(rank));
    const auto words = split(invitation, ' ');
    const std::string host(words.at(0));
    std::string reason = "it hung up";
    peers[rank] = rendezvous::try_to_connect(host, static_cast<int>(parse_integer(words.at(1)).value()),
                                             patience, reason);
    const Greeting greeting{static_cast<std::uint32_t>(parse_integer(words.at(2)).value()), team.rank()};
    if (!rendezvous::send_all(peers[rank].get(), rendezvous::wire(greeting)))
      throw RunError("cannot reach rank " + std::to_string(rank) + " at " + join({host, reason}, ": "));
  }
  rendezvous::tune_socket(listener.get(), patience);
  for (int awaited = team.size() - team.rank() - 1; awaited > 0;) {
    Descriptor caller(TEMP_FAILURE_RETRY(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (!caller.is_open()) throw RunError(with_errno(count_of(awaited, "rank") + " did not call " + address));
    rendezvous::tune_socket(caller.get(), kGreetingSeconds);
    Greeting greeting;
    if (TEMP_FAILURE_RETRY(recv(caller.get(), &greeting, sizeof greeting, MSG_WAITALL)) != sizeof greeting ||
        greeting.token != token) {
      continue;
    }
    peers.at(greeting.rank) = std::move(caller);
    --awaited;
  }
  return peers;
}

/// Tcp is the CPU transport that needs no library. In each collective every rank talks to every other, so
/// all links are tried.
class Tcp : public Messenger {
 public:
  Tcp(rendezvous::Team& team, const std::string& address, double patience)
      : rank_(team.rank()),
        // The watchdog keeps the time. This limit is only a last resort.
        patience_(std::min(2 * patience, 2e6)),
        communicator_(paceline_declare_communicator("tcp", team.rank(), team.size(), nullptr)),
        peers_(connect_all(team, address, patience_)) {}

  void run(const Collective& collective, void* /*stream*/) override {
    paceline_operation_begin(communicator_, traced(collective.operation), collective.elements,
                             traced(collective.dtype),
                             is_sum(collective.operation) ? PACELINE_SUM : PACELINE_NO_REDUCTION, 0);
    try {
      carry_out(collective);
    } catch (...) {
      paceline_operation_end(1);
      throw;
    }
    paceline_operation_end(0);
  }

  void send_to(int peer, void* buffer, std::size_t bytes, void* /*stream*/) override {
    exchange(only_for(peer, buffer, bytes), std::vector<Bytes>(peers_.size()));
  }

  void receive_from(int peer, void* buffer, std::size_t bytes, void* /*stream*/) override {
    exchange(std::vector<Bytes>(peers_.size()), only_for(peer, buffer, bytes));
  }

 private:
  std::vector<Bytes> only_for(int peer, void* buffer, std::size_t bytes) const {
    std::vector<Bytes> parts(peers_.size());
    parts.at(peer) = {static_cast<char*>(buffer), bytes};
    return parts;
  }

  /// Cuts a buffer into one part for each rank, as evenly as its elements allow.
  std::vector<Bytes> parts_of(void* buffer, std::size_t elements, Dtype dtype) const {
    const auto start = [&](std::size_t rank) {
      return static_cast<char*>(buffer) + elements * rank / peers_.size() * width_of(dtype);
    };
    std::vector<Bytes> parts(peers_.size());
    for (std::size_t rank = 0; rank < parts.size(); ++rank) parts[rank] = {start(rank), start(rank + 1)};
    return parts;
  }

  void carry_out(const Collective& collective) {
    const auto& [operation, dtype, input, output, elements] = collective;
    const std::size_t whole = elements * peers_.size();
    if (operation == Operation::kAllReduce) {
      const std::vector<Bytes> parts = parts_of(output, elements, dtype);
      reduce_scatter(parts, parts[rank_], dtype);
      exchange(std::vector(peers_.size(), parts[rank_]), parts);
    } else if (operation == Operation::kReduceScatter) {
      reduce_scatter(parts_of(input, whole, dtype), {static_cast<char*>(output), elements * width_of(dtype)},
                     dtype);
    } else if (operation == Operation::kAllGather) {
      exchange(std::vector(peers_.size(), Bytes(static_cast<char*>(input), elements * width_of(dtype))),
               parts_of(output, whole, dtype));
    } else {
      exchange(parts_of(input, whole, dtype), parts_of(output, whole, dtype));
    }
  }

  void reduce_scatter(const std::vector<Bytes>& parts, Bytes sum, Dtype dtype) {
    const std::size_t elements = sum.size() / width_of(dtype);
    scratch_.resize(std::max(scratch_.size(), sum.size() * peers_.size()));
    const std::vector<Bytes> terms = parts_of(scratch_.data(), elements * peers_.size(), dtype);
    exchange(parts, terms);
    std::ranges::copy(terms[0], sum.begin());
    for (std::size_t rank = 1; rank < terms.size(); ++rank)
      add(dtype, sum.data(), sum.data(), terms[rank].data(), elements);
  }

  /// Sends `outgoing[R]` to each rank R, and fills `incoming[R]` from it.
  void exchange(std::vector<Bytes> outgoing, std::vector<Bytes> incoming) {
    if (outgoing[rank_].data() != incoming[rank_].data())
      std::ranges::copy(outgoing[rank_], incoming[rank_].begin());
    outgoing[rank_] = incoming[rank_] = {};
    std::vector<pollfd> links(peers_.size(), {.revents = POLLIN | POLLOUT});
    for (;;) {
      for (std::size_t rank = 0; rank < links.size(); ++rank) {
        Bytes& out = outgoing[rank];
        Bytes& in = incoming[rank];
        const int socket = peers_[rank].get();
        if (links[rank].revents != 0 && !out.empty())
          advance(out, send(socket, out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL), rank);
        if (links[rank].revents != 0 && !in.empty())
          advance(in, recv(socket, in.data(), in.size(), MSG_DONTWAIT), rank);
        const auto events = static_cast<short>((out.empty() ? 0 : POLLOUT) | (in.empty() ? 0 : POLLIN));
        links[rank] = {events == 0 ? -1 : socket, events, 0};
      }
      const auto awaited = std::ranges::find_if(links, [](const pollfd& link) { return link.fd >= 0; });
      if (awaited == links.end()) return;
      if (poll(links.data(), links.size(), static_cast<int>(patience_ * 1000)) == 0) {
        throw RunError("rank " + std::to_string(awaited - links.begin()) + " did not answer within " +
                       format_duration(patience_));
      }
    }
  }

  /// Takes the result of a `send` or a `recv` off what is `left` to move.
  static void advance(Bytes& left, ssize_t moved, std::size_t peer) {
    if (moved > 0) {
      left = left.subspan(static_cast<std::size_t>(moved));
    } else if (moved == 0 || errno != EAGAIN) {
      const int error = moved == 0 ? ECONNRESET : errno;
      throw RunError(with_errno("lost the connection to rank " + std::to_string(peer), error));
    }
  }

  int rank_;
  double patience_;
  paceline_communicator communicator_;
  std::vector<Descriptor> peers_;
  std::vector<char> scratch_;
};

}  // namespace

std::unique_ptr<Messenger> connect_tcp(rendezvous::Team& team, const std::string& address, double patience) {
  return std::make_unique<Tcp>(team, listening_address(address), patience);
}

}  // namespace paceline::race
