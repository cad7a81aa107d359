#include "selftest/checks.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::selftest {
namespace {

constexpr std::array<std::pair<Platform, const char*>, 6> kPlatforms = {{{kMachine, "machine"},
                                                                         {kNccl, "nccl"},
                                                                         {kPytorchNccl, "pytorch-nccl"},
                                                                         {kTcp, "tcp"},
                                                                         {kMpi, "mpi"},
                                                                         {kPytorchGloo, "pytorch-gloo"}}};

constexpr unsigned kNative = kNccl | kTcp | kMpi;
constexpr unsigned kPytorch = kPytorchNccl | kPytorchGloo;
constexpr unsigned kGpus = kNccl | kPytorchNccl;
constexpr unsigned kJobs = kNative | kPytorch;

// "Cannot tell" is right only where the evidence may be missing: NCCL's events from the GPU are off in older
// releases and untrustworthy after some calls, and PyTorch's Gloo has no transfer times.
const std::vector<Check>& all_checks() {
  using enum Method;
  // clang-format off
  static const std::vector<Check> checks = {
      {"doctor",                   kDoctor,        kMachine},
      {"node-check",               kRunWorkload,   kMachine},
      {"link-check",               kRunWorkload,   kMachine},
      {"healthy",                  kTraceHealthy,  kJobs & ~kNccl, healthy_steps(kTcp)},
      {"healthy",                  kTraceHealthy,  kNccl,          healthy_steps(kNccl)},
      {"healthy-all-events",       kTraceHealthy,  kNccl,          {"collectives"}, "", 0, {"--nccl-events", "all"}},
      {"telemetry",                kReadTelemetry, kNccl | kTcp,  {"warm-up", "hold-memory"}, "", kNccl},
      {"times",                    kCompareTimes,  kNative, {"time-calls", "all-to-all", "time-calls"}, "", kNccl},
      {"times-in-graphs",          kCompareTimes,  kNccl,   {"warm-up", "time-replays", "time-calls"}, "", kNccl},
      {"sleeping-host",            kDiagnoseLive,  kJobs,   {"warm-up", "sleep"}, "hang"},
      {"sleeping-host-in-graph",   kDiagnoseLive,  kNccl,   {"warm-up", "graph", "sleep"}, "hang", kNccl},
      {"stuck-device",             kDiagnoseLive,  kNative | kGpus, {"warm-up", "block-device"}, "hang", kGpus},
      {"stuck-after-all-to-all",   kDiagnoseLive,  kNative | kGpus, {"all-to-all", "warm-up", "block-device"},
                                                   "hang", kGpus},
      {"wrong-collective",         kDiagnoseLive,  kJobs,   {"warm-up", "stray"}, "mismatch"},
      {"killed-rank",              kDiagnoseEnded, kJobs,   {"warm-up", "die"}, "crash"},
      {"straggler",                kDiagnoseEnded, kJobs,   {"warm-up", "lag"}, "straggler", kGpus | kPytorch},
      {"hang-timeout",             kHangTimeout,   kJobs,   {"warm-up", "sleep"}, "hang"},
      {"watchdog",                 kDiagnoseEnded, kPytorch, {"warm-up", "set-timeout", "sleep"}, "hang"},
      {"flight-recorder",          kDiagnoseDumps, kPytorch, {"warm-up", "dump-later", "sleep"}, "hang"},
      {"race-clean",               kRace,          kNative},
      {"race-planted",             kRace,          kNative, {}, "corruption"}};
  // clang-format on
  return checks;
}

}  // namespace

std::string name_of(Platform platform) {
  return std::ranges::find(kPlatforms, platform, &std::pair<Platform, const char*>::first)->second;
}

std::string PlannedCheck::name() const { return name_of(platform) + "/" + check->name; }

std::vector<PlannedCheck> plan_checks(const std::vector<std::string>& prefixes) {
  std::vector<PlannedCheck> plan;
  std::vector<std::string> names;
  for (const auto& [platform, name] : kPlatforms) {
    for (const Check& check : all_checks()) {
      if ((check.platforms & platform) == 0) continue;
      const PlannedCheck planned{platform, &check};
      names.push_back(planned.name());
      const auto fits = [&](const std::string& prefix) { return names.back().starts_with(prefix); };
      if (prefixes.empty() || std::ranges::any_of(prefixes, fits)) plan.push_back(planned);
    }
  }
  for (const std::string& prefix : prefixes) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(prefix); }))
      continue;
    throw InputError("no check's name begins with \"" + printable(prefix) + "\"" +
                     did_you_mean(prefix, names) +
                     "; names look like nccl/healthy, tcp/straggler or pytorch-gloo/watchdog");
  }
  return plan;
}

std::vector<std::string> healthy_steps(Platform platform) {
  if (platform == kNccl) return {"collectives", "all-to-all", "graph"};
  return {"collectives", "all-to-all"};
}

}  // namespace paceline::selftest
