#include "job/secrets.h"

#include <set>

#include "base/lists.h"

namespace paceline {
namespace {

std::string opening() { return "${" + std::string(kSecretPrefix); }

/// The text with the secret filled in, if that gives a URL in it a password.
std::optional<std::string> url_made_with(const Text& text, const std::string& name,
                                         const std::string& value) {
  if (text.kind == Text::Kind::kSecret) return std::nullopt;
  const std::string reference = secret_reference(name);
  const std::size_t at = text.text.find(reference);
  if (at == std::string::npos) return std::nullopt;
  std::string filled = text.text;
  filled.replace(at, reference.size(), value);
  if (url_passwords(filled).size() <= url_passwords(text.text).size()) return std::nullopt;
  return filled;
}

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

Variables all_variables(const Job& job) {
  Variables all = job.env;
  extend(all, job.main.env);
  for (const Step& step : job.before) extend(all, step.env);
  for (const Step& step : job.after) extend(all, step.env);
  for (const Tool& tool : job.tools) extend(all, tool.env);
  if (!job.batch_script.empty()) all.push_back({"batch_script", {Text::Kind::kExpand, job.batch_script}});
  return all;
}

Masks masks_for(const Job& job, const Environment& inherited) {
  Masks masks;
  std::set<std::string> only_in_urls;
  std::set<std::string> elsewhere;
  for (const Variable& variable : all_variables(job)) {
    for (const std::string& name : secrets_named_in(variable.value)) {
      const auto secret = job.secrets.find(name);
      if (secret == job.secrets.end()) continue;
      const auto url = url_made_with(variable.value, name, secret->second);
      if (url) add_url_masks(*url, masks);
      (url ? only_in_urls : elsewhere).insert(name);
    }
  }
  for (const std::string& name : elsewhere) only_in_urls.erase(name);
  for (const auto& [name, value] : job.secrets) {
    if (!only_in_urls.contains(name)) masks.push_back({value});
    add_url_masks(value, masks);
  }
  for (const auto& [name, value] : inherited) {
    // A resumed run inherits the URL's password under that secret's name.
    if (is_secret_name(name) && !only_in_urls.contains(name)) masks.push_back({value});
    add_url_masks(value, masks);
  }
  return masks;
}

}  // namespace paceline
