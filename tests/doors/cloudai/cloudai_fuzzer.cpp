#include <cstdint>
#include <cstdlib>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "doors/cloudai/slurm/script.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace paceline;
  static const Value system_keys = parse_toml(
      "name = 's'\nscheduler = 'slurm'\ninstall_path = '/i'\noutput_path = '/o'\ndefault_partition = "
      "'p'\npartitions = []",
      "s");
  static const cloudai::System system = cloudai::read_system(Field(system_keys, "s"));
  try {
    const Value keys = parse_toml({reinterpret_cast<const char*>(data), size}, "f");
    const cloudai::Scenario scenario =
        cloudai::read_scenario(Field(keys, "f"), cloudai::tests_in(std::nullopt));
    const cloudai::ScenarioPlan plan = cloudai::make_plan(system, scenario, {}, false);
    if (cloudai::job_script(plan, plan.cases.front().runs.front()).empty()) std::abort();
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
