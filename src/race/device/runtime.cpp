#include "race/device/runtime.h"

#include <array>

#include "base/gpu_libraries.h"
#include "base/text.h"

namespace paceline::race {
namespace {

struct Vendor {
  Hardware hardware;
  const char* name;
  const char* prefix;
};

constexpr std::array kVendors = {Vendor{Hardware::kNvidia, "CUDA", "cuda"},
                                 Vendor{Hardware::kAmd, "HIP", "hip"}};
constexpr int kNoDevice = 100;

/// CUDA's own message calls a missing driver too old, which sends the reader after the wrong thing.
bool lacks_driver(const Runtime& runtime) {
  const auto get_version = runtime.library.find<int(int*)>("cudaDriverGetVersion");
  int version = -1;
  return get_version != nullptr && get_version(&version) == 0 && version == 0;
}

int count_gpus(const Runtime& runtime) {
  const Call<int*> get_count(runtime, "GetDeviceCount");
  int count = 0;
  const int status = get_count.unchecked(&count);
  if (status == kNoDevice) return 0;
  if (status != 0 && lacks_driver(runtime)) throw RunError("this machine has no NVIDIA driver");
  get_count.check(status);
  return count;
}

}  // namespace

std::optional<Runtime> find_runtime() {
  std::vector<std::string> reasons;
  for (const Vendor& vendor : kVendors) {
    try {
      std::optional<Runtime> runtime;
      load_library(vendor.hardware, Library::kRuntime, [&](const SharedLibrary& library) {
        runtime = Runtime{vendor.hardware, library, vendor.prefix};
        runtime->gpus = count_gpus(*runtime);
      });
      if (runtime->gpus > 0) return runtime;
    } catch (const RunError& error) {
      reasons.push_back(std::string(vendor.name) + ": " + error.what());
    }
  }
  if (reasons.size() < kVendors.size()) return std::nullopt;
  // One line, since a trial's evidence is the last line that its process printed.
  throw RunError("no GPU can be used (the transports gloo and mpi run on the CPU). " + join(reasons, ". "));
}

}  // namespace paceline::race
