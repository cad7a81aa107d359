#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "inspect/memory.h"
#include "inspect/native/binary.h"

// This header says which file lies at each address of a process.
namespace paceline::inspect::native {

/// Binaries keeps each file once for all processes that map it. Any thread may use it.
class Binaries {
 public:
  std::shared_ptr<Binary> find(const std::string& identity,
                               const std::function<std::shared_ptr<Binary>()>& open);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Binary>> known_;
};

/// A Module is a program or library as one process has loaded it.
struct Module {
  /// As the process sees it.
  std::string path;
  /// The device and the inode.
  std::string device;
  std::uint64_t inode = 0;
  bool is_deleted = false;
  bool has_code = false;
  Address start = 0;
  /// It is opened when first needed, and null when that failed.
  std::optional<std::shared_ptr<Binary>> binary;
};

/// A Place is an address as a Binary knows it.
struct Place {
  const Module* module = nullptr;
  /// Null when the module cannot be read.
  Binary* binary = nullptr;
  Address address = 0;
};

/// An AddressSpace is a process's mappings, as they were at the last `refresh`.
class AddressSpace {
 public:
  AddressSpace(int pid, Memory& memory, std::shared_ptr<Binaries> binaries)
      : folder_("/proc/" + std::to_string(pid) + "/"), memory_(memory), binaries_(std::move(binaries)) {}

  void refresh();
  /// How many addresses have been asked for since then that no mapping has.
  int misses() const { return misses_; }
  Memory& memory() { return memory_; }

  bool is_code(Address address) const;
  /// Nothing for an address outside all modules.
  std::optional<Place> place_of(Address address);
  /// Looks in the program, and then in the libraries whose names start with `library`.
  std::optional<Address> address_of(const char* symbol, std::string_view library);
  /// Copies a stack from its pointer upwards. It opens no file, so it is quick.
  CopiedMemory copy_stack(Address pointer);

 private:
  struct Mapping {
    Address start = 0;
    Address end = 0;
    std::uint64_t offset = 0;
    bool is_code = false;
    bool grows_down = false;
    std::optional<std::size_t> module;
  };

  const Mapping* mapping_at(Address address) const;
  Binary* binary_of(std::size_t index);
  std::shared_ptr<Binary> open_file(const Module& module) const;
  std::shared_ptr<Binary> copy_image(std::size_t index);

  std::string folder_;
  Memory& memory_;
  std::shared_ptr<Binaries> binaries_;
  std::string program_;
  std::vector<Mapping> mappings_;
  std::vector<Module> modules_;
  int misses_ = 0;
};

}  // namespace paceline::inspect::native
