#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "devices.h"

using namespace stand_in;

namespace {

constexpr int kNotSupported = 2;
constexpr int kApiFailed = 7;
constexpr int kDriverNotLoaded = 34;
constexpr std::uint32_t kUnfilled = 0xFFFF;
constexpr std::uint32_t kMillivolts = 800;

/// The first socket has two devices, and the second one.
unsigned handles[kDevices] = {0, 1, 2};

/// The ROCm release whose structs to use.
std::string_view release() {
  const char* chosen = std::getenv("STAND_IN_ROCM");
  return chosen != nullptr ? chosen : "7.0";
}

void fill(void* target, std::initializer_list<std::uint32_t> words) {
  std::memcpy(target, words.begin(), words.size() * sizeof(std::uint32_t));
}

}  // namespace

extern "C" {

int amdsmi_init(std::uint64_t flags) { return flags == 2 && release() != "none" ? 0 : kDriverNotLoaded; }

int amdsmi_get_lib_version(void* version) {
  if (release() == "5.7") fill(version, {23, 2, 0, 1});
  if (release() == "6.2") fill(version, {24, 6, 3, 0});
  if (release() == "7.0") fill(version, {26, 0, 2});
  return 0;
}

int amdsmi_status_code_to_string(int status, const char** text) {
  *text = status == kApiFailed ? "GPU is lost" : "driver not loaded";
  return 0;
}

int amdsmi_get_socket_handles(std::uint32_t* count, unsigned** sockets) {
  *count = 2;
  if (sockets == nullptr) return 0;
  sockets[0] = &handles[0];
  sockets[1] = &handles[2];
  return 0;
}

int amdsmi_get_processor_handles(unsigned* socket, std::uint32_t* count, unsigned** devices) {
  *count = *socket == 0 ? 2 : 1;
  for (std::uint32_t place = 0; devices != nullptr && place < *count; ++place)
    devices[place] = socket + place;
  return 0;
}

int amdsmi_get_gpu_activity(const unsigned* device, void* usage) {
  fill(usage, {kBusyPercent, 5, kUnfilled});
  return fails_now(*device) ? kApiFailed : 0;
}

/// Like the real library, it succeeds even where it has no reading.
int amdsmi_get_power_info(const unsigned* device, void* info) {
  const std::uint32_t average = *device == kWithoutPower ? kUnfilled : kWatts;
  if (release() == "5.7") fill(info, {average, kMillivolts, kMillivolts});
  if (release() == "6.2") fill(info, {kUnfilled, average, kMillivolts, kMillivolts});
  if (release() == "7.0") fill(info, {kUnfilled, 0, kUnfilled, average, kMillivolts, 0});
  return 0;
}

int amdsmi_get_temp_metric(const unsigned* device, int sensor, int, std::int64_t* degrees) {
  *degrees = kDegrees;
  return sensor == (*device == 0 ? 1 : 0) ? 0 : kNotSupported;
}

int amdsmi_get_gpu_memory_usage(const unsigned*, int, std::uint64_t* bytes) {
  *bytes = kUsedBytes;
  return 0;
}
}
