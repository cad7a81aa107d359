#include "doors/aorta/snapshot.h"

#include "agent/node/snapshot.h"
#include "base/units.h"

namespace paceline::aorta {

Value snapshot_value(const Value& node) {
  Value counts = Value::map();
  for (const Value& model : node["gpu_models"].items())
    counts.set(model.text(), counts[model.text()].integer() + 1);
  Value targets = Value::list();
  for (const Value::Entry& entry : counts.entries()) targets.push(entry.key);
  Value snapshot = Value::map(
      {{"schema_version", "1.7"},
       {"captured_at", format_utc(unix_seconds())},
       {"partial", true},
       {"partial_reasons",
        Value::List{"Python and the GPU libraries are not loaded to ask for their versions"}},
       {"rocm", Value::map({{"version", node["rocm_version"]},
                            {"version_dev", nullptr},
                            {"kmd_version", node["gpu_vendor"] == "amd" ? node["gpu_driver"] : Value()}})},
       {"gpu_arch", Value::map({{"agent_count", node["gpu_models"].items().size()},
                                {"gfx_targets", targets},
                                {"agent_arch_counts", counts}})},
       {"runtime_context", Value::map({{"type", node["in_container"].boolean() ? "docker" : "baremetal"},
                                       {"python_env", nullptr},
                                       {"venv_path", node["variables"]["VIRTUAL_ENV"]},
                                       {"conda_env_name", node["variables"]["CONDA_DEFAULT_ENV"]}})},
       {"host", Value::map({{"kernel_release", node["kernel_release"]},
                            {"kernel_version", node["kernel_version"]},
                            {"machine", node["machine"]},
                            {"glibc_version", nullptr},
                            {"system", node["system"]}})},
       {"nics", node["network_cards"]},
       {"env_vars", node["variables"]}});
  for (const char* unknown : {"system_health",
                              "hip",
                              "hipblaslt",
                              "rocblas",
                              "composable_kernel",
                              "tensile",
                              "triton",
                              "fbgemm",
                              "aiter",
                              "aotriton",
                              "miopen",
                              "rccl",
                              "docker",
                              "python_version",
                              "pytorch_version",
                              "pytorch_build",
                              "pytorch_sdpa",
                              "build_system",
                              "library_introspection",
                              "library_introspection_alternates"}) {
    snapshot.set(unknown, nullptr);
  }
  return snapshot;
}

Value local_snapshot() { return snapshot_value(launch::environment_snapshot(current_environment())); }

Value environment_value(const Cell& cell) {
  Value descriptor = Value::map({{"name", cell.environment_name},
                                 {"docker", nullptr},
                                 {"venv", nullptr},
                                 {"source_package", cell.environment.source},
                                 {"inline", cell.is_inline}});
  for (const auto& [field, value] : cell.environment.fields) descriptor.set(field, value);
  return descriptor;
}

}  // namespace paceline::aorta
