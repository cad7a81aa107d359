#include <cstdint>
#include <cstdlib>

#include "base/errors.h"
#include "experiment/targets/inventory.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const ScratchFolder folder(fs::temp_directory_path() / "paceline-fuzz-");
  const fs::path path = folder.path() / "hosts";
  write_file_atomically(path, {reinterpret_cast<const char*>(data), size});
  for (const bool is_inventory : {false, true}) {
    try {
      for (const Host& host : is_inventory ? read_ansible_inventory(path, "all") : read_host_file(path)) {
        if (host.name.empty() || host.name.starts_with('-')) std::abort();
      }
    } catch (const InputError&) {
      continue;
    }
  }
  return 0;
}
