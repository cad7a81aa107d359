#pragma once

#include <optional>
#include <string>
#include <string_view>

// This header reads what GPUs' drivers write to the kernel's log.
namespace paceline::inspect {

/// An XidLine is an error of an NVIDIA GPU (an Xid), or of an NVSwitch (an SXid).
struct XidLine {
  bool is_switch = false;
  int code = 0;
  std::string address;
  /// The process that the driver was serving, if it says. That may be a bystander, such as nvidia-smi.
  std::string process;
  /// Whether the line calls the error fatal or not fatal. Only switches and NVLinks say.
  std::optional<bool> is_fatal;
};

std::optional<XidLine> parse_xid(std::string_view line);

/// The first PCI address in a text, in lower case and without its function: "0000:9b:00". Empty if none.
std::string pci_address_in(std::string_view text);

}  // namespace paceline::inspect
