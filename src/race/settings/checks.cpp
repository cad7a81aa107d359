#include "race/settings/checks.h"

#include <array>

#include "base/lists.h"
#include "job/fields.h"

namespace paceline::race {
namespace {

const EnumNames<Check> kChecks = {"node-check", "link-check"};
const EnumNames<Measure> kMeasures = {"compute", "memory", "bandwidth", "latency"};

constexpr std::int64_t kLeastKib = 128;
/// The GPUs' kernels number a buffer's words in 32 bits.
constexpr std::int64_t kMostKib = std::int64_t{4} << 20;
constexpr double kLargestFactor = 100;

/// Reads one of the `allowed` values of an enum.
template <typename Enum, typename Name>
Enum read_among(const Field& field, const std::vector<Enum>& allowed, Name name) {
  return allowed[field.choice(mapped(allowed, name))];
}

CheckFault read_check_fault(Check check, const Field& field) {
  std::vector<std::string> keys = {"kind", "host", "measure", "gpu", "factor", "probability"};
  if (check == Check::kLink) keys.emplace_back("peer");
  field.allow_only(keys);
  const auto named = [](auto each) { return name_of(each); };
  using enum FaultKind;
  using enum Measure;
  CheckFault fault{.kind = read_among(field.at("kind"), std::vector{kSlow, kBitFlip, kCrash, kHang}, named),
                   .aim = read_aim(field),
                   .probability = read_probability(field)};
  if (const auto measure = field.find("measure")) {
    fault.measure = read_among(
        *measure, check == Check::kNode ? std::vector{kCompute, kMemory} : std::vector{kBandwidth, kLatency},
        named);
  }
  if (const auto gpu = field.find("gpu")) fault.gpu = gpu->small_integer();
  if (const auto factor = field.find("factor")) {
    if (fault.kind != kSlow) factor->fail("only a fault of kind slow has a factor");
    fault.factor = factor->number();
    if (fault.factor <= 1 || fault.factor > kLargestFactor)
      factor->fail("expected a number above 1, and at most 100");
  }
  return fault;
}

}  // namespace

const std::string& name_of(Check check) { return kChecks[check]; }
const std::string& name_of(Measure measure) { return kMeasures[measure]; }
std::optional<Check> find_check(std::string_view workload) { return kChecks.find(workload); }

CheckConfig read_check_config(Check check, const Field& root) {
  CheckConfig config;
  if (root.value().is_null()) return config;
  std::vector<std::string> keys = {"duration", "size_kib", "inject"};
  if (check == Check::kLink) extend(keys, {"transport", "timeout"});
  root.allow_only(keys);
  if (const auto duration = root.find("duration")) config.seconds = duration->duration();
  if (const auto size = root.find("size_kib")) config.bytes = size->integer(kLeastKib, kMostKib) * 1024;
  if (const auto timeout = root.find("timeout")) config.timeout_seconds = timeout->duration();
  if (const auto transport = root.find("transport")) {
    using enum TransportKind;
    config.transport =
        std::array{kAuto, kTcp, kNccl, kNccl}[transport->choice({"auto", "tcp", "nccl", "rccl"})];
  }
  if (const auto inject = root.find("inject")) {
    for (const Field& fault : one_or_more(*inject)) config.inject.push_back(read_check_fault(check, fault));
  }
  return config;
}

}  // namespace paceline::race
