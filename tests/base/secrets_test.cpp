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
           {"https://ghp_AbcdefghijKlmnopqrst@git", "https://***@git"},
           {"https://x7kq2mzp4rwv6tnb3yhs5@git", "https://***@git"},
           {"https://h/c?sv=1&sig=AbCdEf%3D", "https://h/c?sv=1&sig=***"},
           {"https://h/k?X-Amz-Signature=abcdef12&a=1", "https://h/k?X-Amz-Signature=***&a=1"},
           {"https://h/k?X-Goog-Signature=abcdef12", "https://h/k?X-Goog-Signature=***"},
           {"https://h/k?Expires=1&Signature=abcdef12", "https://h/k?Expires=1&Signature=***"},
           {"jdbc:mysql://db/x?user=a&password=pw&ssl=1", "jdbc:mysql://db/x?user=a&password=***&ssl=1"}}) {
    EXPECT_EQ(without_url_passwords(text), hidden);
  }
}

TEST(UrlPasswords, AreNotSeenInOrdinaryAddresses) {
  for (const char* text : {"http://host:8080/a@b",
                           "tcp://[::1]:29500/a@b",
                           "ssh://git@host:org/repo@v1",
                           "https://ada@host/x",
                           "docker://ubuntu:jammy@sha256:ab",
                           "http://u:${PW}@h",
                           "http://u:$PW@h",
                           "http://u:{pw}@h",
                           "http://u:***@h",
                           "http://h:{port}/@x",
                           "http://h:80?to=a@b",
                           "http://h/?max_tokens=5",
                           "ada:pw@host",
                           "://",
                           "a://:@",
                           "https://my-company-organisation@dev.azure.com/p",
                           "https://ContosoEngineering2024@dev.azure.com",
                           "https://h/?page_token=abcdefgh",
                           "https://h/?nextPageToken=abcdefgh",
                           "wandb://entity:proj/model@v1",
                           "wandb://entity:proj/model@prod",
                           "http://h/?sig=9",
                           "http://h/?SignatureVersion=version4"}) {
    EXPECT_FALSE(has_url_password(text)) << text;
  }
}

/// Puts `in_context` for each "%", and `alone` for each "#".
std::string filled(std::string_view form, const std::string& in_context, const std::string& alone) {
  std::string text;
  for (const char c : form) text += c == '%' ? in_context : c == '#' ? alone : std::string(1, c);
  return text;
}

std::string masked_for(const std::string& url, const std::string& text) {
  Masks masks;
  add_url_masks(url, masks);
  return masked(text, masks);
}

TEST(UrlPasswords, ThatCouldBeAWordOrANumberAreMaskedOnlyInTheirContext) {
  for (const std::string password :
       {"postgres", "123456", "123456789012", "1.25e-100", "resnet50", "my_database", "1"}) {
    const std::string stars(password.size(), '*');
    for (const auto& [url, output] : std::vector<std::pair<const char*, const char*>>{
             {"pg://ada:%@h", "at # loss:# pg://ada:%@h password=%"},
             {"http://h/?a=1&token=%", "http://h/?a=1&token=% #"}}) {
      EXPECT_EQ(masked_for(filled(url, password, ""), filled(output, password, password)),
                filled(output, stars, password));
    }
  }
  for (const std::string password : {"s3cr3tPW", "hunter2222", "KqzmWpxvTnbRhsJd"})
    EXPECT_EQ(masked_for("pg://ada:" + password + "@h", password), std::string(password.size(), '*'));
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
    const Masks secrets = {{text.substr(first, 6 + random() % 9), random() % 3, random() % 2},
                           {text.substr(first + random() % 8, 6)},
                           {text.substr(190), random() % 3}};
    std::string wanted = text;
    for (const Mask& mask : secrets) {
      for (std::size_t at = 0; at < text.size(); ++at) {
        if (text.compare(at, mask.text.size(), mask.text) == 0)
          wanted.replace(at + mask.lead, mask.secret_size(), mask.secret_size(), '*');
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
  SecretFilter filter(Masks{{"hunter22"}});
  EXPECT_EQ(filter.pass("step 1 "), "step 1 ");
  EXPECT_EQ(filter.pass("a hunt"), "a ");
  EXPECT_EQ(filter.finish(), "hunt");
}

}  // namespace
}  // namespace paceline
