#include "rendezvous/store.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <future>

#include "rendezvous/reserved_port.h"

namespace paceline::rendezvous {
namespace {

using ::testing::HasSubstr;

std::string failure(const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const RunError& error) {
    return error.what();
  }
  return "no failure";
}

TEST(RendezvousStore, ServesOnAfterAStranger) {
  const StoreServer server(listen_on("127.0.0.1", 0));
  std::string reason;
  for (const std::string& junk :
       {std::string("GET / HTTP/1.0\r\n\r\n"),
        wire(Query::kValidate) + wire(kStoreMagic) + wire(Query::kGet) + wire(~0ULL)}) {
    const Descriptor stranger = try_to_connect("127.0.0.1", server.port(), 30, reason);
    ASSERT_TRUE(send_all(stranger.get(), junk));
    char reply = 0;
    EXPECT_EQ(recv(stranger.get(), &reply, 1, 0), 0);
  }
  Store store({"127.0.0.1", server.port()}, 30);
  const std::string large(1'000'000, 'x');
  store.set("key", large);
  EXPECT_TRUE(store.get("key") == large);
  store.erase("key");
  EXPECT_FALSE(store.has("key"));
  EXPECT_EQ(store.add("count", 5), 5);
  EXPECT_EQ(store.add("count", -7), -2);
}

TEST(RendezvousStore, FallsBackToTheNumberingOfPyTorch21) {
  const Descriptor listener = listen_on("127.0.0.1", 0);
  auto heard = std::async(std::launch::async, [&] {
    Descriptor(accept(listener.get(), nullptr, nullptr)).close();
    const Descriptor client(accept(listener.get(), nullptr, nullptr));
    send_all(client.get(), wire<std::uint8_t>(1) + wire<std::int64_t>(7));
    std::string bytes(100, '\0');
    bytes.resize(static_cast<std::size_t>(recv(client.get(), bytes.data(), bytes.size(), MSG_WAITALL)));
    return bytes;
  });
  {
    Store store({"127.0.0.1", own_end(listener.get()).port}, 30);
    store.erase("key");
    EXPECT_EQ(store.add("key", 7), 7);
  }
  EXPECT_EQ(heard.get(), "\4" + wire<std::uint64_t>(1) + wire_string("/paceline-race") + "\3" +
                             wire_string("key") + wire<std::int64_t>(7));
}

TEST(RendezvousStore, SaysWhatKeepsTheRanksApart) {
  const ReservedPort port;
  const Endpoint endpoint{"127.0.0.1", port.number()};
  EXPECT_THAT(failure([&] { const Store store(endpoint, 0.01); }), HasSubstr("Connection refused"));
  const StoreServer server(listen_on(endpoint.address, endpoint.port));
  EXPECT_THAT(failure([&] { listen_on(endpoint.address, endpoint.port); }), HasSubstr("another program"));
  Team alone(endpoint, "/", 0, 3, 2);
  EXPECT_EQ(failure([&] { alone.gather(""); }), "rank 1 of 3 did not report in time");
}

}  // namespace
}  // namespace paceline::rendezvous
