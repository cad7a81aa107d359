#include "trace/export/export.h"

#include <fmt/core.h>

#include "base/command.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "trace/analysis/align.h"
#include "trace/readers/load.h"

namespace paceline::cli {
namespace {

/// PyTorch's traces and flight-recorder dumps also end in .json, and cannot be made again.
void refuse_to_overwrite_a_trace(const fs::path& output) {
  std::error_code ignored;
  if (!fs::is_regular_file(output, ignored)) return;
  try {
    trace::load(output, {.timeline = false});
  } catch (const InputError&) {
    return;
  }
  throw InputError(output.string() + " is a recorded trace, and would be lost; give -o another name");
}

void say(std::string_view kind, const std::string& message) {
  fmt::print(stderr, "{}: {}\n", kind, printable(message));
}

void describe(const trace::Alignment& alignment) {
  const auto duration = [](trace::Nanoseconds time) { return format_duration(trace::to_seconds(time)); };
  if (alignment.corrected > 0) {
    const std::string error =
        alignment.remaining_error ? ", to within " + duration(*alignment.remaining_error) : "";
    say("note", fmt::format("Aligned {}, off by up to {}{}.", count_of(alignment.clocks, "clock"),
                            duration(alignment.largest_offset), error));
  }
  if (alignment.unlinked > 0) {
    say("note", fmt::format("Left {} as recorded, for want of a synchronising collective with the rest.",
                            count_of(alignment.unlinked, "clock")));
  }
}

int run_export(const Arguments& arguments) {
  const fs::path output = *arguments.value("--output");
  const trace::ExportFormat format = trace::export_format_of(output);
  refuse_to_overwrite_a_trace(output);
  const trace::ReadOptions options{.internal_frames = arguments.has("--internal-frames"),
                                   .npkit_header = arguments.value("--npkit-header").value_or("")};
  trace::EventTable table = trace::load(*arguments.value("PATH"), options);
  for (const std::string& warning : table.warnings()) say("warning", warning);
  for (const std::string& note : table.notes) say("note", note);
  describe(trace::align_clocks(table));

  const trace::Exported exported = trace::export_trace(table, format, output);
  const auto count = [](std::uint64_t number, const char* noun) {
    return count_of(static_cast<std::int64_t>(number), noun);
  };
  fmt::print("{}: {}, {}{}, {}, {}, {}\n", printable(output.string()), count(table.ranks.size(), "rank"),
             count(exported.spans, "span"),
             exported.open_spans > 0 ? fmt::format(" ({} open)", exported.open_spans) : "",
             count(exported.flows, "flow"), count(exported.counters, "counter"),
             format_bytes(static_cast<double>(exported.bytes)));
  return kExitGood;
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .summary = "Write any trace or dump as a timeline for the Perfetto viewer",
      .options = {{.names = "PATH",
                   .value_name = "PATH",
                   .help = "A trace file, a folder of them or a trial's folder",
                   .required = true},
                  {.names = "-o,--output",
                   .value_name = "FILE",
                   .help = "FILE.pftrace for Perfetto's protobuf, FILE.json for Chrome JSON",
                   .required = true},
                  {.names = "--npkit-header",
                   .value_name = "FILE",
                   .help = "The npkit_event.h of the library that wrote an NPKit dump"},
                  {.names = "--internal-frames", .help = "Show the tracer's own frames in sampled stacks"}},
      .footer = "Open the file at https://ui.perfetto.dev.",
      .run = run_export};
}

}  // namespace paceline::cli
