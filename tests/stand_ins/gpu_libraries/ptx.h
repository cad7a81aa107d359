#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace stand_in {

/// A PtxKernel interprets one entry of a PTX module. It knows only the instructions that node-check uses, and
/// ends the process at any other.
class PtxKernel {
 public:
  PtxKernel(const std::string& module, const std::string& name);

  /// `arguments` has the address of each parameter's value, as in a launch.
  void run(unsigned block, unsigned thread, void** arguments) const;

 private:
  using Registers = std::vector<std::uint64_t>;
  struct Instruction {
    std::string name;
    /// The register of the predicate, or -1.
    int guard = -1;
    std::vector<int> operands;
  };

  int register_of(const std::string& word);
  static void execute(const Instruction& instruction, Registers& registers);

  std::map<std::string, int> names_;
  /// Constants and labels are registers too, and start with their values.
  Registers initial_;
  /// Each parameter's register and bytes.
  std::vector<std::pair<int, std::size_t>> parameters_;
  std::vector<Instruction> program_;
};

}  // namespace stand_in
