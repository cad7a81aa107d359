#include <fmt/core.h>

#include <algorithm>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "driver/options.h"
#include "experiment/space.h"
#include "launch/images/images.h"
#include "launch/make_job.h"
#include "workloads/catalogue.h"

namespace paceline::cli {
namespace {

std::string registry_of(const Arguments& arguments) {
  std::string registry = arguments.value("--registry").value_or("");
  while (registry.ends_with('/')) registry.pop_back();
  if (registry.find('@') != std::string::npos)
    throw InputError("--registry takes no password; use `docker login` or `podman login` first");
  const bool is_plain =
      registry.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-:/[]") == std::string::npos;
  if (arguments.has("--registry") && (registry.empty() || !is_plain || registry.starts_with('-') ||
                                      registry.find("//") != std::string::npos)) {
    throw InputError("--registry is HOST[:PORT][/PATH] in lower case, such as registry.example/team");
  }
  return registry;
}

void show(const std::vector<launch::PinnedImage>& images, const fs::path& manifest) {
  Table table({"From", "Image", "Cases"});
  for (const launch::PinnedImage& image : images)
    table.add_row({image.source, image.reference, shortened(join(image.cases, ", "), 60)});
  if (!images.empty()) fmt::print("{}\n", table.to_text());
  if (std::ranges::count(images, "", &launch::PinnedImage::digest) > 0)
    driver::warn({"an image is on this machine alone; to run it elsewhere, build with --registry"});
  fmt::print("Run it with: paceline run {}\n", printable(shell_quote(manifest.string())));
}

int build(const Arguments& arguments) {
  const launch::BuildOptions options{
      .registry = registry_of(arguments),
      .runtime = driver::chosen_runtime(arguments).value_or(Container::Runtime::kAuto),
      .use_cache = !arguments.has("--no-cache"),
      .pins_tags = true};
  const std::string file = *arguments.value("FILE");
  const fs::path out = arguments.value("--out").value_or("manifest.json");
  std::error_code absent;
  if (fs::equivalent(file, out, absent) || fs::is_directory(out, absent))
    throw InputError("--out must name a file for the manifest, and not the experiment's own");

  const Value document = read_document(file);
  Experiment experiment = workloads::read_experiment(launch::experiment_in(Field(document, file)),
                                                     load_registry(driver::mitigations_files(arguments)));
  for (const Case& each : cases_to_check(experiment)) launch::check_case(each, experiment);
  const auto has_image = [](const Case& each) { return each.job.dockerfile || !each.job.image.empty(); };
  if (std::ranges::none_of(experiment.cases, has_image))
    throw InputError(file + ": nothing to build: no case has a dockerfile or an image");
  for (const std::string& name : hide_literal_secrets(experiment))
    driver::warn({name + " is taken for a secret and is not stored; export it where a job needs it."});

  make_directories(fs::absolute(out).parent_path());
  const std::vector<launch::PinnedImage> images = launch::build_images(experiment, options);
  write_file_atomically(out, to_pretty_json(launch::manifest_value(experiment, images)));
  show(images, out);
  return kExitGood;
}

}  // namespace

Command build_command() {
  return {
      .name = "build",
      .summary = "Build and push an experiment's images, and write a manifest that runs them elsewhere",
      .options = {{"FILE", "", "An experiment.yaml with a dockerfile or an image", true},
                  {"--registry", "HOST[/PATH]", "Push the images there"},
                  {"-o,--out", "FILE", "The manifest (default: manifest.json)"},
                  {"--runtime", "docker|podman", "What builds (default: the first that is installed)"},
                  {"--no-cache", "", "Build every layer afresh"},
                  driver::mitigations_file_option()},
      .footer = "No GPU is needed. `paceline run MANIFEST` runs the experiment with exactly these images.",
      .run = build};
}

}  // namespace paceline::cli
