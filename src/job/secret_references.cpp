#include "job/secret_references.h"

#include "job/job.h"

namespace paceline {
namespace {

std::string opening() { return "${" + std::string(kSecretPrefix); }

}  // namespace

std::string secret_reference(const std::string& name) { return opening() + name + "}"; }

std::vector<std::string> secrets_named_in(const Text& text) {
  if (text.kind == Text::Kind::kSecret) return {text.text};
  std::vector<std::string> names;
  if (text.kind == Text::Kind::kLiteral) return names;
  const std::string start = opening();
  for (auto at = text.text.find(start); at != std::string::npos; at = text.text.find(start, at)) {
    at += start.size();
    std::string name = text.text.substr(at, text.text.find('}', at) - at);
    if (is_variable_name(name)) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace paceline
