#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "inspect/python/layout.h"

// This header lists the threads that CPython knows, by the kernel's ids.
namespace paceline::inspect::python {

/// A Thread is one kernel thread's part in all interpreters.
struct Thread {
  /// It has a thread state in each interpreter that it has entered. The newest interpreter comes first.
  std::vector<Address> states;
  bool holds_gil = false;
};

/// `ids` are the process's threads as it sees them itself, and `main_id` is among them. The result is nothing
/// when the lists changed under the reader.
std::optional<std::map<int, Thread>> read_threads(Memory& memory, const Runtime& runtime,
                                                  const std::set<int>& ids, int main_id);

}  // namespace paceline::inspect::python
