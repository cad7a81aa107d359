#include "inspect/hardware/made_node.h"

#include "base/lists.h"

namespace paceline::testing {

MadeNode::MadeNode() {
  write("kmsg", "");
  for (const char* folder : {"dev", "proc/driver", "sys/class", "sys/bus/pci/devices"})
    make_directories(path() / folder);
}

std::string MadeNode::address_of(int gpu) { return "0000:1" + std::to_string(gpu) + ":00.0"; }

void MadeNode::add_link_end(const fs::path& folder, int lanes) const {
  write(folder / "current_link_width", std::to_string(lanes) + "\n");
  write(folder / "max_link_width", "16\n");
}

void MadeNode::link(const fs::path& name, const fs::path& target) const {
  make_directories((path() / name).parent_path());
  fs::create_directory_symlink(path() / target, path() / name);
}

void MadeNode::add_nvidia_gpu(int index, int lanes) const {
  const std::string number = std::to_string(index);
  const fs::path bridge = "sys/devices/pci0000:00/0000:00:0" + number + ".0";
  add_link_end(bridge, lanes);
  add_link_end(bridge / address_of(index), lanes);
  link("sys/bus/pci/devices/" + address_of(index), bridge / address_of(index));
  write("dev/nvidiactl", "");
  write("dev/nvidia" + number, "");
  write("proc/driver/nvidia/gpus/" + address_of(index) + "/information",
        "Model: \t\t NVIDIA H100\nGPU UUID: \t GPU-" + number +
            "abc\nVideo BIOS: \t 96.00.74.00.01\nDevice Minor: \t " + number + "\n");
  make_directories(path() / "nvml" / address_of(index));
}

fs::path MadeNode::add_amd_gpu(int index, int lanes) const {
  const std::string render = "renderD" + std::to_string(128 + index);
  const fs::path bridge = "sys/devices/pci0000:00/0000:00:0" + std::to_string(index) + ".0";
  fs::path folder = bridge / "upstream/downstream" / address_of(index);
  add_link_end(bridge, lanes);
  add_link_end(bridge / "upstream", lanes);
  add_link_end(folder.parent_path(), 16);
  add_link_end(folder, 16);
  write(folder / "vendor", "0x1002\n");
  write("dev/dri/" + render, "");
  link("sys/bus/pci/devices/" + address_of(index), folder);
  link("sys/class/drm/" + render + "/device", folder);
  return folder;
}

fs::path MadeNode::add_port(const std::string& card, const std::string& state) const {
  fs::path port = "sys/class/infiniband/" + card + "/ports/1";
  write("sys/class/infiniband/" + card + "/fw_ver", "28.41.1000\n");
  write(port / "state", state + "\n");
  write(port / "rate", state == "4: ACTIVE" ? "400 Gb/sec (4X NDR)\n" : "10 Gb/sec (4X SDR)\n");
  write(port / "counters/link_downed", "2\n");
  write(port / "counters/symbol_error", "500\n");
  return port;
}

bool MadeNode::can_be_mounted() {
  return run({"unshare", "-rm", "mount", "--bind", fs::temp_directory_path(), "/proc/driver"}).status == 0;
}

Ran MadeNode::run_as_node(const std::vector<std::string>& command, Environment variables,
                          const fs::path& directory) const {
  constexpr const char* kMounts = R"sh(set -e
    for name in null zero urandom kmsg; do : >> "$NODE/dev/$name"; done
    for name in null zero urandom; do mount --bind /dev/$name "$NODE/dev/$name"; done
    if [ -e "$NODE/kmsg" ]; then mount --bind "$NODE/kmsg" "$NODE/dev/kmsg"; else rm "$NODE/dev/kmsg"; fi
    for folder in proc/driver sys/class sys/bus dev; do mount -n --rbind "$NODE/$folder" /$folder; done
    exec "$@")sh";
  variables.insert({{"NODE", path()},
                    {"STAND_IN_GPUS", path() / "nvml"},
                    {"LD_LIBRARY_PATH", build_dir() / "test-bin/stand-ins/nvml"}});
  std::vector<std::string> arguments = {"unshare", "-rm", "sh", "-c", kMounts, "sh"};
  extend(arguments, command);
  return run(arguments, variables, directory);
}

}  // namespace paceline::testing
