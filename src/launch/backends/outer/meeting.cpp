#include "launch/backends/outer/meeting.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "rendezvous/store.h"

namespace paceline::launch {
namespace {

constexpr double kJoinSeconds = 300;
constexpr double kGreetingSeconds = 10;
/// Rank 0 writes its hint this often, in case someone has changed it.
constexpr double kInvitationSeconds = 0.25;
/// A refusal may come from a false hint, so a rank gives up only when refusals have lasted this long.
constexpr double kRefusalSeconds = 2;
constexpr std::size_t kRankDigits = 8;
constexpr std::size_t kIntroductionBytes = Seal::kPublicKeyBytes + Seal::kFirstOverhead + kRankDigits;
constexpr std::size_t kWelcomeBytes = Seal::kFirstOverhead + kMeetingHello.size();

std::string meeting_context(const rendezvous::Placement& placement, const rendezvous::Endpoint& rank_zero) {
  // Every machine has the loopback addresses, and its own name for the interface after a %.
  const std::string machine =
      rendezvous::is_loopback(rank_zero.address) ? read_system_file("/proc/sys/kernel/random/boot_id") : "";
  return fmt::format("{} {} {} {} {}", rank_zero.address.substr(0, rank_zero.address.find('%')),
                     rank_zero.port, placement.store_port, placement.ranks, machine);
}

std::string key_advice(const LaunchKey& key) {
  return fmt::format("The key on {} is from {}. Where hosts share no home, give every rank the same {}",
                     host_name(), key.source, kLaunchKeyVariable);
}

std::string loopback_advice(const rendezvous::Placement& placement) {
  return fmt::format(
      "on rank 0's host {} is a loopback address, which other hosts cannot reach; set MASTER_ADDR (for "
      "torchrun, "
      "--master-addr or --local-addr) to an address that they can, or mend that host's /etc/hosts",
      placement.store_host);
}

/// A Reception admits the ranks that call rank 0. It never waits for one caller.
class Reception {
 public:
  Reception(const rendezvous::Placement& placement, const LaunchKey& key)
      : placement_(placement),
        key_(key),
        listener_(listen_at_meeting(placement, 0)),
        own_(rendezvous::own_end(listener_.get())) {
    fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
    // An admitted rank will also have a pair of local sockets.
    allow_descriptors(most_callers() + 3 * static_cast<std::size_t>(placement.ranks));
  }

  std::map<int, SealedLink> run() {
    rendezvous::Store store(
        {placement_.agent_store ? placement_.store_host : own_.address, placement_.store_port}, kJoinSeconds);
    const double began = monotonic_seconds();
    for (double next_invitation = began; std::ssize(admitted_) < placement_.ranks - 1;) {
      const double now = monotonic_seconds();
      if (now > began + kJoinSeconds) {
        throw RunError(fmt::format("only {} of {} ranks joined within {}{}", admitted_.size() + 1,
                                   placement_.ranks, format_duration(kJoinSeconds),
                                   suspicion_.empty() ? "" : "; " + suspicion_));
      }
      if (now >= next_invitation) {
        store.set(invitation_key(placement_), fmt::format("{} {}", own_.port, own_.address));
        next_invitation = now + kInvitationSeconds;
      }
      // Several nodes may be on one machine, and then they soon arrive.
      if (now > began + kRefusalSeconds && rendezvous::is_loopback(own_.address) && !placement_.on_one_node())
        suspect(loopback_advice(placement_));
      handle_events();
    }
    return std::move(admitted_);
  }

 private:
  struct Caller {
    SealedLink link;
    std::string said;
    double arrived = monotonic_seconds();
  };

  std::size_t most_callers() const { return static_cast<std::size_t>(placement_.ranks) + 128; }

  /// Rank 0 only warns, since a stranger must not be able to end the run.
  void suspect(const std::string& cause) {
    if (!suspicion_.empty()) return;
    suspicion_ = cause;
    fmt::print(stderr, "paceline: still waiting for ranks: {}\n", cause);
  }

  void handle_events() {
    std::vector<pollfd> sockets = {{listener_.get(), POLLIN, 0}};
    for (const Caller& caller : callers_) sockets.push_back({caller.link.network.get(), POLLIN, 0});
    poll(sockets.data(), sockets.size(), static_cast<int>(kInvitationSeconds * 1000));
    for (std::size_t i = 0; i < callers_.size(); ++i) {
      if (sockets[i + 1].revents != 0) hear(callers_[i]);
    }
    const double overdue = monotonic_seconds() - kGreetingSeconds;
    std::erase_if(callers_,
                  [&](const Caller& each) { return !each.link.network.is_open() || each.arrived < overdue; });
    // Callers come in batches, so that a flood of them cannot push one out before it is heard.
    constexpr int kBatch = 32;
    for (int count = 0; count < kBatch && greet_next(); ++count) {
      if (callers_.size() > most_callers()) callers_.pop_front();
    }
  }

  bool greet_next() {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.is_open()) return false;
    rendezvous::tune_socket(socket.get(), kGreetingSeconds);
    Seal seal(Seal::End::kListener);
    rendezvous::send_all(socket.get(), std::string(kMeetingHello) + seal.public_key());
    callers_.push_back({{std::move(socket), std::move(seal)}});
    return true;
  }

  void hear(Caller& caller) {
    SealedLink& link = caller.link;
    std::array<char, kIntroductionBytes> buffer{};
    const ssize_t count =
        recv(link.network.get(), buffer.data(), buffer.size() - caller.said.size(), MSG_DONTWAIT);
    if (count <= 0) return link.network.close();
    caller.said.append(buffer.data(), static_cast<std::size_t>(count));
    if (caller.said.size() < kIntroductionBytes) return;
    if (const int rank = proven_rank(caller); rank > 0 && rank < placement_.ranks) {
      rendezvous::send_all(link.network.get(), link.seal.wrap(kMeetingHello));
      admitted_.erase(rank);
      admitted_.emplace(rank, std::move(link));
      return;
    }
    suspect(fmt::format("a caller from {} does not have this run's key. {}",
                        rendezvous::far_end(link.network.get()).address, key_advice(key_)));
    rendezvous::send_all(link.network.get(), std::string(kWelcomeBytes, '\0'));
    link.network.close();
  }

  /// 0 when the caller has proved nothing.
  int proven_rank(Caller& caller) const {
    const std::string_view said = caller.said;
    Seal& seal = caller.link.seal;
    if (!seal.agree(said.substr(0, Seal::kPublicKeyBytes), key_.secret, meeting_context(placement_, own_)))
      return 0;
    const std::string rank = seal.unwrap(said.substr(Seal::kPublicKeyBytes)).value_or("");
    return static_cast<int>(parse_integer(trim(rank)).value_or(0));
  }

  const rendezvous::Placement& placement_;
  const LaunchKey& key_;
  Descriptor listener_;
  rendezvous::Endpoint own_;
  std::deque<Caller> callers_;
  std::map<int, SealedLink> admitted_;
  /// The likely reason why ranks are missing.
  std::string suspicion_;
};

/// Empty when the connection ends or falls silent first.
std::string receive_exactly(const Descriptor& socket, std::size_t size) {
  std::string bytes(size, '\0');
  return recv(socket.get(), bytes.data(), size, MSG_WAITALL) == std::ssize(bytes) ? bytes : "";
}

enum class Welcome { kAdmitted, kRefused, kUnanswered };

Welcome introduce(SealedLink& link, const rendezvous::Placement& placement, const LaunchKey& key) {
  const std::string context = meeting_context(placement, rendezvous::far_end(link.network.get()));
  const std::string hello = receive_exactly(link.network, kMeetingHello.size() + Seal::kPublicKeyBytes);
  if (!hello.starts_with(kMeetingHello) ||
      !link.seal.agree(hello.substr(kMeetingHello.size()), key.secret, context))
    return Welcome::kUnanswered;
  rendezvous::send_all(
      link.network.get(),
      link.seal.public_key() + link.seal.wrap(fmt::format("{:{}}", placement.rank, kRankDigits)));
  const std::string answer = receive_exactly(link.network, kWelcomeBytes);
  if (answer.empty()) return Welcome::kUnanswered;
  return link.seal.unwrap(answer) == kMeetingHello ? Welcome::kAdmitted : Welcome::kRefused;
}

}  // namespace

std::string invitation_key(const rendezvous::Placement& placement) {
  return placement.key_prefix + "/engine";
}

Descriptor listen_at_meeting(const rendezvous::Placement& placement, int port) {
  std::string reason;
  std::vector<std::string> addresses = rendezvous::addresses_of(placement.store_host, reason);
  // A pod gets its name a moment after it has started.
  for (const double deadline = monotonic_seconds() + kJoinSeconds;
       addresses.empty() && monotonic_seconds() < deadline;) {
    sleep(1);
    addresses = rendezvous::addresses_of(placement.store_host, reason);
  }
  // A host's own name may also give it IPv6 addresses that no other host knows it by.
  std::ranges::stable_sort(addresses, {}, [](const std::string& address) {
    return std::pair(rendezvous::is_loopback(address), address.find(':') != std::string::npos);
  });
  for (const std::string& address : addresses) {
    try {
      rendezvous::listen_on(address, 0);
    } catch (const RunError&) {
      reason = "it is not an address of " + host_name();
      continue;
    }
    return rendezvous::listen_on(address, port);
  }
  throw RunError(fmt::format("rank 0 cannot listen on {}: {}; set MASTER_ADDR to an address of rank 0's host",
                             placement.store_host, reason));
}

std::map<int, SealedLink> admit_ranks(const rendezvous::Placement& placement, const LaunchKey& key) {
  return Reception(placement, key).run();
}

SealedLink call_rank_zero(const rendezvous::Placement& placement, const LaunchKey& key) {
  constexpr useconds_t kPauseMicroseconds = 100'000;
  rendezvous::Store store({placement.store_host, placement.store_port}, kJoinSeconds);
  const bool store_is_afar = !rendezvous::is_loopback(rendezvous::far_end(store.socket()).address);
  const double deadline = monotonic_seconds() + kJoinSeconds;
  // The hint is read again for each call, since torchrun's store may still hold that of an earlier run.
  for (double refusals_end = HUGE_VAL;; usleep(kPauseMicroseconds)) {
    const std::string invitation = store.get(invitation_key(placement));
    const auto words = split(invitation, ' ');
    const int port =
        static_cast<int>(std::clamp<std::int64_t>(parse_integer(words.front()).value_or(0), 0, 65535));
    std::string reason = "it does not answer";
    SealedLink link{rendezvous::try_to_connect(placement.store_host, port, kGreetingSeconds, reason),
                    Seal(Seal::End::kCaller)};
    const Welcome welcome = link.network.is_open() ? introduce(link, placement, key) : Welcome::kUnanswered;
    if (welcome == Welcome::kAdmitted) return link;
    const bool is_out_of_reach = store_is_afar && rendezvous::is_loopback(words.back());
    if (is_out_of_reach) reason = loopback_advice(placement);
    if (welcome == Welcome::kRefused) reason = "its key is not this rank's. " + key_advice(key);
    const double now = monotonic_seconds();
    refusals_end = is_out_of_reach || welcome == Welcome::kRefused
                       ? std::min(refusals_end, now + kRefusalSeconds)
                       : HUGE_VAL;
    if (now > std::min(deadline, refusals_end)) {
      throw RunError(fmt::format("rank {} cannot join rank 0 at {}:{}: {}", placement.rank,
                                 placement.store_host, port, reason));
    }
  }
}

}  // namespace paceline::launch
