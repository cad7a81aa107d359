#include "launch/backends/outer/sealed_stream.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "agent/streams/channel.h"

namespace paceline::launch {
namespace {

/// The listener's secret is "secret", and its context "here".
struct Ends {
  explicit Ends(const char* callers_secret = "secret", const char* callers_context = "here") {
    EXPECT_TRUE(listener.agree(caller.public_key(), "secret", "here"));
    EXPECT_TRUE(caller.agree(listener.public_key(), callers_secret, callers_context));
  }

  Seal listener{Seal::End::kListener};
  Seal caller{Seal::End::kCaller};
};

TEST(Seal, HidesTextAndGivesItBackFromAnyPieces) {
  Ends ends;
  std::string stream = ends.caller.wrap("a password");
  stream += ends.caller.wrap(", and more");
  EXPECT_EQ(stream.find("password"), std::string::npos);
  std::string text;
  for (const char byte : stream) text += ends.listener.unwrap({&byte, 1}).value();
  EXPECT_EQ(text, "a password, and more");
}

TEST(Seal, OpensOnlyWhatTheOtherEndSealedForThisConnection) {
  for (Ends& ends : std::array{Ends("another"), Ends("secret", "elsewhere")})
    EXPECT_FALSE(ends.listener.unwrap(ends.caller.wrap("text")));
  EXPECT_FALSE(Ends().listener.unwrap(Ends().caller.wrap("recorded")));

  Ends reflected;
  EXPECT_FALSE(reflected.caller.unwrap(reflected.caller.wrap("text")));

  Ends changed;
  std::string bytes = changed.caller.wrap("text");
  bytes[Seal::kFirstOverhead - 15] ^= 1;
  EXPECT_FALSE(changed.listener.unwrap(bytes));

  Ends repeated;
  EXPECT_EQ(repeated.listener.unwrap(repeated.caller.wrap("first")), "first");
  const std::string second = repeated.caller.wrap("second");
  EXPECT_EQ(repeated.listener.unwrap(second), "second");
  EXPECT_FALSE(repeated.listener.unwrap(second));
}

TEST(SealedRelay, DeliversEverythingBeforeTheEndWhileAnotherLinkIsStalled) {
  std::vector<SealedLink> links;
  const auto connect = [&] {
    Ends ends;
    auto [left_wire, right_wire] = agent::make_socket_pair();
    auto [left, left_relays] = agent::make_socket_pair();
    auto [right, right_relays] = agent::make_socket_pair();
    links.push_back({std::move(left_wire), std::move(ends.listener), std::move(left_relays)});
    links.push_back({std::move(right_wire), std::move(ends.caller), std::move(right_relays)});
    return std::pair(std::move(left), std::move(right));
  };
  const auto stalled = connect();
  auto busy = connect();
  const std::jthread relay([&](const std::stop_token& stop) { relay_sealed(std::move(links), stop); });

  std::string text;
  for (int number = 0; text.size() < 4 * kMebibyte; ++number) text += std::to_string(number);
  const timeval patience{.tv_usec = 100'000};
  setsockopt(stalled.first.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  ASSERT_LT(send(stalled.first.get(), text.data(), text.size(), 0), std::ssize(text));

  const std::jthread writer([&] {
    write_all(busy.first.get(), text, "the link");
    busy.first.close();
  });
  std::string received(text.size() + 1, '\0');
  received.resize(recv(busy.second.get(), received.data(), received.size(), MSG_WAITALL));
  EXPECT_TRUE(received == text) << received.size() << " of " << text.size();
}

}  // namespace
}  // namespace paceline::launch
