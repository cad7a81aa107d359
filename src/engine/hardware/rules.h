#pragma once

#include <string>
#include <vector>

#include "base/value.h"
#include "job/hardware_note.h"

// This header gives data/hardware.yaml, and weighs notes by it.
namespace paceline::engine {

inline constexpr const char* kIgnoreAction = "ignore";

const Value& hardware_rules();

/// 0 for what was not read, 1 for what can be ignored, and so on upwards.
int severity_of(const HardwareNote& note);
/// Whether the note calls for anything to be done.
bool needs_action(const HardwareNote& note);
/// Whether it calls for the node to be drained.
bool is_serious(const HardwareNote& note);
/// Whether it tells of something that happened during the trial, and so is not older.
bool is_event(const HardwareNote& note);
/// Whether it is serious, happened during the trial, and can end a job.
bool is_serious_fault(const HardwareNote& note);

/// The sentence that says what to do. Empty for what was not read.
std::string advice_on(const HardwareNote& note);
/// "node3: GPU 5 throttled for 80% of the trial, as it was too hot [inspect-hardware]"
std::string hardware_text(const HardwareNote& note);

/// Puts the most serious first, and keeps the order among equals.
void sort_by_severity(std::vector<HardwareNote>& notes);

}  // namespace paceline::engine
