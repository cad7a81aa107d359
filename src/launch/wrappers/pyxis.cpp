#include "launch/wrappers/pyxis.h"

#include "agent/containers/container_command.h"
#include "base/errors.h"
#include "base/text.h"

namespace paceline::launch {
namespace {

/// Enroot wants REGISTRY#NAME where Docker has REGISTRY/NAME, and takes a digest in the place of the tag.
std::string enroot_image(const Job& job) {
  std::string image = job.container->image;
  if (image.find("://") != std::string::npos) return image;
  if (is_image_file(image)) return (fs::path(job.directory) / image).lexically_normal();
  if (image.find('#') != std::string::npos) return image;
  if (const auto at = image.find('@'); at != std::string::npos)
    image = without_tag(image) + ":" + image.substr(at + 1);
  const auto slash = image.find('/');
  if (slash == std::string::npos) return image;
  const std::string first = image.substr(0, slash);
  if (first == "localhost" || first.find_first_of(".:") != std::string::npos) image[slash] = '#';
  return image;
}

/// Pyxis passes it on as a field of fstab.
std::string mount_path(const std::string& path) {
  if (path.find_first_of(",:\n") != std::string::npos)
    throw InputError("Pyxis cannot mount " + shell_quote(path) + ", which has a comma, colon or line end");
  std::string escaped;
  for (const char c : path)
    escaped += c == ' ' ? "\\040" : c == '\t' ? "\\011" : c == '\\' ? "\\134" : std::string(1, c);
  return escaped;
}

}  // namespace

bool uses_pyxis(const Job& job) {
  return job.container && job.container->runtime == Container::Runtime::kPyxis;
}

std::vector<std::string> pyxis_arguments(const Job& job, const fs::path& folder, const fs::path& kit) {
  std::vector<Mount> mounts = job_mounts(job);
  mounts.push_back({kit, kit, true});
  mounts.push_back({folder, folder});
  std::vector<std::string> items;
  items.reserve(mounts.size());
  for (const auto& [source, target, read_only] : mounts)
    items.push_back(mount_path(source) + ":" + mount_path(target) + (read_only ? ":ro" : ""));
  std::vector<std::string> arguments = {
      "--container-image=" + enroot_image(job), "--container-mounts=" + join(items, ","),
      "--no-container-mount-home", "--no-container-entrypoint",
      job.container->as_root ? "--container-remap-root" : "--no-container-remap-root"};
  arguments.insert(arguments.end(), job.container->options.begin(), job.container->options.end());
  return arguments;
}

}  // namespace paceline::launch
