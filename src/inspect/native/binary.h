#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.h"
#include "inspect/native/registers.h"
#include "inspect/stacks.h"

struct Dwarf;
struct Dwfl;
struct Dwfl_Module;

// This header reads a program's or library's symbols, lines and rules for unwinding, through libdw.
namespace paceline::inspect::native {

/// An Operation is one step of a DWARF expression.
struct Operation {
  std::uint8_t code = 0;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
};
using Expression = std::vector<Operation>;

/// An UnwindRule says how to find the caller's registers from some instruction.
struct UnwindRule {
  /// The first instruction for which it holds.
  Address start = 0;
  /// It gives the caller's stack pointer, DWARF's "canonical frame address".
  Expression frame_address;
  /// Each says where a register is saved, and is empty when it is not.
  std::array<Expression, kRegisterCount> saved;
  bool is_outermost = false;
  bool is_signal_frame = false;
};

/// A Binary is one ELF file. It reads each table when that is first needed, and any thread may use it. It
/// finds separate debug files by build id on this machine, and never fetches one.
class Binary {
 public:
  /// Nothing when the file is not ELF. All addresses are those in the file, plus `bias`.
  static std::shared_ptr<Binary> open(Descriptor file, Address bias = 0);
  /// Nothing unless that is a regular file.
  static std::shared_ptr<Binary> open(const fs::path& path);
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;
  ~Binary();

  /// The address of the file's first byte.
  Address start() const { return start_; }
  std::string build_id();
  std::optional<Address> address_of(const std::string& symbol);
  /// The demangled name with its parameters. Empty when no symbol covers the address.
  std::string function_at(Address address);
  /// The calls that were inlined at this address, innermost first, and then the function that has it. What
  /// the file does not tell is empty, as is `library`.
  std::vector<Frame> frames_at(Address address);
  std::shared_ptr<const UnwindRule> rule_at(Address address);

 private:
  struct Function {
    Address start;
    std::uint64_t size;
    const char* name;
  };

  Binary() = default;
  std::string symbol_at(Address address);

  std::mutex mutex_;
  Dwfl* session_ = nullptr;
  Dwfl_Module* module_ = nullptr;
  Address start_ = 0;
  std::optional<Dwarf*> dwarf_;
  std::optional<std::vector<Function>> functions_;
  std::map<std::string, std::optional<Address>> addresses_;
  std::unordered_map<Address, std::vector<Frame>> frames_;
  std::unordered_map<Address, std::shared_ptr<const UnwindRule>> rules_;
};

/// A symbol as a Frame has it: demangled, and without return type, parameters or a compiler's suffix.
std::string plain_function_name(const std::string& symbol);

}  // namespace paceline::inspect::native
