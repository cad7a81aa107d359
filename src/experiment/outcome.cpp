#include "experiment/outcome.h"

#include <algorithm>

#include "job/fields.h"

namespace paceline {
namespace {

Value hardware_note_value(const HardwareNote& note) {
  return without_empty(
      {{"host", note.host}, {"kind", note.kind}, {"text", note.text}, {"action", note.action}});
}

Value host_facts_value(const Outcome& outcome) {
  return Value::map(mapped(
      outcome.host_facts, [](const auto& host) { return Value::Entry{host.first, map_value(host.second)}; }));
}

void read_hardware_fields(const Field& field, Outcome& outcome) {
  for (const Field& note : items_at(field, "hardware")) {
    outcome.hardware.push_back({note.value()["host"].text(), note.at("kind").text(), note.at("text").text(),
                                note.value()["action"].text()});
  }
  for (const Field& host : entries_at(field, "host_facts")) {
    auto& facts = outcome.host_facts[host.key()];
    for (const Field& fact : host.entries()) facts[fact.key()] = fact.text();
  }
}

}  // namespace

std::string_view name_of(TrialStatus status) { return kTrialStatuses[status]; }

std::optional<double> Outcome::metric(const std::string& name) const {
  const auto found = metrics.find(name);
  return found == metrics.end() ? std::nullopt : std::optional(found->second);
}

Value to_value(const Outcome& outcome) {
  const auto& exit = outcome.exit;
  return without_empty({{"status", name_of(outcome.status)},
                        {"cause", name_of(outcome.cause)},
                        {"evidence", outcome.evidence},
                        {"cut_short", outcome.cut_short},
                        {"exit_code", exit && exit->signal == 0 ? Value(exit->code) : Value()},
                        {"signal", exit && exit->signal != 0 ? Value(exit->signal) : Value()},
                        {"metrics", map_value(outcome.metrics)},
                        {"findings", list_value(outcome.findings)},
                        {"failure_detectors", outcome.detectors.failures},
                        {"error_detectors", outcome.detectors.errors},
                        {"warning_detectors", outcome.detectors.warnings},
                        {"captured", map_value(outcome.detectors.captured)},
                        {"notes", outcome.notes},
                        {"hosts", outcome.hosts},
                        {"ranks", outcome.ranks},
                        {"gpu_vendor", outcome.gpu_vendor},
                        {"redundant_variables", outcome.redundant_variables},
                        {"hardware", mapped(outcome.hardware, hardware_note_value)},
                        {"host_facts", host_facts_value(outcome)}});
}

Outcome read_outcome(const Field& field) {
  Outcome outcome{.status = kTrialStatuses.read(field.at("status")),
                  .cause = kCauseNames.read(field.at("cause")),
                  .evidence = field.value()["evidence"].text(),
                  .cut_short = field.value()["cut_short"].text(),
                  .detectors = {texts_at(field, "failure_detectors"), texts_at(field, "error_detectors"),
                                texts_at(field, "warning_detectors")},
                  .notes = texts_at(field, "notes"),
                  .hosts = texts_at(field, "hosts"),
                  .ranks = field.at("ranks").small_integer(),
                  .gpu_vendor = field.value()["gpu_vendor"].text(),
                  .redundant_variables = texts_at(field, "redundant_variables")};
  if (const auto code = field.find("exit_code")) outcome.exit = {.code = code->small_integer()};
  if (const auto signal = field.find("signal")) outcome.exit = {.signal = signal->small_integer()};
  if (const auto findings = field.find("findings")) outcome.findings = read_findings(*findings);
  for (const Field& metric : entries_at(field, "metrics")) outcome.metrics[metric.key()] = metric.number();
  for (const auto& [name, text] : field.value()["captured"].entries())
    outcome.detectors.captured[name] = text.text();
  read_hardware_fields(field, outcome);
  // Release 0.1.0 did not store `cut_short`, but its other fields show it.
  if (outcome.status == TrialStatus::kPassed && outcome.cut_short.empty()) {
    if (std::ranges::count(outcome.detectors.failures, "tier1:timeout") > 0)
      outcome.cut_short = kStoppedAtTimeLimit;
    if (!outcome.notes.empty() && outcome.notes[0].ends_with(" ended, as its dependency asks."))
      outcome.cut_short = kStoppedByDependency;
  }
  return outcome;
}

}  // namespace paceline
