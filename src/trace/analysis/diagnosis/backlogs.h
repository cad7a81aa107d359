#pragma once

#include <optional>

#include "trace/analysis/diagnosis/crash.h"
#include "trace/analysis/diagnosis/hang.h"

namespace paceline::trace {

/// Corrects the searches by what PyTorch saw of each GPU, where the operations do not show that. Work that
/// stayed unfinished is a hang, and a rank that has some is neither idle nor, when it aborts, a crash of its
/// own.
void weigh_backlogs(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                    HangSearch& search, std::optional<Crash>& crash);

}  // namespace paceline::trace
