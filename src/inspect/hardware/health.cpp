#include "inspect/hardware/health.h"

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "base/text.h"

namespace paceline::inspect {
namespace {

/// One or two readings would turn an instant's slowdown into half of the trial.
constexpr int kFewestReadingsOfThrottling = 4;

template <typename Map>
Value entries_value(const Map& map) {
  return Value::map(
      mapped(map, [](const auto& each) { return Value::Entry{Value(each.first).text(), each.second}; }));
}

Value device_value(const Device& device) {
  return without_empty({{"name", device.name},
                        {"type", device.is_gpu ? "gpu" : "port"},
                        {"address", device.address},
                        {"unused", device.is_in_use ? Value() : Value(true)},
                        {"facts", entries_value(device.facts)},
                        {"earlier_facts", entries_value(device.earlier_facts)},
                        {"counters", entries_value(device.counters)},
                        {"throttled", entries_value(device.throttled)},
                        {"xids", entries_value(device.xids)}});
}

Device device_from(const Value& stored) {
  Device device{.name = stored["name"].text(),
                .is_gpu = stored["type"].text() == "gpu",
                .address = stored["address"].text(),
                .is_in_use = !stored["unused"].boolean()};
  for (const auto& [key, value] : stored["facts"].entries()) device.facts[key] = value.text();
  for (const auto& [key, value] : stored["earlier_facts"].entries()) device.earlier_facts[key] = value.text();
  for (const auto& [key, value] : stored["counters"].entries()) device.counters[key] = value.integer();
  for (const auto& [key, value] : stored["throttled"].entries())
    device.throttled[key] = std::clamp(value.number(), 0.0, 1.0);
  for (const auto& [key, value] : stored["xids"].entries()) {
    if (const auto code = parse_integer(key))
      device.xids[static_cast<int>(*code)] = static_cast<int>(value.integer());
  }
  return device;
}

Device change_between(const Device& first, const Device& last) {
  Device change = first;
  change.counters.clear();
  for (const auto& [key, value] : last.facts) {
    const std::string earlier = first.fact(key);
    // Some GPUs narrow their link when they are idle, so only the widest that was seen counts.
    if (earlier == value || (key == "pcie_width" && parse_integer(value) < parse_integer(earlier))) continue;
    change.facts[key] = value;
    change.earlier_facts[key] = earlier;
  }
  for (const auto& [key, total] : last.counters) {
    const auto earlier = first.counters.find(key);
    // A total that fell was reset, and tells nothing.
    if (earlier != first.counters.end() && total > earlier->second)
      change.counters[key] = total - earlier->second;
  }
  return change;
}

}  // namespace

std::string Device::fact(const std::string& key) const {
  const auto found = facts.find(key);
  return found == facts.end() ? "" : found->second;
}

void Health::miss(const std::string& what) {
  if (std::ranges::count(unread, what) == 0) unread.push_back(what);
}

void Health::add(const Health& other) {
  extend(devices, other.devices);
  for (const std::string& what : other.unread) miss(what);
  silent_seconds = std::max(silent_seconds, other.silent_seconds);
}

Value to_value(const Health& health) {
  return without_empty({{"devices", mapped(health.devices, device_value)},
                        {"unread", health.unread},
                        {"silent_seconds", health.silent_seconds}});
}

Health health_from(const Value& stored) {
  Health health{.devices = mapped(stored["devices"].items(), device_from),
                .unread = texts_of(stored["unread"])};
  if (stored["silent_seconds"].is_number()) health.silent_seconds = stored["silent_seconds"].number();
  return health;
}

void HealthTally::add(const Health& reading, double now, bool is_full) {
  const double interval = readings_ == 0 ? 0 : now - last_time_;
  ++readings_;
  last_time_ = now;
  for (const Device& device : reading.devices) {
    Device& sum = sums_[device.name];
    for (const auto& [reason, share] : device.throttled) sum.throttled[reason] += share * interval;
    for (const auto& [code, count] : device.xids) sum.xids[code] += count;
  }
  for (const std::string& what : reading.unread) gaps_.miss(what);
  if (!is_full) return;
  if (is_empty()) first_ = reading;
  ++full_readings_;
  last_ = reading;
}

Health HealthTally::over(double seconds) const {
  Health health = gaps_;
  for (const Device& first : first_.devices) {
    const auto last = std::ranges::find(last_.devices, first.name, &Device::name);
    Device& device = health.devices.emplace_back(
        change_between(first, last == last_.devices.end() ? Device{.facts = {{"lost", "yes"}}} : *last));
    const Device& sum = sums_.at(first.name);
    device.xids = sum.xids;
    device.throttled.clear();
    if (readings_ < kFewestReadingsOfThrottling && !sum.throttled.empty()) {
      health.miss("throttling (the trial was too short)");
      continue;
    }
    for (const auto& [reason, time] : sum.throttled)
      device.throttled[reason] = std::round(std::min(time / seconds, 1.0) * 1000) / 1000;
  }
  return health;
}

}  // namespace paceline::inspect
