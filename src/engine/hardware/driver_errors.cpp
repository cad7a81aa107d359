#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "engine/hardware/node_notes.h"
#include "engine/hardware/rules.h"
#include "inspect/hardware/kernel_lines.h"

namespace paceline::engine {
namespace {

const Value& rule_for_xid(const inspect::XidLine& xid) {
  if (xid.is_switch) return hardware_rules()["sxids"];
  for (const Value& rule : hardware_rules()["xids"].items()) {
    if (std::ranges::count(rule["codes"].items(), xid.code, &Value::integer) > 0) return rule;
  }
  return hardware_rules()["other_xids"];
}

/// A DriverErrors counts each error of each device once, however many lines repeat it.
class DriverErrors {
 public:
  explicit DriverErrors(const NodeReadings& node) : node_(node) {}

  void read_line(std::string_view line) {
    if (const auto xid = inspect::parse_xid(line)) {
      // A switch follows each error with lines of data, which do not say whether it is fatal.
      if (!xid->is_switch || xid->is_fatal) add_xid(*xid, 1);
      return;
    }
    const std::string lower = lowercase(line);
    const auto is_said = [&](const Value& words) { return lower.find(words.text()) != std::string::npos; };
    for (const Value& rule : hardware_rules()["kernel_lines"].items()) {
      if (std::ranges::none_of(rule["words"].items(), is_said)) continue;
      add(inspect::pci_address_in(line),
          {"", rule["kind"].text(), rule["text"].text(), rule["action"].text()}, 1);
      return;
    }
  }

  void add_announced_xids() {
    for (const inspect::Device& gpu : node_.health.devices) {
      const std::string address = inspect::pci_address_in(gpu.address);
      for (const auto& [code, count] : gpu.xids) {
        if (!logged_xids_.contains({address, code})) add_xid({.code = code, .address = address}, count);
      }
    }
  }

  std::vector<HardwareNote> notes() const {
    std::vector<HardwareNote> notes;
    for (const Counted& each : counted_) {
      HardwareNote& note = notes.emplace_back(each.note);
      if (!each.process.empty()) note.text += ", in the process " + each.process;
      if (each.count > 1) note.text += fmt::format(", {} times", each.count);
    }
    return notes;
  }

 private:
  struct Counted {
    HardwareNote note;
    std::string process;
    int count = 0;
  };

  void add_xid(const inspect::XidLine& xid, int count) {
    const Value& rule = rule_for_xid(xid);
    const bool is_harmless = xid.is_fatal == false;
    const std::string action = is_harmless ? kIgnoreAction : rule["action"].text();
    const std::string text = fmt::format("logged {} {}, {}", xid.is_switch ? "SXid" : "Xid", xid.code,
                                         is_harmless ? "a non-fatal error" : rule["text"].text());
    logged_xids_.insert({xid.address, xid.code});
    // When the hardware fails, the driver names whichever process asked it next.
    add(xid.address, {"", xid.is_switch ? "sxid" : "xid", text, action}, count,
        action == "check-application" ? xid.process : "");
  }

  /// The note's text says what the device did, and gains the device's name here.
  void add(const std::string& address, HardwareNote note, int count, const std::string& process = "") {
    const std::vector<inspect::Device>& devices = node_.health.devices;
    const auto gpu = std::ranges::find_if(devices, [&](const inspect::Device& each) {
      return !address.empty() && inspect::pci_address_in(each.address) == address;
    });
    const bool are_gpus_listed = std::ranges::any_of(devices, &inspect::Device::is_gpu);
    const bool is_switch = note.kind == "sxid";
    std::string name = is_switch ? "an NVSwitch" : gpu == devices.end() ? "a GPU" : gpu->name;
    if (!address.empty()) name += " (" + address + ")";
    const bool is_placed = !is_switch && !address.empty() && are_gpus_listed;
    if (!node_.has_gpus || (is_placed && (gpu == devices.end() || !gpu->is_in_use))) {
      name += " is not the job's but";
      note.kind = "bystander";
      note.action = kIgnoreAction;
    }
    note.host = node_.host;
    note.text = name + " " + note.text;
    const auto [place, is_new] = places_.emplace(note.text, counted_.size());
    if (is_new) counted_.push_back({std::move(note), process});
    counted_[place->second].count += count;
  }

  const NodeReadings& node_;
  std::vector<Counted> counted_;
  /// Indexes into `counted_`, by the note's text.
  std::map<std::string, std::size_t> places_;
  std::set<std::pair<std::string, int>> logged_xids_;
};

}  // namespace

std::vector<HardwareNote> notes_on_driver_errors(const NodeReadings& node) {
  DriverErrors errors(node);
  for (const std::string_view line : split(node.kernel_log, '\n')) errors.read_line(line);
  errors.add_announced_xids();
  return errors.notes();
}

}  // namespace paceline::engine
