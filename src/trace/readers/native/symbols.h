#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "trace/live/process_file.h"
#include "trace/table.h"

namespace paceline::trace::native {

/// Names addresses from the programs and libraries on this machine, each read once for all ranks.
class Symbols {
 public:
  explicit Symbols(EventTable& table);
  ~Symbols();

  /// `address` is as in the module's file. Empty when it has no name, or when the file here is not the one
  /// that was loaded, which is a warning.
  std::string function_at(const LoadedModule& module, std::uint64_t address);

 private:
  class File;

  EventTable& table_;
  /// By path and build id.
  std::map<std::pair<std::string, std::string>, std::unique_ptr<File>> files_;
};

}  // namespace paceline::trace::native
