#include "agent/containers/container_command.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "agent/containers/payload.h"
#include "agent/node/hardware.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"

namespace paceline::agent {
namespace {

using Runtime = Container::Runtime;
using Words = std::vector<std::string>;

std::string value_of(const Environment& variables, const char* name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

/// The runtimes read --mount and --gpus as a line of CSV.
std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + replaced(text, "\"", "\"\"") + '"';
}

void add_mounts(const Job& job, const Placement& placement, const ContainerHost& host, Words& words) {
  std::vector<Mount> mounts = job_mounts(job);
  mounts.push_back({host.payload, kPayloadInside, true});
  mounts.push_back({placement.folder, kTrialInside});
  for (const auto& [source, target, read_only] : mounts) {
    extend(words, {"--mount", "type=bind," + csv_field("source=" + source) + "," +
                                  csv_field("destination=" + target) + (read_only ? ",ro" : "")});
  }
}

/// Slurm numbers a job's GPUs from 0 in CUDA_VISIBLE_DEVICES, but the runtime sees the whole node.
std::string nvidia_devices(const Environment& variables) {
  for (const char* name : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"}) {
    if (std::string list = value_of(variables, name); !list.empty()) return list;
  }
  return "all";
}

/// The items at `places` of a list of visible GPUs. "all" and no list stand for `all`.
Words chosen_from(const std::string& list, const Words& all, const std::vector<int>& places) {
  Words visible = list.empty() || list == "all" ? all : Words{};
  if (!list.empty() && list != "all") {
    for (const std::string_view id : split(list, ',')) visible.emplace_back(trim(id));
  }
  Words chosen;
  for (const int place : places) {
    if (place >= std::ssize(visible)) {
      throw RunError("the job asks for GPU " + std::to_string(place) + ", but may use only " +
                     count_of(std::ssize(visible), "GPU") + " of " + host_name());
    }
    chosen.push_back(visible[place]);
  }
  return chosen;
}

Words numbers_below(std::ptrdiff_t count) {
  Words numbers(count);
  for (int number = 0; number < count; ++number) numbers[number] = std::to_string(number);
  return numbers;
}

void add_nvidia_gpus(const ContainerHost& host, const Gpus& gpus, const std::vector<int>& places,
                     Words& words) {
  std::string list = nvidia_devices(host.variables);
  if (!places.empty()) list = join(chosen_from(list, numbers_below(gpus.count), places), ",");
  if (host.runtime.kind == Runtime::kDocker) {
    extend(words, {"--gpus", list == "all" ? list : csv_field("device=" + list)});
    return;
  }
  for (const std::string_view id : split(list, ','))
    extend(words, {"--device", "nvidia.com/gpu=" + std::string(trim(id))});
}

/// The AMD devices that a scheduler's control group lets this job open.
std::vector<fs::path> amd_devices(const fs::path& root) {
  std::vector<fs::path> devices = {root / "dev/kfd"};
  for (const fs::path& device : folder_entries(root / "dev/dri")) {
    if (device.filename().string().starts_with("renderD") && !is_withheld(device)) devices.push_back(device);
  }
  return devices;
}

/// The devices at `places`. HIP_VISIBLE_DEVICES counts among the GPUs of ROCR_VISIBLE_DEVICES.
std::vector<fs::path> chosen_amd_devices(const ContainerHost& host, const Gpus& gpus,
                                         std::vector<int> places) {
  const Words all = numbers_below(std::ssize(gpus.render_devices));
  for (const char* name : {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", ""}) {
    const Words chosen = chosen_from(value_of(host.variables, name), all, places);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const std::int64_t number = parse_integer(chosen[i]).value_or(-1);
      if (number < 0) throw RunError("choosing among GPUs needs their numbers in " + std::string(name));
      places[i] = static_cast<int>(number);
    }
  }
  std::vector<fs::path> devices = {host.root / "dev/kfd"};
  for (const int place : places) devices.push_back(host.root / "dev/dri" / gpus.render_devices[place]);
  return devices;
}

/// Returns the groups that own the devices.
std::set<unsigned> add_devices(const ContainerHost& host, const Gpus& gpus, const std::vector<int>& places,
                               Words& words) {
  std::vector<fs::path> devices;
  if (gpus.count > 0 && gpus.vendor == "nvidia") add_nvidia_gpus(host, gpus, places, words);
  if (gpus.count > 0 && gpus.vendor == "amd")
    devices = places.empty() ? amd_devices(host.root) : chosen_amd_devices(host, gpus, places);
  const std::size_t before_rdma = devices.size();
  for (const fs::path& device : folder_entries(host.root / "dev/infiniband")) {
    // The other devices are for managing the fabric.
    const std::string name = device.filename();
    if (name.starts_with("uverbs") || name == "rdma_cm") devices.push_back(device);
  }
  if (devices.size() > before_rdma)
    words.emplace_back(host.may_lock_all_memory ? "--ulimit=memlock=-1:-1" : "--cap-add=IPC_LOCK");

  std::set<unsigned> groups;
  for (const fs::path& device : devices) {
    extend(words, {"--device", "/" / device.lexically_relative(host.root)});
    struct stat status{};
    if (stat(device.c_str(), &status) == 0 && status.st_gid != 0) groups.insert(status.st_gid);
  }
  return groups;
}

/// Gives the container the devices' `groups` and the user's own, to which a project's data often belongs.
void add_groups(const ContainerHost& host, std::set<unsigned> groups, bool user_adds_some, Words& words) {
  if (host.runtime.rootless && host.runtime.kind == Runtime::kPodman) {
    // Podman takes no other --group-add beside keep-groups.
    const bool keeps_own = host.runtime.keeps_groups && !host.other_groups.empty() && !user_adds_some;
    if (keeps_own || !groups.empty()) words.emplace_back("--group-add=keep-groups");
    return;
  }
  // A rootless engine's numbers are not the node's.
  if (!host.runtime.rootless) groups.insert(host.other_groups.begin(), host.other_groups.end());
  for (const unsigned group : groups) {
    // Docker refuses larger numbers.
    if (std::in_range<std::int32_t>(group)) words.push_back("--group-add=" + std::to_string(group));
  }
}

bool runs_as_root(const Container& container, const ContainerHost& host) {
  return container.as_root || host.runtime.rootless || host.user == 0;
}

std::string half_of_memory() {
  const std::int64_t bytes = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::to_string(bytes / 2 / static_cast<std::int64_t>(kMebibyte)) + "m";
}

Words docker_options(const Job& job, int node, const ContainerHost& host, const Gpus& gpus) {
  const Container& container = *job.container;
  const auto has_option = [&](const char* name) {
    return std::ranges::any_of(container.options,
                               [&](const std::string& word) { return word.starts_with(name); });
  };
  Words words = {"run",
                 "--rm",
                 "--interactive",
                 "--name=" + container_name(job.id, node),
                 "--label=paceline.job=" + job.id,
                 "--pull=" + kPullNames[container.pull],
                 "--user=" + (runs_as_root(container, host)
                                  ? "0:0"
                                  : std::to_string(host.user) + ":" + std::to_string(host.group)),
                 "--entrypoint=" + std::string(kPayloadInside) + "/paceline-agent"};
  if (!has_option("--net")) words.push_back("--network=" + container.network);
  if (!has_option("--ipc") && !has_option("--shm-size"))
    words.push_back("--shm-size=" + (container.shm_size.empty() ? half_of_memory() : container.shm_size));
  if (!container.as_root) words.emplace_back("--security-opt=no-new-privileges");
  // Under SELinux the other way to read a mount is to relabel the user's files.
  if (host.runtime.kind == Runtime::kPodman) words.emplace_back("--security-opt=label=disable");
  for (const std::string& capability : container.capabilities) words.push_back("--cap-add=" + capability);
  // Without SYS_NICE, Docker filters out the NUMA calls that NCCL's host buffers need. Podman does not.
  if (host.runtime.kind == Runtime::kDocker && gpus.vendor == "nvidia" && gpus.count > 0 &&
      !has_option("--cap-drop") && std::ranges::count(container.capabilities, "SYS_NICE") == 0)
    words.emplace_back("--cap-add=SYS_NICE");
  std::set<unsigned> groups;
  if (!has_option("--gpus")) groups = add_devices(host, gpus, container.gpus, words);
  add_groups(host, std::move(groups), has_option("--group-add"), words);
  return words;
}

/// Apptainer shares the node's devices, network and user by itself.
Words apptainer_options(const Container& container, const Gpus& gpus) {
  Words words = {"exec", "--cleanenv", "--no-home"};
  if (gpus.count > 0 && !gpus.vendor.empty()) words.emplace_back(gpus.vendor == "amd" ? "--rocm" : "--nv");
  if (container.as_root) words.emplace_back("--fakeroot");
  return words;
}

std::string apptainer_image(const Job& job) {
  const std::string& image = job.container->image;
  if (image.find("://") != std::string::npos) return image;
  return is_image_file(image) ? (fs::path(job.directory) / image).string() : "docker://" + image;
}

Environment passed_variables(const Placement& placement, const ContainerHost& host, bool gpus_renumbered) {
  constexpr const char* kOfOuterLauncher = "LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE";
  Environment passed;
  for (const auto& [name, value] : host.variables) {
    const bool lists_gpus = name.ends_with("_VISIBLE_DEVICES") && name != "NVIDIA_VISIBLE_DEVICES";
    if (name.starts_with("SLURM_") || (lists_gpus && !gpus_renumbered) ||
        (placement.inherits_ranks && is_among(name, kOfOuterLauncher))) {
      passed[name] = value;
    }
  }
  return passed;
}

/// Whether mounting the folder would hide a folder that the image's own system needs.
bool is_system_folder(const fs::path& folder) {
  constexpr std::array kFolders = {"",    "bin",  "dev",     "etc",     "lib",      "lib64",
                                   "opt", "proc", "run",     "sys",     "usr",      "sbin",
                                   "var", "root", "usr/bin", "usr/lib", "usr/local"};
  const std::string name = (folder / "").lexically_normal().parent_path().relative_path();
  return std::ranges::count(kFolders, name) > 0;
}

std::vector<unsigned> supplementary_groups() {
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  groups.resize(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  std::erase(groups, getegid());
  return groups;
}

}  // namespace

std::string without_tag(const std::string& image) {
  const auto slash = image.rfind('/');
  return image.substr(0, image.find_first_of(":@", slash == std::string::npos ? 0 : slash));
}

bool is_image_file(const std::string& image) {
  return image.starts_with('/') || image.starts_with('.') || image.ends_with(".sif") ||
         image.ends_with(".sqsh");
}

ContainerHost this_host(Runtime wanted) {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  return {.runtime = with_abilities(find_runtime(wanted)),
          .variables = current_environment(),
          .payload = payload_folder(),
          .user = geteuid(),
          .group = getegid(),
          .other_groups = supplementary_groups(),
          .may_lock_all_memory = locked.rlim_max == RLIM_INFINITY};
}

ContainerCommand container_command(const Job& job, const Placement& placement, const ContainerHost& host) {
  const Container& container = *job.container;
  const Gpus gpus = find_gpus(host.variables, host.root);
  const bool is_apptainer = host.runtime.kind == Runtime::kApptainer;
  ContainerCommand command{
      {host.runtime.program},
      passed_variables(placement, host,
                       !is_apptainer && (gpus.vendor == "nvidia" || !container.gpus.empty()))};
  Words& words = command.arguments;
  extend(words,
         is_apptainer ? apptainer_options(container, gpus) : docker_options(job, placement.node, host, gpus));
  add_mounts(job, placement, host, words);
  extend(words, container.options);
  extend(words, is_apptainer ? Words{apptainer_image(job), std::string(kPayloadInside) + "/paceline-agent"}
                             : Words{container.image});
  words.emplace_back("inside");
  if (is_apptainer || !runs_as_root(container, host)) {
    // The image knows neither this user's name nor a home for caches.
    const std::string name = value_of(host.variables, "USER");
    command.variables.insert({{"HOME", "/tmp"}, {"USER", name.empty() ? "user" : name}});
  }
  return command;
}

std::string container_name(const std::string& job_id, int node) {
  return "paceline-" + job_id + "-node" + std::to_string(node);
}

std::vector<Mount> job_mounts(const Job& job) {
  const auto absolute = [&](const std::string& path) {
    const fs::path whole = (fs::path(job.directory) / path / "").lexically_normal();
    return whole.parent_path().string();
  };
  std::vector<Mount> mounts = job.container->mounts;
  for (Mount& mount : mounts) mount.source = absolute(mount.source);
  const std::string own = absolute(".");
  std::error_code absent;
  if (job.container->workdir.empty() && fs::is_directory(job.directory, absent) && !is_system_folder(own) &&
      std::ranges::count(mounts, own, &Mount::target) == 0) {
    mounts.insert(mounts.begin(), {own, own});
  }
  return mounts;
}

std::string directory_inside(const Job& job) {
  if (!job.container->workdir.empty()) return job.container->workdir;
  std::error_code absent;
  return fs::is_directory(job.directory, absent) && !is_system_folder(job.directory) ? job.directory : "";
}

}  // namespace paceline::agent
