#include "agent/node/snapshot.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "agent/node/gpus.h"
#include "agent/node/system_files.h"
#include "base/secrets.h"
#include "base/text.h"

namespace paceline::launch {
namespace {

Value content_of(const fs::path& path) { return null_if_empty(trim(read_system_file(path))); }

Value tuning_variables(const Environment& variables) {
  constexpr std::array kPrefixes = {"NCCL_",          "RCCL_",
                                    "HSA_",           "HIP_",
                                    "HIPBLASLT_",     "ROC",
                                    "AMD_",           "GPU_",
                                    "MIOPEN_",        "CUDA_",
                                    "CUBLAS_",        "CUDNN_",
                                    "NVIDIA_",        "TORCH_",
                                    "UCX_",           "FI_",
                                    "GLOO_",          "OMP_",
                                    "PYTORCH_",       "NVTE_",
                                    "DEBUG_HIP_",     "DEBUG_CLR_",
                                    "DISABLE_TF32",   "LD_PRELOAD",
                                    "VIRTUAL_ENV",    "CONDA_DEFAULT_ENV",
                                    "LD_LIBRARY_PATH"};
  Value::Map chosen;
  for (const auto& variable : variables) {
    const auto matches = [&](const char* prefix) { return variable.first.starts_with(prefix); };
    if (std::ranges::any_of(kPrefixes, matches) && !is_secret_name(variable.first)) {
      chosen.push_back({variable.first, variable.second});
    }
  }
  return Value::map(std::move(chosen));
}

Value network_cards(const fs::path& root) {
  Value cards = Value::list();
  for (const fs::path& card : folder_entries(root / "sys/class/infiniband")) {
    cards.push(Value::map({{"name", card.filename().string()},
                           {"firmware", content_of(card / "fw_ver")},
                           {"state", content_of(card / "ports/1/state")},
                           {"rate", content_of(card / "ports/1/rate")}}));
  }
  return cards;
}

Value system_name(const fs::path& root) {
  std::string name(labelled_value(read_system_file(root / "etc/os-release"), "PRETTY_NAME="));
  std::erase(name, '"');
  return null_if_empty(name);
}

}  // namespace

Value environment_snapshot(const Environment& variables, const fs::path& root) {
  utsname kernel{};
  uname(&kernel);
  const Gpus gpus = find_gpus(variables, root);
  const auto rocm_path = variables.find("ROCM_PATH");
  const fs::path rocm = rocm_path == variables.end() ? root / "opt/rocm" : fs::path(rocm_path->second);
  const bool in_container = access((root / ".dockerenv").c_str(), F_OK) == 0 ||
                            access((root / "run/.containerenv").c_str(), F_OK) == 0;
  return Value::map({{"system", system_name(root)},
                     {"kernel_release", kernel.release},
                     {"kernel_version", kernel.version},
                     {"machine", kernel.machine},
                     {"in_container", in_container},
                     {"gpu_vendor", null_if_empty(gpus.vendor)},
                     {"gpu_count", gpus.count},
                     {"gpu_models", gpus.models},
                     {"gpu_driver", content_of(root / "sys/module" /
                                               (gpus.vendor == "amd" ? "amdgpu" : "nvidia") / "version")},
                     {"rocm_version", content_of(rocm / ".info/version")},
                     {"network_cards", network_cards(root)},
                     {"variables", tuning_variables(variables)}});
}

}  // namespace paceline::launch
