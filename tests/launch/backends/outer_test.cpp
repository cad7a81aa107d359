#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "agent/node/ports.h"
#include "agent/streams/channel.h"
#include "base/json.h"
#include "launch/backends/outer/meeting.h"
#include "rendezvous/store.h"
#include "support/places.h"
#include "support/programs.h"

namespace paceline::testing {
namespace {

using launch::Seal;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kKey = "0123456789abcdef0123456789abcdef";
constexpr const char* kOtherKey = "fedcba9876543210fedcba9876543210";
/// The resolver reads this as 127.0.0.2, so it stands for a host's name.
constexpr const char* kMeetingName = "2130706434";
constexpr const char* kMeetingAddress = "127.0.0.2";

std::string receive(const Descriptor& socket, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), size, MSG_WAITALL), 0));
  return bytes;
}

Descriptor call(int port, const char* address = kMeetingAddress) {
  std::string reason;
  return rendezvous::try_to_connect(address, port, 30, reason);
}

Descriptor next_caller(const Descriptor& listener) {
  rendezvous::tune_socket(listener.get(), 30);
  return Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

/// The test is the launcher of two ranks, and also plays whoever else can reach them.
class OuterLaunch : public ::testing::Test {
 protected:
  OuterLaunch() { dir_.write("e.yaml", "command: env >env.$RANK\n"); }
  ~OuterLaunch() override {
    for (const auto& [rank, pid] : ranks_) {
      kill(pid, SIGKILL);
      wait_for(pid);
    }
  }

  void start(int rank, Environment variables = {}) {
    const std::string number = std::to_string(rank);
    variables.insert({{"RANK", number},
                      {"LOCAL_RANK", number},
                      {"WORLD_SIZE", "2"},
                      {"LOCAL_WORLD_SIZE", "2"},
                      {"MASTER_ADDR", kMeetingName},
                      {"MASTER_PORT", std::to_string(port_.number)},
                      {"TORCHELASTIC_RUN_ID", "test"},
                      {"TORCHELASTIC_USE_AGENT_STORE", launchers_store_ ? "True" : "False"},
                      {"PACELINE_LAUNCH_KEY", ""},
                      {"XDG_CONFIG_HOME", dir_ / "config"},
                      {"TMPDIR", dir_.path()}});
    const Descriptor log = open_to_write(dir_ / ("log." + number));
    ranks_[rank] = spawn({.arguments = {paceline_program(), "run", "e.yaml", "--out", "run"},
                          .environment = variables,
                          .directory = dir_.path(),
                          .output = log.get(),
                          .errors = log.get(),
                          .dies_with_parent = true});
  }

  int finish(int rank) { return wait_for(ranks_.extract(rank).mapped()).shell_code(); }
  std::string said(int rank) const { return read_file(dir_ / ("log." + std::to_string(rank))); }
  void expect_both_to_pass() {
    ASSERT_EQ(finish(1), 0) << said(1);
    EXPECT_EQ(finish(0), 0) << said(0);
    EXPECT_TRUE(fs::exists(dir_ / "env.1"));
  }

  /// Serves the store as torchrun does.
  void serve_store() { launchers_store_.emplace(rendezvous::listen_on(kMeetingAddress, port_.number)); }
  rendezvous::Store store() const { return {{kMeetingAddress, port_.number}, 30}; }
  static std::string hint_key() { return launch::invitation_key({.key_prefix = "/paceline-race///"}); }
  int hinted_port() const { return std::stoi(store().get(hint_key())); }
  /// A listener that rank 1 will take for rank 0's.
  Descriptor plant_hint() const {
    Descriptor listener = rendezvous::listen_on(kMeetingAddress, 0);
    store().set(hint_key(), std::to_string(rendezvous::own_end(listener.get()).port) + " " + kMeetingAddress);
    return listener;
  }

  TempDir dir_;
  agent::ReservedPort port_ = agent::reserve_port();
  std::optional<rendezvous::StoreServer> launchers_store_;
  std::map<int, pid_t> ranks_;
};

TEST_F(OuterLaunch, ListensOnTheMeetingAddressAloneAndPublishesNoSecret) {
  start(0);
  const int port = hinted_port();
  EXPECT_EQ(store().get(hint_key()), std::to_string(port) + " " + kMeetingAddress);
  for (const int each : {port, port_.number}) {
    EXPECT_TRUE(call(each).is_open());
    EXPECT_FALSE(call(each, "127.0.0.1").is_open());
  }
  start(1);
  expect_both_to_pass();
  EXPECT_EQ(fs::status(dir_ / "config/paceline/launch-key").permissions(), static_cast<fs::perms>(0600));
}

TEST_F(OuterLaunch, StrangersGetNoJobAndDelayNobody) {
  start(0);
  const int port = hinted_port();
  std::vector<Descriptor> silent(200);
  for (Descriptor& socket : silent) socket = call(port);

  const Descriptor stranger = call(port);
  Seal seal(Seal::End::kCaller);
  const std::string hello = receive(stranger, launch::kMeetingHello.size() + Seal::kPublicKeyBytes);
  ASSERT_TRUE(seal.agree(hello.substr(launch::kMeetingHello.size()), kOtherKey, ""));
  rendezvous::send_all(stranger.get(), seal.public_key() + seal.wrap("       1"));
  EXPECT_EQ(receive(stranger, kMebibyte),
            std::string(Seal::kFirstOverhead + launch::kMeetingHello.size(), '\0'));

  store().set(hint_key(), "nonsense");
  start(1);
  EXPECT_TRUE(eventually([&] { return fs::exists(dir_ / "env.1"); }, 9)) << "a silent caller has 10 s";
  expect_both_to_pass();
}

TEST_F(OuterLaunch, ARankRunsNothingForAFalseRankZeroAndThenJoinsTheTrueOne) {
  serve_store();
  Descriptor listener = plant_hint();
  start(1);
  const Descriptor rank = next_caller(listener);
  listener.close();
  Seal seal(Seal::End::kListener);
  rendezvous::send_all(rank.get(), std::string(launch::kMeetingHello) + seal.public_key());
  ASSERT_TRUE(seal.agree(receive(rank, Seal::kPublicKeyBytes), kOtherKey, ""));
  const Job job{.id = "x", .main = {.name = kMainStep, .command = {"touch", (dir_ / "intruded").string()}}};
  const std::string welcome = seal.wrap(launch::kMeetingHello);
  rendezvous::send_all(rank.get(), welcome + seal.wrap(to_json(to_value(agent::Assignment{job})) + "\n"));
  EXPECT_EQ(receive(rank, kMebibyte).size(), Seal::kFirstOverhead + 8)
      << "it hangs up after its introduction";
  start(0);
  expect_both_to_pass();
  EXPECT_FALSE(fs::exists(dir_ / "intruded"));
}

TEST_F(OuterLaunch, ARankThatIsPassedOnFromAnotherPortIsRefused) {
  serve_store();
  start(0);
  const int port = hinted_port();
  // Rank 0 would put its own hint back.
  kill(ranks_[0], SIGSTOP);
  usleep(50'000);
  Descriptor listener = plant_hint();
  start(1);
  const Descriptor rank = next_caller(listener);
  listener.close();
  kill(ranks_[0], SIGCONT);
  const Descriptor leader = call(port);
  rendezvous::send_all(rank.get(), receive(leader, launch::kMeetingHello.size() + Seal::kPublicKeyBytes));
  rendezvous::send_all(leader.get(), receive(rank, Seal::kPublicKeyBytes + Seal::kFirstOverhead + 8));
  const std::size_t size = Seal::kFirstOverhead + launch::kMeetingHello.size();
  ASSERT_EQ(receive(leader, size), std::string(size, '\0'));
  shutdown(rank.get(), SHUT_RDWR);
  expect_both_to_pass();
}

TEST_F(OuterLaunch, HostsWithoutASharedHomeAreToldOfTheVariable) {
  start(0);
  start(1, {{"XDG_CONFIG_HOME", dir_ / "another"}});
  EXPECT_EQ(finish(1), 3);
  for (const int rank : {0, 1})
    EXPECT_THAT(said(rank), HasSubstr("give every rank the same PACELINE_LAUNCH_KEY"));
  EXPECT_FALSE(fs::exists(dir_ / "env.1"));
}

TEST_F(OuterLaunch, TheVariableReachesNoJobAndNoFile) {
  start(0, {{"PACELINE_LAUNCH_KEY", kKey}});
  start(1, {{"PACELINE_LAUNCH_KEY", kKey}, {"XDG_CONFIG_HOME", dir_ / "another"}});
  expect_both_to_pass();
  EXPECT_EQ(run({"grep", "-rl", kKey, dir_.path()}).out, "");
  EXPECT_FALSE(fs::exists(dir_ / "config"));
}

TEST_F(OuterLaunch, OneHostNeedsNoWritableHome) {
  const Environment homeless = {{"XDG_CONFIG_HOME", ""}, {"HOME", "/dev/null"}};
  start(0, homeless);
  start(1, homeless);
  expect_both_to_pass();
}

TEST_F(OuterLaunch, AKeyThatOthersCouldKnowIsRefused) {
  start(1, {{"PACELINE_LAUNCH_KEY", "guessable"}});
  EXPECT_EQ(finish(1), 2);
  EXPECT_THAT(said(1), HasSubstr("PACELINE_LAUNCH_KEY needs at least 32 characters"));
  EXPECT_THAT(said(1), Not(HasSubstr("guessable")));
  fs::permissions(dir_.write("config/paceline/launch-key", kKey), static_cast<fs::perms>(0644));
  start(0);
  EXPECT_EQ(finish(0), 2);
  EXPECT_THAT(said(0), HasSubstr("other users may know the ranks' key"));
}

TEST_F(OuterLaunch, ANameThatLeadsToLoopbackIsExplainedWhenRanksOfOtherHostsStayAway) {
  start(0, {{"LOCAL_WORLD_SIZE", "1"}});
  EXPECT_TRUE(eventually([&] { return said(0).find("is a loopback address") != std::string::npos; }))
      << said(0);
}

}  // namespace
}  // namespace paceline::testing
