#include "doors/madengine/repository/manifest.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/secrets.h"
#include "job/container.h"

namespace paceline::madengine {
namespace {

constexpr const char* kSecretsKey = "secrets_required";
constexpr std::string_view kDeploymentKeys = "slurm k8s distributed launcher vllm env_vars debug";

/// A card or a context without the values of its secrets. `needed` gets the names of those that a run will
/// miss.
Value without_secrets(Value settings, std::set<std::string>& needed) {
  return settings.walk([&](const std::string& key, Value& value) {
    if (key == "additional_docker_run_options" && value.is_string())
      value = without_secret_options(value.text(), needed);
    if (!is_among(key, "docker_env_vars env_vars docker_build_arg") || !value.is_map())
      return key.empty() || key == "tools" ? Walk::kInto : Walk::kPast;
    value.walk([&](const std::string& name, Value& each) {
      if (!must_not_be_stored(name, each.text()) || only_names_a_secret(name, each.text()))
        return Walk::kPast;
      if (key != "docker_build_arg") needed.insert(name);
      return Walk::kDrop;
    });
    return Walk::kPast;
  });
}

void take_secrets_from_here(const Field& names, const Value& given, Value& context, const Warn& warn) {
  Value variables = context["docker_env_vars"];
  for (const std::string& name : names.texts()) {
    if (given["docker_env_vars"].find(name) != nullptr || given["env_vars"].find(name) != nullptr) continue;
    if (const auto value = environment_variable(name.c_str())) {
      context.set("docker_env_vars", variables.set(name, *value));
    } else {
      warn("the build was given the secret " + name +
           ", which no manifest holds; export it if the model needs it");
    }
  }
}

void name_unknown_keys(const Field& map, const char* kind, const Warn& warn) {
  const std::vector<std::string> keys = listed(built_in("keys.yaml")[kind]);
  for (const Field& entry : map.entries()) {
    const std::string& key = entry.key();
    if (std::ranges::count(keys, key) > 0 || key.starts_with('_')) continue;
    const std::string advice = is_among(key, kDeploymentKeys) ? "; it belongs under deployment_config"
                               : is_context_key(key)          ? "; it belongs under context"
                                                              : did_you_mean(key, keys);
    warn(entry.place() + ": this key is unknown here, so it has no effect" + advice);
  }
}

Value context_for_run(const Manifest& manifest, const Value& given, const Warn& warn) {
  Value context = manifest.context;
  if (const std::string target = target_of(given); !target.empty()) {
    for (const char* key : {"slurm", "k8s", "deploy"}) {
      if (key != target) context.erase(key);
    }
  }
  for (const auto& [key, value] : given.entries()) context.set(key, value);
  context.set("docker_mounts", merged(manifest.context["docker_mounts"], given["docker_mounts"]));
  Value variables = given["docker_env_vars"];
  for (const auto& [name, value] : manifest.context["docker_env_vars"].entries()) {
    const Value* own = variables.find(name);
    if (own != nullptr && is_secret(name)) continue;
    if (own != nullptr && python_text(*own) != python_text(value))
      warn("docker_env_vars." + name + ": the manifest's value is used, not the one given now");
    variables.set(name, value);
  }
  return context.set("docker_env_vars", variables);
}

}  // namespace

Value to_document(const Manifest& manifest, const Warn& warn) {
  std::set<std::string> secrets;
  Value settings = without_secrets(manifest.context, secrets);
  Value context = Value::map({{"docker_env_vars", Value::map()},
                              {"docker_mounts", Value::map()},
                              {"docker_build_arg", Value::map()},
                              {"gpu_vendor", "AMD"},
                              {"guest_os", "UBUNTU"},
                              {"docker_gpus", ""}});
  const Value target = first_of({target_of(settings), "local"});
  settings.erase("deploy");
  Value deployment = Value::map({{"target", target}, {"env_vars", Value::map()}, {"debug", false}});
  for (const auto& [key, value] : settings.entries())
    (is_among(key, kDeploymentKeys) ? deployment : context).set(key, value);

  Value::Map images;
  Value::Map cards;
  std::set<std::string> credentials;
  for (const Build& build : manifest.builds) {
    images.push_back({build.key, build.image});
    cards.push_back({build.key, without_secrets(build.card, secrets)});
    if (!build.card["cred"].text().empty()) credentials.insert(build.card["cred"].text());
  }
  for (const std::string& name : secrets)
    warn(name + " is a secret, so the manifest leaves its value out; export it where the manifest is run");
  for (const auto& secret : host_secrets()) secrets.insert(secret.first);
  Value document = Value::map({{"built_images", Value::map(std::move(images))},
                               {"built_models", Value::map(std::move(cards))},
                               {"context", context},
                               {"credentials_required", Value::List(credentials.begin(), credentials.end())},
                               {"summary", manifest.summary},
                               {"deployment_config", deployment}});
  if (!secrets.empty()) document.set(kSecretsKey, Value::List(secrets.begin(), secrets.end()));
  return document;
}

Manifest read_manifest(const fs::path& path, const Value& given, const Warn& warn) {
  const Value document = read_json_file(path);
  const Field root(document, path);
  Manifest manifest;
  name_unknown_keys(root, "manifest", warn);
  const Field cards = root.at("built_models");
  for (const Field& card : cards.entries()) {
    if (document["built_images"].find(card.key()) == nullptr && !card.key().starts_with('_'))
      warn(card.place() + ": built_images has no such key, so this model is not run");
  }
  for (const Field& image : root.at("built_images").entries()) {
    if (image.key().starts_with('_') && !image.value().is_map()) continue;
    name_unknown_keys(image, "built_image", warn);
    for (const char* key : {"docker_image", "registry_image"}) {
      if (!image.value()[key].text().empty()) read_image_name(image.at(key));
    }
    const Field card = cards.at(image.key());
    check_card(card);
    manifest.builds.push_back({image.key(), image.value(), with_secrets_named(card.value())});
  }
  if (manifest.builds.empty()) root.at("built_images").fail("there is no image, so nothing can run");
  for (const char* part : {"context", "deployment_config"}) {
    if (const auto field = root.find(part))
      manifest.context = merged(manifest.context, checked_context(*field, warn));
  }
  check_one_target(manifest.context, path);
  if (const auto names = root.find(kSecretsKey))
    take_secrets_from_here(*names, given, manifest.context, warn);
  manifest.context = context_for_run(manifest, given, warn);
  return manifest;
}

std::string image_of(const Build& build) {
  const Value& image = build.image;
  const bool is_local = is_on(image["local_image"], false);
  return first_of({is_local ? Value() : image["registry_image"], image["docker_image"], build.key}).text();
}

std::string log_stem(const Build& build) {
  constexpr std::string_view kEnding = ".build.live.log";
  const std::string log = fs::path(build.image["log_file"].text()).filename();
  if (log.ends_with(kEnding)) return log.substr(0, log.size() - kEnding.size());
  const std::string stem = dockerfile_stem(build.image["dockerfile"].text());
  return file_label(build.card) + "_" + (stem.empty() ? as_image_name(image_of(build)) : stem);
}

Value::List read_batch_manifest(const fs::path& path, const Warn& warn) {
  const Value document = read_json_file(path);
  for (const Field& item : Field(document, path).items()) {
    name_unknown_keys(item, "batch_entry", warn);
    item.at("model_name").text();
    if (const auto build_new = item.find("build_new")) build_new->boolean();
  }
  if (document.items().empty()) throw InputError(path.string() + " lists no model");
  return document.items();
}

}  // namespace paceline::madengine
