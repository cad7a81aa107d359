#include "base/secrets.h"

#include <gtest/gtest.h>

#include <random>

namespace paceline {
namespace {

TEST(UrlPasswords, AreFoundInEachPlaceThatHoldsOne) {
  for (const auto& [text, hidden] : std::vector<std::pair<std::string, std::string>>{
           {"postgres://ada:pw@db:5432/x", "postgres://ada:***@db:5432/x"},
           {"redis://:12345@db", "redis://:***@db"},
           {"https://ada@corp.example:p@s:s@proxy/a@b", "https://ada@corp.example:***@proxy/a@b"},
           {"s3://key:ab/cd+e@bucket", "s3://key:***@bucket"},
           {"http://a:80,http://u:pw@b https://v:pw2@[::1]",
            "http://a:80,http://u:***@b https://v:***@[::1]"},
           {"https://0123456789abcdef0123@git:443/r", "https://***@git:443/r"},
           {"jdbc:mysql://db/x?user=a&password=pw&ssl=1", "jdbc:mysql://db/x?user=a&password=***&ssl=1"}}) {
    EXPECT_EQ(without_url_passwords(text), hidden);
  }
}

TEST(UrlPasswords, AreNotSeenInOrdinaryAddresses) {
  for (const char* text : {"http://host:8080/a@b", "tcp://[::1]:29500/a@b", "ssh://git@host:org/repo@v1",
                           "https://ada@host/x", "docker://ubuntu:jammy@sha256:ab", "http://u:${PW}@h",
                           "http://u:$PW@h", "http://u:{pw}@h", "http://u:***@h", "http://h:{port}/@x",
                           "http://h:80?to=a@b", "http://h/?max_tokens=5", "ada:pw@host", "://", "a://:@"}) {
    EXPECT_FALSE(has_url_password(text)) << text;
  }
}

TEST(SecretFilter, MasksTheSameHoweverTheStreamIsCut) {
  std::mt19937 random(7);
  const auto letters = [&](std::size_t size) {
    std::string text(size, 'a');
    for (char& c : text) c = "aab\n"[random() % 4];
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    const std::string text = letters(200);
    // They are taken from the text, so that they occur and often overlap.
    const std::size_t first = random() % 180;
    const std::vector<std::string> secrets = {text.substr(first, 6 + random() % 9),
                                              text.substr(first + random() % 8, 6), text.substr(190)};
    std::string wanted = text;
    for (const std::string& secret : secrets) {
      for (std::size_t at = 0; at < text.size(); ++at) {
        if (text.compare(at, secret.size(), secret) == 0)
          wanted.replace(at, secret.size(), secret.size(), '*');
      }
    }
    SecretFilter filter(secrets);
    std::string passed;
    for (std::size_t at = 0, size = 0; at < text.size(); at += size)
      passed += filter.pass(text.substr(at, size = random() % 12));
    ASSERT_EQ(passed + filter.finish(), wanted);
  }
}

TEST(SecretFilter, HoldsBackOnlyWhatMayStartASecret) {
  SecretFilter filter({"hunter22"});
  EXPECT_EQ(filter.pass("step 1 "), "step 1 ");
  EXPECT_EQ(filter.pass("a hunt"), "a ");
  EXPECT_EQ(filter.finish(), "hunt");
}

}  // namespace
}  // namespace paceline
