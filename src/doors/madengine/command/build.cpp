#include <fmt/core.h>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/madengine/command/builder.h"
#include "doors/madengine/command/madengine.h"
#include "doors/madengine/repository/cards.h"
#include "driver/options.h"

namespace paceline::madengine {
namespace {

CardIndex read_card_index() {
  Warnings warnings;
  CardIndex cards_here(warnings);
  warn_once(warnings);
  return cards_here;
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
  const CardIndex cards_here = read_card_index();
  const std::vector<std::string> tags = driver::comma_items(arguments.values("--tags"));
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
  Warnings warnings;
  const std::vector<BatchEntry> entries = read_batch_manifest(file, warnings);
  warn_once(warnings);
  const CardIndex cards_here = read_card_index();
  std::vector<std::vector<Value>> cards;
  cards.reserve(entries.size());
  for (const BatchEntry& entry : entries) cards.push_back(cards_here.select({entry.model}));
  for (std::size_t index = 0; index < entries.size(); ++index) {
    for (const Value& card : cards[index]) builder.add(card, entries[index]);
  }
}

int build(const Arguments& arguments) {
  refuse_combinations(arguments);
  const std::vector<std::string> tags = driver::comma_items(arguments.values("--tags"));
  const Value context = mad_context(arguments);
  const auto batch = arguments.value("--batch-manifest");
  if (tags.empty() && !batch) throw RunError("nothing to build: give --tags or --batch-manifest");
  copy_model_dir();
  MadBuilder builder(context, {.registry = arguments.value("--registry").value_or(""),
                               .architectures = driver::comma_items(arguments.values("--target-archs")),
                               .image = arguments.value("--use-image").value_or(""),
                               .on_compute = arguments.has("--build-on-compute"),
                               .use_cache = !arguments.has("--clean-docker-cache"),
                               .is_live = arguments.has("--live-output")});
  if (batch) {
    add_batch(*batch, builder);
  } else {
    builder.add(select_cards(tags));
  }
  const Manifest manifest = builder.manifest();
  const std::string file = arguments.value("--manifest-output").value_or("build_manifest.json");
  write_manifest(manifest, file);
  if (const auto summary = arguments.value("--summary-output")) write_json(*summary, manifest.summary);
  for (const Build& each : manifest.builds)
    fmt::print("{}\n", first_of({each.image["registry_image"], each.image["docker_image"]}).text());
  fmt::print("{} in {}; {} and {} failed.\n", count_of(std::ssize(manifest.builds), "image"), file,
             count_of(std::ssize(manifest.summary["failed_builds"].items()), "build"),
             count_of(std::ssize(manifest.summary["failed_pushes"].items()), "upload"));
  return builder.has_failures() ? kMadBuildFailed : kExitGood;
}

}  // namespace

std::vector<Value> select_cards(const std::vector<std::string>& tags) {
  return read_card_index().select(tags);
}

void write_manifest(const Manifest& manifest, const fs::path& file) {
  Warnings warnings;
  write_json(file, to_document(manifest, warnings));
  warn_once(warnings);
}

Command discover_command() {
  return {.name = "discover",
          .summary = "List the repository's models, or print the cards that tags select",
          .options = {mad_tags_option(), mad_shared_options().back()},
          .run = discover};
}

Command build_command() {
  return {.name = "build",
          .summary = "Build the models' images, and write a manifest",
          .options = with_options(
              mad_shared_options(),
              {{"-a,--target-archs", "ARCH,...", "Build once for each, such as gfx942", false, true, true},
               {"--batch-manifest", "FILE", "Models to build or only to list, in place of --tags"},
               {"--use-image", "IMAGE|auto", "Build nothing; auto is the first card's DOCKER_IMAGE_NAME"},
               {"--build-on-compute", "", "Build and push in a Slurm job"},
               {"-m,--manifest-output", "FILE", "Default: build_manifest.json"}}),
          .run = build};
}

}  // namespace paceline::madengine
