#include "inspect/rights.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.h"
#include "base/process_table.h"
#include "base/text.h"

namespace paceline::inspect {
namespace {

bool descends_from_this_process(int pid) {
  for (int depth = 0; depth < 1000 && pid > 0 && pid != getpid(); ++depth)
    pid = usage_of(pid).value_or(ProcessUsage{}).parent;
  return pid == getpid();
}

std::string refusal_cause(const Rights& rights) {
  const std::string scope = "kernel.yama.ptrace_scope is " + std::to_string(rights.ptrace_scope);
  const std::string capability =
      "Paceline lacks the capability SYS_PTRACE, as in most containers. Start the container with --cap-add "
      "SYS_PTRACE, or add SYS_PTRACE to the pod's securityContext.capabilities.";
  if (rights.ptrace_scope >= 3)
    return scope + ", which forbids it to everyone. Only a reboot with a lower value changes that.";
  if (!rights.has_ptrace_capability) {
    const auto because = [&](const std::string& cause, const std::string& cure) {
      return cause + (rights.is_root ? ", and " + capability : ". " + cure);
    };
    if (!rights.is_same_user)
      return because("the process belongs to another user or group",
                     "Run Paceline as that user, or as root.");
    if (rights.ptrace_scope == 2 || (rights.ptrace_scope == 1 && !rights.is_descendant)) {
      return because(scope + (rights.ptrace_scope == 1 ? ", which lets only a process's ancestors read it"
                                                       : ", which lets only an administrator read a process"),
                     "Run Paceline as root, or have `sysctl kernel.yama.ptrace_scope=0` run on the node.");
    }
    if (!rights.is_dumpable) {
      return because("the process is not dumpable, as after a change of user or PR_SET_DUMPABLE",
                     "Run Paceline as root.");
    }
    if (rights.is_more_capable)
      return because("the process has capabilities that Paceline lacks", "Run Paceline as root.");
    // Root's own files do not show whether its process is dumpable.
    if (rights.is_root) return because("the process is not dumpable or a seccomp filter forbids it", "");
  }
  if (rights.has_seccomp_filter) {
    return "a seccomp filter or a security module forbids it. Start the container with --cap-add SYS_PTRACE, "
           "or "
           "with a seccomp profile that allows ptrace and process_vm_readv.";
  }
  return "the kernel refuses it. A security module such as SELinux (deny_ptrace) or AppArmor may be the "
         "cause, or "
         "the process may be in another user namespace.";
}

}  // namespace

Rights rights_over(int pid) {
  const std::string own = read_system_file("/proc/thread-self/status");
  const std::string other = read_system_file(process_path(pid, "status"));
  const auto capabilities = [](const std::string& status, const char* label) {
    return std::strtoull(std::string(labelled_value(status, label)).c_str(), nullptr, 16);
  };
  const auto are_all = [&](const char* label, std::int64_t id) {
    return std::ranges::all_of(split(labelled_value(other, label), '\t'),
                               [&](std::string_view each) { return parse_integer(each) == id; });
  };
  // The kernel gives the files of a process that is not dumpable to root.
  struct stat file{};
  const bool is_roots = stat(process_path(pid, "mem").c_str(), &file) == 0 && file.st_uid == 0;
  const auto scope = parse_integer(trim(read_system_file("/proc/sys/kernel/yama/ptrace_scope")));
  return {.ptrace_scope = static_cast<int>(scope.value_or(0)),
          .has_ptrace_capability = (capabilities(own, "CapEff:") >> CAP_SYS_PTRACE & 1) != 0,
          .is_root = geteuid() == 0,
          .is_same_user = are_all("Uid:", getuid()) && are_all("Gid:", getgid()),
          .is_dumpable = !is_roots || are_all("Uid:", 0),
          .is_more_capable = (capabilities(other, "CapPrm:") & ~capabilities(own, "CapPrm:")) != 0,
          .is_descendant = descends_from_this_process(pid),
          .has_seccomp_filter = labelled_value(own, "Seccomp:") == "2"};
}

std::string refusal_note(const Rights& rights) {
  return "Stacks could not be read, because " + refusal_cause(rights);
}

}  // namespace paceline::inspect
