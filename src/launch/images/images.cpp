#include "launch/images/images.h"

#include <fmt/core.h>

#include <cctype>
#include <map>
#include <random>

#include "agent/containers/container_command.h"
#include "agent/requests.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "experiment/experiment_file.h"
#include "launch/images/image_store.h"
#include "launch/make_job.h"

namespace paceline::launch {
namespace {

using Runtime = Container::Runtime;

/// Lower-case letters and digits, with single dashes between, as every registry accepts.
std::string repository_name(const std::string& name) {
  constexpr std::size_t kLongest = 60;
  std::string plain;
  for (const char c : lowercase(name.substr(0, kLongest))) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) {
      plain += c;
    } else if (!plain.empty() && plain.back() != '-') {
      plain += '-';
    }
  }
  if (plain.ends_with('-')) plain.pop_back();
  return plain.empty() ? "image" : plain;
}

/// A Pinner gives each case of an experiment a pinned image, and makes each image once.
class Pinner {
 public:
  Pinner(Experiment& experiment, const BuildOptions& options) : experiment_(experiment), options_(options) {}

  std::vector<PinnedImage> run() {
    // All paths are checked first, since one build may take an hour.
    for (Case& each : experiment_.cases) {
      if (each.job.dockerfile) each.job.dockerfile = settled_build(each);
    }
    for (Case& each : experiment_.cases) {
      if (each.job.dockerfile || (options_.pins_tags && is_tag(each.job.image))) pin(each);
    }
    return std::move(images_);
  }

 private:
  struct Known {
    std::size_t index = 0;
    Runtime runtime = Runtime::kAuto;
    std::string workdir;
  };

  /// Whether the image is a registry's, and not a file or an address for Apptainer or Enroot.
  static bool is_tag(const std::string& image) {
    return !image.empty() && !agent::is_image_file(image) && image.find('#') == std::string::npos &&
           image.find("://") == std::string::npos;
  }

  fs::path locate(const std::string& path, const Case& of, const std::string& what) const {
    const fs::path named = with_params(path, of.job.params);
    for (const fs::path& candidate : {fs::path(experiment_.file).parent_path() / named, named}) {
      if (fs::exists(candidate)) return fs::absolute(candidate).lexically_normal();
    }
    throw InputError(of.place + ": there is no " + what + " " + shell_quote(named.string()) +
                     ", neither beside the experiment's file nor here");
  }

  ImageBuild settled_build(const Case& of) const {
    ImageBuild build = *of.job.dockerfile;
    fs::path path = locate(build.path, of, "Dockerfile");
    if (fs::is_directory(path)) path = locate(path / "Dockerfile", of, "Dockerfile");
    build.path = path;
    build.context = build.context.empty() ? path.parent_path() : locate(build.context, of, "folder");
    for (auto& [name, value] : build.args) {
      if (value.kind != Text::Kind::kSecret) value.text = with_params(value.text, of.job.params);
    }
    return build;
  }

  std::string secret_named(const std::string& name) const {
    if (experiment_.secrets.contains(name)) return experiment_.secrets.at(name);
    if (const auto value = environment_variable(name.c_str())) return *value;
    throw InputError("the build needs the secret " + name + ", which is never stored; export it first");
  }

  /// Returns a name for the image that no other build has. The id that a builder reports will not do:
  /// Docker's containerd store cannot always find it.
  std::string build(const ImageStore& store, const ImageBuild& given) const {
    std::random_device entropy;
    // The builder runs in the Dockerfile's folder, because Podman splits that file's path at commas.
    const fs::path path = given.path;
    ImageRecipe recipe{.name = fmt::format("localhost/paceline-build:{:08x}{:08x}", entropy(), entropy()),
                       .dockerfile = "./" + path.filename().string(),
                       .context = given.context,
                       .options = {"--force-rm"},
                       .use_cache = options_.use_cache,
                       .directory = path.parent_path()};
    if (!given.stage.empty()) recipe.options.push_back("--target=" + given.stage);
    for (const auto& [name, value] : given.args) {
      if (value.kind == Text::Kind::kSecret) {
        const std::string carrier = std::string(kSecretPrefix) + name;
        recipe.secrets.insert({{carrier, secret_named(value.text)}, {"DOCKER_BUILDKIT", "1"}});
        recipe.options.push_back(join({"--secret=id=", name, ",env=", carrier}, ""));
      } else {
        recipe.arguments[name] = agent::resolve(value, current_environment(), {}, {});
      }
    }
    build_image(store, recipe);
    return recipe.name;
  }

  Known make(const JobSpec& spec, const std::string& image, Runtime wanted) {
    const ImageStore store{wanted};
    const std::string local = spec.dockerfile ? build(store, *spec.dockerfile) : image;
    if (!spec.dockerfile && spec.container.pull == Container::Pull::kAlways) pull_image(store, image);
    if (!spec.dockerfile && spec.container.pull == Container::Pull::kMissing)
      provide_image(store, image, {}, [&] { pull_image(store, image); });
    const Value description = inspect_image(store, local);
    const std::string id = description["Id"].text();
    if (id.empty()) throw RunError("this machine does not have the image " + local);
    const std::string hex = id.substr(id.find(':') + 1);
    PinnedImage pinned{.source = spec.dockerfile ? spec.dockerfile->path : image, .id = "sha256:" + hex};

    std::string repository = agent::without_tag(image);
    if (!spec.dockerfile) pinned.digest = digest_in(store, repository, image);
    if (image.find('@') != std::string::npos) pinned.digest = image.substr(image.find('@') + 1);
    const std::string name =
        repository_name(spec.dockerfile ? experiment_.name : fs::path(repository).filename().string());
    const std::string tag = ":" + hex.substr(0, 12);
    const bool is_pushed = pinned.digest.empty() && !options_.registry.empty();
    if (is_pushed) repository = options_.registry + "/" + name;
    if (spec.dockerfile) {
      // The next `prune` would delete an image that has no name.
      rename_image(store, local, (is_pushed ? repository : "localhost/" + name) + tag);
    }
    if (is_pushed) {
      pinned.digest = push_image(store, pinned.id, repository + tag);
      if (pinned.digest.empty()) throw RunError(repository + tag + " was pushed, but has no digest");
    }
    pinned.reference = pinned.digest.empty() ? pinned.id : repository + "@" + pinned.digest;
    images_.push_back(std::move(pinned));
    return {images_.size() - 1, client_of(store).kind,
            spec.dockerfile ? description["Config"]["WorkingDir"].text() : ""};
  }

  void pin(Case& each) {
    JobSpec& spec = each.job;
    const Runtime wanted = options_.runtime == Runtime::kAuto ? spec.container.runtime : options_.runtime;
    const std::string image = with_params(spec.image, spec.params);
    const std::string key =
        name_of(wanted) + " " + (spec.dockerfile ? to_json(to_value(*spec.dockerfile)) : image);
    if (!known_.contains(key)) known_[key] = make(spec, image, wanted);
    const Known& known = known_[key];
    PinnedImage& pinned = images_[known.index];
    pinned.cases.push_back(each.name);
    spec.image = pinned.reference;
    spec.dockerfile.reset();
    // An image built for the job has the job's files.
    if (spec.container.workdir.empty() && known.workdir.size() > 1) spec.container.workdir = known.workdir;
    if (!pinned.digest.empty()) return;
    spec.container.runtime = known.runtime;
    spec.container.pull = Container::Pull::kNever;
  }

  Experiment& experiment_;
  const BuildOptions& options_;
  std::map<std::string, Known> known_;
  std::vector<PinnedImage> images_;
};

constexpr int kManifestFormat = 1;
constexpr const char* kManifestKind = "manifest";

}  // namespace

std::vector<PinnedImage> build_images(Experiment& experiment, const BuildOptions& options) {
  return Pinner(experiment, options).run();
}

Value manifest_value(const Experiment& experiment, const std::vector<PinnedImage>& images) {
  Value list = Value::list();
  for (const PinnedImage& image : images) {
    list.push(Value::map({{"source", image.source},
                          {"reference", image.reference},
                          {"id", image.id},
                          {"digest", null_if_empty(image.digest)},
                          {"cases", image.cases}}));
  }
  return Value::map({{"paceline", kManifestKind},
                     {"format", kManifestFormat},
                     {"built", format_utc(unix_seconds())},
                     {"images", list},
                     {"experiment", to_value(experiment)}});
}

Field experiment_in(const Field& root) {
  if (root.value()["paceline"] != Value(kManifestKind)) return root;
  root.check_format(kManifestFormat);
  return root.at("experiment");
}

}  // namespace paceline::launch
