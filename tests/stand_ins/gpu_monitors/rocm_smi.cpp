// The real header keeps the signatures and the constants honest.
#include <rocm_smi/rocm_smi.h>

#include "devices.h"

using namespace stand_in;

rsmi_status_t rsmi_init(uint64_t) { return RSMI_STATUS_SUCCESS; }

rsmi_status_t rsmi_num_monitor_devices(uint32_t* count) {
  *count = kDevices;
  return RSMI_STATUS_SUCCESS;
}

rsmi_status_t rsmi_status_string(rsmi_status_t, const char** text) {
  *text = "GPU is lost";
  return RSMI_STATUS_SUCCESS;
}

rsmi_status_t rsmi_dev_busy_percent_get(uint32_t device, uint32_t* percent) {
  *percent = kBusyPercent;
  return fails_now(device) ? RSMI_STATUS_FILE_ERROR : RSMI_STATUS_SUCCESS;
}

rsmi_status_t rsmi_dev_power_ave_get(uint32_t device, uint32_t, uint64_t* microwatts) {
  *microwatts = uint64_t{kWatts} * 1'000'000;
  return device == kWithoutPower ? RSMI_STATUS_NOT_SUPPORTED : RSMI_STATUS_SUCCESS;
}

/// The first device has only a junction sensor, and the others only one at the edge.
rsmi_status_t rsmi_dev_temp_metric_get(uint32_t device, uint32_t sensor, rsmi_temperature_metric_t metric,
                                       int64_t* millidegrees) {
  *millidegrees = int64_t{kDegrees} * 1000;
  const bool present = sensor == (device == 0 ? RSMI_TEMP_TYPE_JUNCTION : RSMI_TEMP_TYPE_EDGE);
  return present && metric == RSMI_TEMP_CURRENT ? RSMI_STATUS_SUCCESS : RSMI_STATUS_NOT_SUPPORTED;
}

rsmi_status_t rsmi_dev_memory_usage_get(uint32_t, rsmi_memory_type_t type, uint64_t* bytes) {
  *bytes = type == RSMI_MEM_TYPE_VRAM ? kUsedBytes : 1;
  return RSMI_STATUS_SUCCESS;
}
