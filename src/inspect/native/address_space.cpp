#include "inspect/native/address_space.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "base/text.h"

namespace paceline::inspect::native {
namespace {

constexpr std::string_view kDeletedSuffix = " (deleted)";
constexpr std::size_t kLargestImage = 64 * kMebibyte;
constexpr std::size_t kLargestStack = kMebibyte;

std::string without_deleted(std::string_view path) {
  if (path.ends_with(kDeletedSuffix)) path.remove_suffix(kDeletedSuffix.size());
  return std::string(path);
}

}  // namespace

std::shared_ptr<Binary> Binaries::find(const std::string& identity,
                                       const std::function<std::shared_ptr<Binary>()>& open) {
  std::unique_lock lock(mutex_);
  if (auto binary = known_[identity].lock()) return binary;
  // Opening may wait for a process or a file server that is stuck.
  lock.unlock();
  std::shared_ptr<Binary> binary = open();
  lock.lock();
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  known_[identity] = binary;
  return binary;
}

void AddressSpace::refresh() {
  const std::vector<Module> earlier = std::exchange(modules_, {});
  mappings_.clear();
  misses_ = 0;
  std::error_code error;
  program_ = without_deleted(fs::read_symlink(folder_ + "exe", error).native());
  const std::string text = read_system_file(folder_ + "maps");
  for (const std::string_view line : split(text, '\n')) {
    Mapping mapping;
    char rights[5] = {};
    char device[16] = {};
    std::uint64_t inode = 0;
    int path_start = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers.
    if (std::sscanf(std::string(line).c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %15s %" SCNu64 " %n",
                    &mapping.start, &mapping.end, rights, &mapping.offset, device, &inode, &path_start) != 6)
      continue;
    const std::string_view path = line.substr(static_cast<std::size_t>(path_start));
    mapping.is_code = rights[2] == 'x';
    mapping.grows_down = path == "[stack]";
    if (rights[3] == 'p' && (path.starts_with('/') || path == "[vdso]")) {
      // Small segments can share the file's first page, so an offset of 0 does not always start a module.
      const bool goes_on =
          !modules_.empty() && modules_.back().inode == inode && modules_.back().device == device &&
          (mapping.offset != 0 || (mappings_.back().end == mapping.start && mappings_.back().offset == 0 &&
                                   mappings_.back().end - mappings_.back().start <= 0x10000));
      if (!goes_on && mapping.offset == 0) {
        modules_.push_back(
            {without_deleted(path), device, inode, path.ends_with(kDeletedSuffix), false, mapping.start});
      }
      if (goes_on || mapping.offset == 0) {
        mapping.module = modules_.size() - 1;
        modules_.back().has_code |= mapping.is_code;
      }
    }
    mappings_.push_back(mapping);
  }
  for (const Module& old : earlier) {
    if (!old.binary || *old.binary == nullptr) continue;
    const auto same = std::ranges::find(modules_, old.start, &Module::start);
    if (same != modules_.end() && same->inode == old.inode) same->binary = old.binary;
  }
}

const AddressSpace::Mapping* AddressSpace::mapping_at(Address address) const {
  const auto found = std::ranges::upper_bound(mappings_, address, {}, &Mapping::end);
  return found != mappings_.end() && (found->start <= address || found->grows_down) ? &*found : nullptr;
}

bool AddressSpace::is_code(Address address) const {
  const Mapping* mapping = mapping_at(address);
  return mapping != nullptr && mapping->is_code;
}

std::shared_ptr<Binary> AddressSpace::open_file(const Module& module) const {
  if (!module.path.starts_with('/')) return nullptr;
  char range[40] = {};
  std::snprintf(range, sizeof(range), "%" PRIx64 "-%" PRIx64, module.start, mapping_at(module.start)->end);
  // These two lead to the very file that is mapped, but only root may follow the first.
  if (auto binary = Binary::open(folder_ + "map_files/" + range)) return binary;
  if (auto binary = module.path == program_ ? Binary::open(folder_ + "exe") : nullptr) return binary;
  if (module.is_deleted) return nullptr;
  // The path is the container's, but after a mere chroot it is ours. Overlays change the device's number.
  for (const std::string& path : {folder_ + "root" + module.path, module.path}) {
    struct stat file{};
    if (stat(path.c_str(), &file) == 0 && file.st_ino == module.inode) return Binary::open(path);
  }
  return nullptr;
}

/// What is loaded of a file has its dynamic symbols and its rules for unwinding.
std::shared_ptr<Binary> AddressSpace::copy_image(std::size_t index) {
  const Module& module = modules_[index];
  auto header = memory_.number<Elf64_Ehdr>(module.start);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return nullptr;
  Descriptor file(memfd_create("image", MFD_CLOEXEC));
  const auto put = [&](const void* bytes, std::size_t size, std::uint64_t offset) {
    return pwrite(file.get(), bytes, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
  };
  std::uint64_t size = 0;
  for (const Mapping& mapping : mappings_) {
    if (mapping.module != index) continue;
    size += mapping.end - mapping.start;
    if (size > kLargestImage) return nullptr;
    const auto bytes = memory_.bytes(mapping.start, mapping.end - mapping.start);
    if (bytes && !put(bytes->data(), bytes->size(), mapping.offset)) return nullptr;
  }
  // Only the kernel's own library is loaded with its sections.
  if (module.inode != 0) header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
  if (!put(&*header, sizeof(*header), 0)) return nullptr;
  // The loader has added the module's address to the pointers that lead to its symbols.
  return Binary::open(std::move(file), module.start);
}

Binary* AddressSpace::binary_of(std::size_t index) {
  Module& module = modules_[index];
  if (!module.binary) {
    module.binary =
        binaries_->find(module.device + " " + std::to_string(module.inode) + " " + module.path, [&] {
          const std::shared_ptr<Binary> binary = open_file(module);
          return binary != nullptr ? binary : copy_image(index);
        });
  }
  return module.binary->get();
}

std::optional<Place> AddressSpace::place_of(Address address) {
  const Mapping* mapping = mapping_at(address);
  if (mapping == nullptr || !mapping->is_code) ++misses_;
  if (mapping == nullptr || !mapping->is_code || !mapping->module) return std::nullopt;
  const Module& module = modules_[*mapping->module];
  Binary* binary = binary_of(*mapping->module);
  return Place{&module, binary, address - module.start + (binary != nullptr ? binary->start() : 0)};
}

std::optional<Address> AddressSpace::address_of(const char* symbol, std::string_view library) {
  for (const bool in_program : {true, false}) {
    for (std::size_t index = 0; index < modules_.size(); ++index) {
      const Module& module = modules_[index];
      const std::string_view name = std::string_view(module.path).substr(module.path.rfind('/') + 1);
      if (!module.has_code || !(in_program ? module.path == program_ : name.starts_with(library))) continue;
      Binary* binary = binary_of(index);
      if (const auto address = binary != nullptr ? binary->address_of(symbol) : std::nullopt)
        return *address - binary->start() + module.start;
    }
  }
  return std::nullopt;
}

CopiedMemory AddressSpace::copy_stack(Address pointer) {
  const Mapping* mapping = mapping_at(pointer);
  // Advice on some of its pages, as when they are registered for RDMA, splits the main stack.
  const Mapping* end = mappings_.data() + mappings_.size();
  for (const Mapping* next = mapping; next != nullptr && next->start < pointer + kLargestStack; ++next) {
    if (next->grows_down) mapping = next;
    if (next + 1 == end || next[1].start != next->end) break;
  }
  // A function that calls none may use 128 bytes below the pointer, where its saved registers also remain.
  for (const Address start : {pointer - 128, pointer}) {
    if (mapping == nullptr) break;
    if (auto bytes = memory_.bytes(start, std::min<std::size_t>(mapping->end - start, kLargestStack)))
      return {start, std::move(*bytes)};
  }
  ++misses_;
  return {};
}

}  // namespace paceline::inspect::native
