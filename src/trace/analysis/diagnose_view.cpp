#include <fmt/format.h>

#include <utility>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kLineWidth = 100;

std::string indented_paragraph(std::string_view paragraph) {
  std::string text;
  std::string line = " ";
  const std::string safe = printable(paragraph);
  for (const std::string_view word : split(safe, ' ')) {
    if (line.size() > 1 && line.size() + word.size() >= kLineWidth) text += std::exchange(line, " ") + "\n";
    line += " " + std::string(word);
  }
  return text + line + "\n";
}

std::string alignment_text(const Alignment& alignment) {
  if (!alignment.remaining_error) return "";
  std::string text = fmt::format("The {} clocks needed no correction", alignment.clocks);
  if (alignment.corrected > 0) {
    text = fmt::format("Corrected {} of {} clocks, by up to {} and {} ppm", alignment.corrected,
                       alignment.clocks, time_text(alignment.largest_offset),
                       format_number(alignment.largest_drift_ppm));
  }
  text += fmt::format("; collectives end within {} of each other.", time_text(*alignment.remaining_error));
  if (alignment.unlinked > 0) {
    text += fmt::format(" {} could not be compared with the rest.", count_of(alignment.unlinked, "clock"));
  }
  return text + "\n";
}

Value to_value(const Alignment& alignment) {
  return Value::map({{"count", alignment.clocks},
                     {"corrected", alignment.corrected},
                     {"unlinked", alignment.unlinked},
                     {"largest_offset_ns", alignment.largest_offset},
                     {"largest_drift_ppm", alignment.largest_drift_ppm},
                     {"remaining_error_ns", alignment.remaining_error}});
}

/// Empty when the evidence can tell of every kind of fault.
std::string unmeasured_text(const Diagnosis& diagnosis) {
  std::string kinds;
  for (const Unmeasured& each : diagnosis.unmeasured) {
    if (!kinds.empty()) kinds += &each == &diagnosis.unmeasured.back() ? " or " : ", ";
    kinds += fmt::format("a {}", name_of(each.kind));
  }
  if (kinds.empty()) return "";
  return fmt::format("This evidence cannot tell whether there was {}{}.",
                     diagnosis.findings.empty() ? "" : "also ", kinds);
}

}  // namespace

std::string no_finding_text(const Diagnosis& diagnosis) {
  const std::string unmeasured = unmeasured_text(diagnosis);
  return fmt::format("No finding in {}.{}{}", count_of(diagnosis.ranks, "rank"),
                     unmeasured.empty() ? "" : " ", unmeasured);
}

std::string findings_text(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) {
    const std::string hosts = finding.hosts.empty() ? "" : " on " + printable(some_of(finding.hosts));
    text += headline(finding) + hosts + "\n" + indented_paragraph(finding.evidence);
  }
  if (diagnosis.findings.empty()) {
    text = no_finding_text(diagnosis) + "\n";
  } else if (const std::string unmeasured = unmeasured_text(diagnosis); !unmeasured.empty()) {
    text += "note: " + unmeasured + "\n";
  }
  for (const std::string& note : diagnosis.notes) text += "note: " + printable(note) + "\n";
  return text;
}

std::string tables_text(const Diagnosis& diagnosis) {
  std::string text;
  for (const std::string& part : {summary_text(diagnosis.summary), gpu_shares_text(diagnosis.gpus),
                                  alignment_text(diagnosis.alignment)}) {
    if (!part.empty()) text += "\n" + part;
  }
  return text;
}

Value to_value(const Diagnosis& diagnosis) {
  Value unmeasured = Value::list();
  for (const Unmeasured& each : diagnosis.unmeasured) unmeasured.push(name_of(each.kind));
  return Value::map({{"format", 1},
                     {"source", diagnosis.source},
                     {"ranks", diagnosis.ranks},
                     {"missing_ranks", diagnosis.missing_ranks},
                     {"findings", paceline::to_value(diagnosis.findings)},
                     {"unmeasured", unmeasured},
                     {"notes", diagnosis.notes},
                     {"warnings", diagnosis.warnings},
                     {"clocks", to_value(diagnosis.alignment)},
                     {"operations", to_value(diagnosis.summary)},
                     {"gpus", to_value(diagnosis.gpus)}});
}

}  // namespace paceline::trace
