#pragma once

#include <string>

// This header says which setting forbids reading a process.
namespace paceline::inspect {

/// Rights are the facts by which the kernel decides whether this process may read another.
struct Rights {
  /// kernel.yama.ptrace_scope, which is 0 without Yama.
  int ptrace_scope = 0;
  bool has_ptrace_capability = false;
  bool is_root = false;
  bool is_same_user = true;
  bool is_dumpable = true;
  /// The other process has a capability that this one lacks.
  bool is_more_capable = false;
  bool is_descendant = false;
  bool has_seccomp_filter = false;
};

Rights rights_over(int pid);

/// Whole sentences with the cause of a refusal and its cure.
std::string refusal_note(const Rights& rights);

}  // namespace paceline::inspect
