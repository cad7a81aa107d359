#include "compat/madengine/repository/manifest.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "compat/madengine/repository/cards.h"
#include "compat/madengine/repository/context.h"
#include "compat/madengine/repository/credentials.h"
#include "experiment/job/container.h"

namespace paceline::madengine {
namespace {

constexpr const char* kSecretsKey = "secrets_required";

bool must_be_left_out(const std::string& name, const std::string& text) {
  const bool only_names_it = text == "${" + name + "}" || text == "$" + name;
  const bool is_a_switch = text.size() < kShortestSecret && name.find("MAD_SECRETS") == std::string::npos;
  return is_secret(name) && !only_names_it && !is_a_switch;
}

/// `needed` gets the names of those that a run will miss.
Value without_secrets(Value settings, std::set<std::string>& needed) {
  for (const char* key : {"docker_env_vars", "env_vars", "docker_build_arg"}) {
    if (!settings[key].is_map()) continue;
    Value::Map kept;
    for (const Value::Entry& variable : settings[key].entries()) {
      if (!must_be_left_out(variable.key, variable.value.text())) {
        kept.push_back(variable);
      } else if (std::string_view(key) != "docker_build_arg") {
        needed.insert(variable.key);
      }
    }
    settings.set(key, Value::map(std::move(kept)));
  }
  if (!settings["tools"].is_list()) return settings;
  Value tools = Value::list();
  for (const Value& tool : settings["tools"].items()) tools.push(without_secrets(tool, needed));
  return settings.set("tools", std::move(tools));
}

void take_secrets_from_here(const Field& names, Value& context, Warnings& warnings) {
  Value variables = context["docker_env_vars"];
  for (const std::string& name : names.texts()) {
    if (const auto value = environment_variable(name.c_str())) {
      context.set("docker_env_vars", variables.set(name, *value));
    } else {
      warnings.push_back("the build was given the secret " + name +
                         ", which no manifest holds; export it if the model needs it");
    }
  }
}

}  // namespace

Value to_document(const Manifest& manifest, Warnings& warnings) {
  std::set<std::string> secrets;
  const Value settings = without_secrets(manifest.context, secrets);
  Value context = Value::map({{"docker_env_vars", Value::map()},
                              {"docker_mounts", Value::map()},
                              {"docker_build_arg", Value::map()},
                              {"gpu_vendor", "AMD"},
                              {"guest_os", "UBUNTU"},
                              {"docker_gpus", ""}});
  const char* target = settings.find("slurm") != nullptr ? "slurm"
                       : settings.find("k8s") != nullptr ? "k8s"
                                                         : "local";
  Value deployment = Value::map({{"target", target}, {"env_vars", Value::map()}, {"debug", false}});
  for (const auto& [key, value] : settings.entries())
    (is_among(key, "slurm k8s distributed launcher vllm env_vars debug") ? deployment : context)
        .set(key, value);

  Value::Map images;
  Value::Map cards;
  std::set<std::string> credentials;
  for (const Build& build : manifest.builds) {
    images.push_back({build.key, build.image});
    cards.push_back({build.key, without_secrets(build.card, secrets)});
    if (!build.card["cred"].text().empty()) credentials.insert(build.card["cred"].text());
  }
  for (const std::string& name : secrets)
    warnings.push_back(
        name + " is a secret, so the manifest leaves its value out; export it where the manifest is run");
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

Manifest read_manifest(const fs::path& path, Warnings& warnings) {
  const Value document = read_json_file(path);
  const Field root(document, path);
  Manifest manifest;
  const Field cards = root.at("built_models");
  for (const Field& image : root.at("built_images").entries()) {
    image.entries();
    for (const char* key : {"docker_image", "registry_image"}) {
      if (!image.value()[key].text().empty()) read_image_name(image.at(key));
    }
    const Field card = cards.at(image.key());
    check_card(card);
    manifest.builds.push_back({image.key(), image.value(), card.value()});
  }
  if (manifest.builds.empty()) root.at("built_images").fail("there is no image, so nothing can run");
  for (const char* part : {"context", "deployment_config"}) {
    if (const auto field = root.find(part))
      manifest.context = merged(manifest.context, checked_context(*field, warnings));
  }
  if (const auto names = root.find(kSecretsKey)) take_secrets_from_here(*names, manifest.context, warnings);
  return manifest;
}

Value context_for_run(const Manifest& manifest, const Value& given, Warnings& warnings) {
  Value context = manifest.context;
  if (given.find("slurm") != nullptr) context.erase("k8s");
  if (given.find("k8s") != nullptr) context.erase("slurm");
  for (const auto& [key, value] : given.entries()) context.set(key, value);
  context.set("docker_mounts", merged(manifest.context["docker_mounts"], given["docker_mounts"]));
  Value variables = given["docker_env_vars"];
  for (const auto& [name, value] : manifest.context["docker_env_vars"].entries()) {
    const Value* own = variables.find(name);
    if (own != nullptr && is_secret(name)) continue;
    if (own != nullptr && python_text(*own) != python_text(value))
      warnings.push_back("docker_env_vars." + name + ": the manifest's value is used, not the one given now");
    variables.set(name, value);
  }
  return context.set("docker_env_vars", variables);
}

std::vector<BatchEntry> read_batch_manifest(const fs::path& path, Warnings& warnings) {
  const std::vector<std::string> keys = {"model_name", "build_new", "registry", "registry_image"};
  const Value document = read_json_file(path);
  std::vector<BatchEntry> entries;
  for (const Field& item : Field(document, path).items()) {
    for (const Field& entry : item.entries()) {
      if (std::ranges::count(keys, entry.key()) == 0 && !entry.key().starts_with('_'))
        warnings.push_back(entry.place() + ": this key has no effect" + did_you_mean(entry.key(), keys));
    }
    const auto build_new = item.find("build_new");
    entries.push_back({item.at("model_name").text(), build_new && build_new->boolean(),
                       item.value()["registry"].text(), item.value()["registry_image"].text()});
  }
  if (entries.empty()) throw InputError(path.string() + " lists no model");
  return entries;
}

}  // namespace paceline::madengine
