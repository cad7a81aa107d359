#include "engine/hardware/node_notes.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "engine/hardware/rules.h"

namespace paceline::engine {
namespace {

using inspect::Device;

/// A port without a cable needs no wide link.
bool has_working_link(const Device& device) {
  return !device.fact("pcie_width").empty() && (device.is_gpu || device.fact("state") == "ACTIVE");
}

std::string device_type(const Device& device) { return device.is_gpu ? "gpu" : "port"; }

std::string link_key(const Device& device) {
  return device_type(device) + " " + device.fact("pcie_width") + " of " + device.fact("pcie_full_width");
}

/// A DeviceNotes gathers the notes on one GPU or port.
class DeviceNotes {
 public:
  DeviceNotes(const std::string& host, const Device& device, std::vector<HardwareNote>& notes)
      : host_(host), device_(device), notes_(notes) {}

  void on_flags() {
    for (const auto& [name, rule] : hardware_rules()["flags"].entries()) {
      if (device_.fact(name).empty()) continue;
      add(rule["kind"].text(), " " + rule["text"].text(), rule);
    }
  }

  void on_counters() {
    for (const auto& [name, growth] : device_.counters) {
      const Value& rule = hardware_rules()["counters"][name];
      if (rule.is_null() || growth < std::max<std::int64_t>(rule["least"].integer(), 1)) continue;
      const std::string label = rule["label"].is_null() ? name : rule["label"].text();
      add(rule["kind"].text(), fmt::format("'s count of {} grew by {}", label, growth), rule);
    }
  }

  void on_throttling(const DeviceNorms& norms) {
    for (const auto& [reason, share] : device_.throttled) {
      const Value& rule = hardware_rules()["throttling"][reason];
      const double usual = rule["beyond_peers"].boolean() ? norms.throttled(reason) : 0;
      if (rule.is_null() || share - usual < rule["least"].number()) continue;
      add("throttling",
          fmt::format(" throttled for {:.0f}% of the trial, {}", 100 * share, rule["text"].text()), rule);
    }
  }

  void on_port() {
    const auto earlier = [&](const char* key) {
      return device_.earlier_facts.contains(key) ? device_.earlier_facts.at(key) : "";
    };
    if (earlier("state") == "ACTIVE") {
      add_by_rule("port-down", " went from ACTIVE to " + device_.fact("state"));
    } else if (parse_number(earlier("rate")) > parse_number(device_.fact("rate"))) {
      add_by_rule("port-rate",
                  fmt::format(" slowed from {} to {} Gb/s", earlier("rate"), device_.fact("rate")));
    }
  }

  void on_link(const DeviceNorms& norms) {
    const std::string width = device_.fact("pcie_width");
    const std::string full = device_.fact("pcie_full_width");
    if (!has_working_link(device_) || parse_integer(width) >= parse_integer(full)) return;
    // Links that are narrow throughout were probably built so.
    if (norms.has_usual_link(device_)) return;
    add_by_rule("pcie-width", fmt::format(" has {} of its {} PCIe lanes", width, full));
  }

 private:
  void add(const std::string& kind, const std::string& predicate, const Value& rule) {
    notes_.push_back({host_, kind, device_.name + predicate, rule["action"].text()});
  }
  void add_by_rule(const std::string& kind, const std::string& predicate) {
    add(kind, predicate, hardware_rules()["rules"][kind]);
  }

  const std::string& host_;
  const Device& device_;
  std::vector<HardwareNote>& notes_;
};

}  // namespace

DeviceNorms::DeviceNorms(const std::vector<NodeReadings>& nodes) {
  std::map<std::string, std::vector<double>> shares;
  for (const NodeReadings& node : nodes) {
    for (const Device& device : node.health.devices) {
      if (!device.is_in_use) continue;
      for (const auto& [reason, share] : device.throttled) shares[reason].push_back(share);
      if (!has_working_link(device)) continue;
      ++links_[device_type(device)];
      ++links_[link_key(device)];
    }
  }
  for (auto& [reason, all] : shares) {
    std::ranges::sort(all);
    throttled_[reason] = all[(all.size() - 1) / 2];
  }
}

double DeviceNorms::throttled(const std::string& reason) const {
  return throttled_.contains(reason) ? throttled_.at(reason) : 0;
}

bool DeviceNorms::has_usual_link(const Device& device) const {
  const auto alike = links_.find(link_key(device));
  return alike != links_.end() && alike->second >= 2 && 2 * alike->second > links_.at(device_type(device));
}

std::vector<HardwareNote> notes_on_node(const NodeReadings& node, const DeviceNorms& norms) {
  std::vector<HardwareNote> notes = notes_on_driver_errors(node);
  for (const Device& device : node.health.devices) {
    if (!device.is_in_use) continue;
    DeviceNotes on_device(node.host, device, notes);
    on_device.on_flags();
    on_device.on_counters();
    on_device.on_throttling(norms);
    on_device.on_port();
    on_device.on_link(norms);
  }
  if (const auto seconds = node.health.silent_seconds) {
    notes.push_back({node.host, "driver-silent",
                     "a device's driver gave no answer for " + format_duration(*seconds),
                     hardware_rules()["rules"]["driver-silent"]["action"].text()});
  }
  sort_by_severity(notes);
  return notes;
}

}  // namespace paceline::engine
