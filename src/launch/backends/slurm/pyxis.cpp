#include "launch/backends/slurm/pyxis.h"

#include "agent/containers/container_command.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/process.h"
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
  if (first == "docker.io" || first == "index.docker.io") {
    // Enroot 4.1 and earlier take the host as it is, and Docker Hub's registry has another.
    const std::string name = image.substr(slash + 1);
    return (name.find('/') == std::string::npos ? "registry-1.docker.io#library/" : "registry-1.docker.io#") +
           name;
  }
  if (first == "localhost" || first.find_first_of(".:") != std::string::npos) image[slash] = '#';
  return image;
}

/// Escapes a path, which Pyxis passes on as a field of fstab.
std::string mount_path(const std::string& path) {
  if (path.find_first_of(",:\n") != std::string::npos)
    throw InputError("Pyxis cannot mount " + shell_quote(path) + ", which has a comma, colon or line end");
  return replaced(replaced(replaced(path, "\\", "\\134"), " ", "\\040"), "\t", "\\011");
}

/// Pyxis gives the container every variable of the step, so a login shell's PYTHONPATH or NCCL_* would change
/// the result. The step therefore gets only the job's secrets, and what Enroot needs to fetch the image and
/// pass on devices. Slurm adds its own.
std::vector<std::string> step_variables(const Job& job) {
  std::vector<std::string> names = {"HOME", "PATH", "USER"};
  for (const auto& [name, value] : current_environment()) {
    const bool is_enroots =
        name.starts_with("ENROOT_") || name.starts_with("PYXIS_") || name.ends_with("_VISIBLE_DEVICES") ||
        is_among(name, "NVIDIA_DRIVER_CAPABILITIES XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME") ||
        is_among(lowercase(name), "http_proxy https_proxy no_proxy");
    if (is_enroots) names.push_back(name);
  }
  extend(names, names_in(secrets_for_agent(job)));
  return names;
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
      "--container-image=" + enroot_image(job),
      "--container-mounts=" + join(items, ","),
      "--no-container-mount-home",
      "--no-container-entrypoint",
      job.container->as_root ? "--container-remap-root" : "--no-container-remap-root",
      "--container-writable",
      "--export=" + join(step_variables(job), ",")};
  extend(arguments, job.container->options);
  return arguments;
}

double import_seconds(const Job& job) {
  // Each trial imports afresh. A named container would save that, but it keeps what earlier trials wrote, and
  // by default stays on the node for ever.
  constexpr double kLargeImageSeconds = 1800;
  return uses_pyxis(job) && !agent::is_image_file(job.container->image) ? kLargeImageSeconds : 0;
}

bool suits_pyxis(const JobSpec& spec) {
  const Container& given = spec.container;
  const Container portable{
      .image = given.image, .mounts = given.mounts, .workdir = given.workdir, .as_root = given.as_root};
  const bool is_apptainers = spec.image.ends_with(".sif") || (spec.image.find("://") != std::string::npos &&
                                                              !spec.image.starts_with("docker://"));
  return given == portable && !is_apptainers && !spec.image.starts_with("localhost/");
}

}  // namespace paceline::launch::slurm
