#include "launch/backends/slurm/pyxis.h"

#include "agent/containers/container_command.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline::launch::slurm {
namespace {

/// Enroot wants REGISTRY#NAME where Docker has REGISTRY/NAME, and takes a digest in the place of the tag.
std::string enroot_image(const Job& job) {
  std::string image = job.container->image;
  if (image.find("://") != std::string::npos) return image;
  if (agent::is_image_file(image)) return (fs::path(job.directory) / image).lexically_normal();
  if (image.find('#') != std::string::npos) return image;
  if (const auto at = image.find('@'); at != std::string::npos)
    image = agent::without_tag(image) + ":" + image.substr(at + 1);
  const auto slash = image.find('/');
  if (slash == std::string::npos) return image;
  const std::string first = image.substr(0, slash);
  if (first == "localhost" || first.find_first_of(".:") != std::string::npos) image[slash] = '#';
  return image;
}

/// Escapes a path, which Pyxis passes on as a field of fstab.
std::string mount_path(const std::string& path) {
  if (path.find_first_of(",:\n") != std::string::npos)
    throw InputError("Pyxis cannot mount " + shell_quote(path) + ", which has a comma, colon or line end");
  return replaced(replaced(replaced(path, "\\", "\\134"), " ", "\\040"), "\t", "\\011");
}

}  // namespace

std::vector<std::string> pyxis_arguments(const Job& job, const fs::path& folder, const fs::path& payload) {
  std::vector<Mount> mounts = agent::job_mounts(job);
  mounts.push_back({payload, payload, true});
  mounts.push_back({folder, folder});
  const std::vector<std::string> items = mapped(mounts, [](const Mount& mount) {
    return mount_path(mount.source) + ":" + mount_path(mount.target) + (mount.read_only ? ":ro" : "");
  });
  std::vector<std::string> arguments = {
      "--container-image=" + enroot_image(job), "--container-mounts=" + join(items, ","),
      "--no-container-mount-home", "--no-container-entrypoint",
      job.container->as_root ? "--container-remap-root" : "--no-container-remap-root"};
  extend(arguments, job.container->options);
  return arguments;
}

}  // namespace paceline::launch::slurm
