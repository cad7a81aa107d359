#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/files.h"

// This header reads another process's memory. Nothing that it returns can be trusted.
namespace paceline::inspect {

using Address = std::uint64_t;

/// A Memory is an address space that can be read.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Fills all of `into`, or returns false.
  virtual bool read(Address address, void* into, std::size_t size) = 0;

  template <typename Number = Address>
  std::optional<Number> number(Address address) {
    Number value{};
    return read(address, &value, sizeof(value)) ? std::optional(value) : std::nullopt;
  }
  std::optional<std::string> bytes(Address address, std::size_t size);
};

/// ProcessMemory reads a live process without stopping it. A read waits while the process holds its mmap
/// lock.
class ProcessMemory : public Memory {
 public:
  explicit ProcessMemory(int pid) : pid_(pid) {}

  /// Finds a way to read the process. Returns the errno with which the kernel refuses all, or 0.
  int connect();
  bool read(Address address, void* into, std::size_t size) override;

 private:
  int pid_;
  /// It is open only where a seccomp filter refuses process_vm_readv.
  Descriptor file_;
};

/// CachedMemory reads each block of another Memory once, so that neighbouring fields cost one system call.
class CachedMemory : public Memory {
 public:
  explicit CachedMemory(Memory& source) : source_(source) {}

  bool read(Address address, void* into, std::size_t size) override;

 private:
  Memory& source_;
  std::unordered_map<Address, std::optional<std::string>> blocks_;
};

/// CopiedMemory is one range of bytes, with the address that they had.
class CopiedMemory : public Memory {
 public:
  CopiedMemory() = default;
  CopiedMemory(Address start, std::string content) : start_(start), content_(std::move(content)) {}

  /// Empty unless the copy has the whole range.
  std::string_view view(Address address, std::size_t size) const;
  bool read(Address address, void* into, std::size_t size) override;

 private:
  Address start_ = 0;
  std::string content_;
};

}  // namespace paceline::inspect
