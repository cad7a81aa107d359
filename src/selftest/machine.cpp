#include "selftest/machine.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"

namespace paceline::selftest {
namespace {

bool is_pytorch(Platform platform) { return platform == kPytorchNccl || platform == kPytorchGloo; }
bool is_on_path(const char* name) { return find_program(name).has_value(); }

const char* transport_of(Platform platform) {
  return platform == kNccl || platform == kPytorchNccl ? "nccl"
         : platform == kMpi                            ? "mpi"
         : platform == kTcp                            ? "tcp"
                                                       : "gloo";
}

constexpr std::string_view kVariables =
#include "data/selftest_variables.yaml.inc"
    ;

Value variable_groups() { return parse_yaml(kVariables, "data/selftest_variables.yaml"); }

Value variables_for(Platform platform) {
  const Value groups = variable_groups();
  const Value variables = merged(groups["all"], groups[transport_of(platform)]);
  return is_pytorch(platform) ? merged(variables, groups["pytorch"]) : variables;
}

}  // namespace

void isolate_environment() {
  const Value groups = variable_groups();
  for (const auto& [name, value] : current_environment()) {
    for (const Value& pattern : groups["unset"].items()) {
      if (fnmatch(pattern.text().c_str(), name.c_str(), 0) == 0) unsetenv(name.c_str());
    }
  }
  setenv("PACELINE_HISTORY", "off", /*replace=*/1);
}

const Value& Machine::probe(const std::string& name, const std::vector<std::string>& command) {
  // The first entry stands if the wait is cut short, so that later checks do not wait again.
  const auto [entry, is_new] =
      probes_.try_emplace(name, Value::map({{"error", "it gave no answer in time"}}));
  if (is_new) {
    const Program& program = programs_.run(command, folder_ / name);
    const std::string output = program.output();
    // A library may print lines of its own first.
    const std::string_view answer = split(trim(output), '\n').back();
    entry->second =
        program.status->ok() && answer.starts_with('{')
            ? parse_json(answer, name + ".out")
            : Value::map({{"error", "it " + program.status->describe() + ": " + program.last_words()}});
  }
  return entry->second;
}

const Value& Machine::native_probe() {
  const Value& found = probe("libraries", {installation_.native_job, "probe"});
  if (!found["error"].is_null())
    throw RunError("the job that looks for GPUs failed: " + found["error"].text());
  return found;
}

const Value& Machine::pytorch_probe() {
  return probe("pytorch", {"python3", installation_.pytorch_job, "probe"});
}

int Machine::gpus(Platform platform) {
  if (platform != kNccl && platform != kPytorchNccl) return 0;
  return static_cast<int>((platform == kNccl ? native_probe() : pytorch_probe())["gpus"].integer());
}

std::optional<std::string> Machine::lack(Platform platform) {
  if (is_pytorch(platform)) {
    if (!is_on_path("python3")) return "no python3 on PATH";
    const Value& found = pytorch_probe();
    const std::string error = found["error"].is_null() ? "" : found["error"].text();
    if (error.ends_with("No module named 'torch'")) return "python3 has no PyTorch";
    if (!error.empty()) throw RunError("PyTorch does not load: " + error);
    if (platform == kPytorchNccl && gpus(platform) == 0) return "PyTorch has no GPU";
    if (platform == kPytorchGloo && !found["gloo"].boolean())
      return "this PyTorch has no flight recorder for Gloo";
  } else if (platform == kNccl) {
    const Value& found = native_probe();
    for (const char* reason : {"no_runtime", "no_library"}) {
      if (!found[reason].is_null()) return found[reason].text();
    }
    if (gpus(platform) == 0) return "no GPU";
  } else if (platform == kMpi) {
    if (!is_on_path("mpirun")) return "no mpirun on PATH";
    if (!native_probe()["no_mpi"].is_null()) return "no MPI library on the library path";
  }
  return std::nullopt;
}

std::string Machine::describe(Platform platform) {
  std::string library = is_pytorch(platform) ? "PyTorch " + pytorch_probe()["version"].text() + ", " : "";
  if (const std::int64_t version = platform == kNccl ? native_probe()["version"].integer() : 0;
      version != 0) {
    library = fmt::format("{} {}.{}.{}, ", native_probe()["library"].text() == "rccl" ? "RCCL" : "NCCL",
                          version / 10000, version / 100 % 100, version % 100);
  }
  const int used = std::min(gpus(platform), kRanks);
  return fmt::format("{}{} ranks on {}", library, kRanks, used == 0 ? "the CPU" : count_of(used, "GPU"));
}

Value Machine::experiment(Platform platform, int ranks) {
  Value variables = variables_for(platform);
  if (gpus(platform) > 0 && gpus(platform) < ranks) {
    // NCCL refuses two ranks on one GPU of one host. Ranks that claim different hosts meet over sockets.
    variables.set("NCCL_HOSTID", Value::map({{"expand", "paceline-selftest-${RANK}"}}));
    variables.set("NCCL_NVLS_ENABLE", "0").set("NCCL_MNNVL_ENABLE", "0");
  }
  // The time limit is for a job whose self-test was killed.
  Value experiment =
      Value::map({{"name", "selftest"}, {"ranks", ranks}, {"timeout", "10m"}, {"env", variables}});
  if (platform == kMpi) experiment.set("launcher", "mpirun");
  return experiment;
}

Value Machine::job_experiment(Platform platform, const std::vector<std::string>& steps) {
  std::vector<std::string> command = {installation_.native_job};
  if (is_pytorch(platform)) command = {"python3", installation_.pytorch_job};
  command.insert(command.end(), {transport_of(platform), std::to_string(kCulprit)});
  command.insert(command.end(), steps.begin(), steps.end());
  return experiment(platform, kRanks).set("command", command);
}

Value Machine::race_experiment(Platform platform, bool planted) {
  Value config = Value::map({{"transport", transport_of(platform)},
                             {"iterations", 4},
                             {"gemm_size", 128},
                             {"gemm_layers", 3},
                             {"h2d_tensor_size", 100'000}});
  if (platform == kNccl && !native_probe()["no_blas"].is_null()) config.set("simulate_compute", false);
  Value cases = Value::list();
  for (const auto& [mode, fault] :
       {std::pair{"default", "bit_flip"}, {"ddp", "stale"}, {"fsdp", "misroute"}}) {
    Value own = Value::map({{"mode", mode}});
    if (planted) own.set("inject", Value::map({{"kind", fault}, {"rank", kCulprit}}));
    cases.push(Value::map({{"name", mode}, {"config", own}}));
  }
  // race shares a GPU only when it sees just one.
  const int ranks = gpus(platform) > 1 ? std::min(gpus(platform), kRanks) : kRanks;
  return experiment(platform, ranks).set("workload", "race").set("config", config).set("cases", cases);
}

}  // namespace paceline::selftest
