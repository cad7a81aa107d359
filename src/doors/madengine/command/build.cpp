#include "doors/madengine/command/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/errors.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "doors/madengine/command/image_build.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/job/deployment.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/secrets.h"

namespace paceline::madengine {
namespace {

constexpr const char* kArchitecture = "MAD_SYSTEM_GPU_ARCHITECTURE";

std::string cards_own_image(const Value& card) {
  std::string image = card["env_vars"]["DOCKER_IMAGE_NAME"].text();
  if (!image.empty() && !image.starts_with('<')) return image;
  throw InputError("the model " + printable(card["name"].text()) +
                   " names no image in env_vars.DOCKER_IMAGE_NAME; give --registry, or --use-image IMAGE");
}

std::string name_on_compute(const Value& card, const std::string& registry) {
  const bool has_host = !account_for(registry, {}).host.empty() || registry.starts_with("docker.io");
  const bool has_repository = std::ranges::count(registry, '/') >= (has_host ? 2 : 1);
  const std::string model = as_image_name(card["name"].text());
  return has_repository ? registry + ":" + model : registry + "/" + model + ":latest";
}

/// The start of the manifest's record of an image that is not built now.
Value unbuilt_image(const Value& card, const std::string& image, const std::string& dockerfile) {
  return Value::map({{"model", card["name"]},
                     {"docker_image", image},
                     {"dockerfile", dockerfile},
                     {"base_docker", ""},
                     {"docker_sha", ""},
                     {"build_duration", 0}});
}

/// madengine indents by four. A JSON text holds no line end but those of its layout.
std::string indented_twice(const std::string& json) {
  std::string text;
  for (const std::string_view line : split(trim(json), '\n'))
    text.append(line.find_first_not_of(' '), ' ').append(line) += '\n';
  return text;
}

int discover(const Arguments& arguments) {
  copy_model_dir();
  const CardIndex cards_here(warn_once);
  const std::vector<std::string> tags = comma_items(arguments.values("--tags"));
  if (!tags.empty()) {
    fmt::print("{}", indented_twice(to_pretty_json(cards_here.select(tags))));
    return kExitGood;
  }
  for (const std::string& name : cards_here.names()) fmt::print("  {}\n", printable(name));
  return kExitGood;
}

void refuse_combinations(const Arguments& arguments) {
  for (const auto& [one, other] : {std::pair{"--batch-manifest", "--tags"},
                                   {"--additional-context", "--additional-context-file"},
                                   {"--use-image", "--registry"},
                                   {"--use-image", "--build-on-compute"},
                                   {"--use-image", "--batch-manifest"}}) {
    if (arguments.has(one) && arguments.has(other) && arguments.value(one) != "{}")
      throw InputError(fmt::format("give {} or {}, not both", one, other));
  }
  if (arguments.has("--build-on-compute") && !arguments.has("--registry"))
    throw InputError("--build-on-compute needs --registry, through which the image reaches other nodes");
}

void add_batch(const fs::path& file, MadBuilder& builder) {
  const Value::List entries = read_batch_manifest(file, warn_once);
  const CardIndex cards_here(warn_once);
  const auto cards =
      mapped(entries, [&](const Value& entry) { return cards_here.select({entry["model_name"].text()}); });
  for (std::size_t index = 0; index < entries.size(); ++index) {
    for (const Value& card : cards[index]) builder.add(card, entries[index]);
  }
}

int build(const Arguments& arguments) {
  refuse_combinations(arguments);
  const std::vector<std::string> tags = comma_items(arguments.values("--tags"));
  const Value context = mad_context(arguments);
  const auto batch = arguments.value("--batch-manifest");
  if (tags.empty() && !batch) throw RunError("nothing to build: give --tags or --batch-manifest");
  copy_model_dir();
  MadBuilder builder(context, {.registry = arguments.value("--registry").value_or(""),
                               .architectures = comma_items(arguments.values("--target-archs")),
                               .image = arguments.value("--use-image").value_or(""),
                               .on_compute = arguments.has("--build-on-compute"),
                               .use_cache = !arguments.has("--clean-docker-cache"),
                               .is_live = arguments.has("--live-output")});
  if (batch) {
    add_batch(*batch, builder);
  } else {
    builder.add(CardIndex(warn_once).select(tags));
  }
  const Manifest manifest = builder.manifest();
  const std::string file = arguments.value("--manifest-output").value_or("build_manifest.json");
  write_json(file, to_document(manifest, warn_once));
  if (const auto summary = arguments.value("--summary-output")) write_json(*summary, manifest.summary);
  for (const Build& each : manifest.builds)
    fmt::print("{}\n", first_of({each.image["registry_image"], each.image["docker_image"]}).text());
  fmt::print("{} in {}; {} and {} failed.\n", count_of(std::ssize(manifest.builds), "image"), file,
             count_of(std::ssize(manifest.summary["failed_builds"].items()), "build"),
             count_of(std::ssize(manifest.summary["failed_pushes"].items()), "upload"));
  return builder.has_failures() ? kMadBuildFailed : kExitGood;
}

}  // namespace

MadBuilder::MadBuilder(Value context, MadBuildFlags flags)
    : context_(std::move(context)),
      named_image_(context_["MAD_CONTAINER_IMAGE"].text()),
      flags_(std::move(flags)),
      credentials_(read_credentials()),
      started_(monotonic_seconds()) {
  context_.erase("MAD_CONTAINER_IMAGE");
  if (flags_.on_compute && context_["slurm"]["partition"].text().empty())
    throw InputError("--build-on-compute needs slurm.partition in the context");
  if (!flags_.architectures.empty() && context_["docker_build_arg"].find(kArchitecture) != nullptr) {
    warn_once("--target-archs has no effect, since the context sets MAD_SYSTEM_GPU_ARCHITECTURE");
    flags_.architectures.clear();
  }
  if (flags_.architectures.empty()) flags_.architectures.emplace_back();
}

void MadBuilder::add(const std::vector<Value>& cards) {
  const std::string for_all =
      flags_.image == "auto" ? cards_own_image(cards.front()) : first_of({flags_.image, named_image_}).text();
  std::vector<std::string> images;
  for (const Value& card : cards) {
    check_card_settings(card, warn_once);
    if (is_on(card["deprecated"], false)) warn_once("the model " + card["name"].text() + " is deprecated");
    const bool needs_own =
        launcher_of(card, context_) == "slurm_multi" && flags_.registry.empty() && !flags_.is_dry;
    images.push_back(for_all.empty() && needs_own ? cards_own_image(card) : for_all);
  }
  for (std::size_t index = 0; index < cards.size(); ++index) {
    if (std::ranges::count(std::span(cards).first(index), cards[index]) > 0) continue;
    if (images[index].empty()) {
      add_built(cards[index], flags_.registry, "");
    } else {
      add_prebuilt(cards[index], images[index]);
    }
  }
}

void MadBuilder::add(const Value& card, const Value& batch_entry) {
  check_card_settings(card, warn_once);
  const std::string registry = first_of({batch_entry["registry"].text(), flags_.registry}).text();
  const std::string pushed_as = batch_entry["registry_image"].text();
  if (batch_entry["build_new"].boolean()) return add_built(card, registry, pushed_as);
  std::string dockerfile;
  try {
    dockerfile = matching_dockerfiles(card, context_, ignore_warning).front();
  } catch (const InputError&) {
    // The image exists already, so the Dockerfile only lends it a name.
    dockerfile = card["dockerfile"].text();
  }
  const std::string name = as_image_name("ci-" + card["name"].text() + "_" + dockerfile_stem(dockerfile));
  const std::string where = registry.empty() ? "dockerhub" : registry;
  Value image = unbuilt_image(card, name, dockerfile).set("build_command", "").set("log_file", "");
  image.set("registry", where)
      .set("registry_image", first_of({pushed_as, pushed_name(name, where, credentials_)}));
  builds_.push_back({unused_key(name), image, card});
}

void MadBuilder::add_built(const Value& card, const std::string& registry, const std::string& pushed_as) {
  std::vector<std::string> dockerfiles;
  try {
    dockerfiles = matching_dockerfiles(card, context_, warn_once);
  } catch (const InputError& error) {
    note_failure(card, "", error.what());
  }
  for (const std::string& dockerfile : dockerfiles) {
    for (const std::string& architecture : flags_.architectures) {
      try {
        build(card, dockerfile, architecture, registry, pushed_as);
      } catch (const RunError& error) {
        note_failure(card, architecture, error.what());
      } catch (const InputError& error) {
        note_failure(card, architecture, error.what());
      }
    }
  }
}

void MadBuilder::add_prebuilt(const Value& card, const std::string& image) {
  const Value named = image;
  read_image_name(Field(named, "the image to use"));
  const Value record = unbuilt_image(card, image, "").set("local_image", true).set("prebuilt", true);
  builds_.push_back({unused_key(card["name"].text()), record, card});
  successful_builds_.push(card["name"]);
  // As in madengine, the first card fills in what the context leaves open.
  if (builds_.size() == 1 && !flags_.image.empty() && card["slurm"].is_map() &&
      !is_among(target_of(context_), "k8s local")) {
    for (const char* key : {"slurm", "distributed"}) {
      if (card[key].is_map()) context_.set(key, merged(card[key], context_[key]));
    }
  }
}

void MadBuilder::build(const Value& card, const std::string& dockerfile, const std::string& architecture,
                       const std::string& registry, std::string pushed_as) {
  const std::string stem =
      file_label(card) + "_" + dockerfile_stem(dockerfile) + (architecture.empty() ? "" : "_" + architecture);
  const std::string usual_name = as_image_name("ci-" + stem);
  const std::string name = unused_key(usual_name);
  MadImage image{recipe_for(name, dockerfile, card, context_, credentials_),
                 stem + name.substr(usual_name.size()) + ".build.live.log", flags_.is_live};
  image.recipe.use_cache = flags_.use_cache;
  if (!architecture.empty()) image.recipe.arguments[kArchitecture] = architecture;
  if (pushed_as.empty() && !registry.empty())
    pushed_as =
        flags_.on_compute ? name_on_compute(card, registry) : pushed_name(name, registry, credentials_);
  // Several images of one model must not overwrite each other.
  const auto has_the_name = [&](const Build& other) { return other.image["registry_image"] == pushed_as; };
  if (std::ranges::any_of(builds_, has_the_name))
    pushed_as += "_" + (architecture.empty() ? std::to_string(builds_.size() + 1) : architecture);

  if (!flags_.is_dry) fmt::print(stderr, "Building {} from {}\n", name, printable(dockerfile));
  const launch::RegistryAccount account = account_for(registry.empty() ? pushed_as : registry, credentials_);
  Build made{name,
             merged(Value::map({{"model", card["name"]}}),
                    flags_.is_dry       ? image_record(image)
                    : flags_.on_compute ? build_on_slurm(image, pushed_as, account, context_["slurm"])
                                        : build_here(image)),
             card};
  if (!pushed_as.empty()) {
    try {
      if (!flags_.is_dry && !flags_.on_compute) push_from_here(image, pushed_as, account);
      made.image.set("registry", first_of({registry})).set("registry_image", pushed_as);
      made.card.set("env_vars", Value(card["env_vars"]).set("DOCKER_IMAGE_NAME", pushed_as));
      successful_pushes_.push(pushed_as);
    } catch (const RunError& error) {
      fmt::print(stderr, "madengine: {}\n", error.what());
      made.image.set("push_error", error.what());
      failed_pushes_.push(
          Value::map({{"model", card["name"]}, {"image", pushed_as}, {"error", error.what()}}));
    }
  }
  successful_builds_.push(made.image);
  builds_.push_back(std::move(made));
}

void MadBuilder::note_failure(const Value& card, const std::string& architecture, const std::string& error) {
  fmt::print(stderr, "madengine: {}: {}\n", printable(card["name"].text()), error);
  Value failure = Value::map({{"model", card["name"]}});
  if (!architecture.empty()) failure.set("architecture", architecture);
  failed_builds_.push(failure.set("error", error));
}

std::string MadBuilder::unused_key(const std::string& wanted) const {
  std::string key = wanted;
  for (int copy = 2; std::ranges::count(builds_, key, &Build::key) > 0; ++copy)
    key = wanted + "_" + std::to_string(copy);
  return key;
}

Manifest MadBuilder::manifest() const {
  return {builds_, context_,
          Value::map({{"successful_builds", successful_builds_},
                      {"failed_builds", failed_builds_},
                      {"total_build_time", monotonic_seconds() - started_},
                      {"successful_pushes", successful_pushes_},
                      {"failed_pushes", failed_pushes_}})};
}

Command discover_command() {
  return {.name = "discover",
          .summary = "List the repository's models, or print the cards that tags select",
          .options = {mad_tags_option(), with_shared_options({}).back()},
          .run = discover};
}

Command build_command() {
  return {.name = "build",
          .summary = "Build the models' images, and write a manifest",
          .options = with_shared_options(
              {{"-a,--target-archs", "ARCH,...", "Build once for each, such as gfx942", false, true, true},
               {"--batch-manifest", "FILE", "Models to build or only to list, in place of --tags"},
               {"--use-image", "IMAGE|auto", "Build nothing; auto is the first card's DOCKER_IMAGE_NAME"},
               {"--build-on-compute", "", "Build and push in a Slurm job"},
               {"-m,--manifest-output", "FILE", "Default: build_manifest.json"}}),
          .run = build};
}

}  // namespace paceline::madengine
