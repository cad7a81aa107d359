#pragma once

#include <cstdint>
#include <string_view>

#include "base/files.h"
#include "trace/table.h"

// This header writes an event table as a timeline for a viewer.
namespace paceline::trace {

/// ExportFormat names the file formats.
enum class ExportFormat : std::uint8_t { kPerfetto, kChromeJson };

/// Near the start of exported JSON, so that it is not taken for a PyTorch trace when it is saved beside some.
inline constexpr std::string_view kExporterMark = R"("exporter":"paceline")";

/// From the extension. Throws InputError for one that names no format.
ExportFormat export_format_of(const fs::path& output);

/// Exported counts what was written.
struct Exported {
  std::uint64_t spans = 0;
  std::uint64_t open_spans = 0;
  std::uint64_t flows = 0;
  std::uint64_t counters = 0;
  std::uint64_t bytes = 0;
};

/// Writes the table for a viewer, with its times as they are. It first adds to the table what only a viewer
/// needs, such as the byte counters. The file appears whole or not at all; throws RunError.
Exported export_trace(EventTable& table, ExportFormat format, const fs::path& output);

}  // namespace paceline::trace
