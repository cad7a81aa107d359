#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "trace/export/export.h"

// Reads exported files back as a viewer would. It shares no code with the exporter, and
// throws std::runtime_error for whatever a viewer would reject or draw wrongly.
namespace paceline::testing {

struct Slice {
  std::string process;
  std::string track;
  std::string name;
  std::string category;
  std::int64_t begin = 0;
  /// Nothing when it is open.
  std::optional<std::int64_t> end;
  std::size_t depth = 0;
  /// As text.
  std::map<std::string, std::string> arguments;
  std::vector<std::uint64_t> flows;
  /// In JSON only.
  std::int64_t pid = 0;
  std::int64_t tid = 0;
};

struct CounterTrack {
  std::string unit;
  std::vector<std::pair<std::int64_t, double>> samples;
};

struct Timeline {
  /// In the order of the file.
  std::vector<Slice> slices;
  /// By "PROCESS/NAME".
  std::map<std::string, CounterTrack> counters;

  std::vector<Slice> named(const std::string& name) const;
};

Timeline decode_perfetto(const fs::path& path);
Timeline decode_chrome_json(const fs::path& path);

Timeline export_and_decode(trace::EventTable& table,
                           trace::ExportFormat format = trace::ExportFormat::kPerfetto);

/// The warnings and notes, a line each.
std::string messages_of(const trace::EventTable& table);

}  // namespace paceline::testing
