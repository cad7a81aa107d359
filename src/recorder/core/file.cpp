#include "recorder/core/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ranges>

#include "recorder/core/clock.h"
#include "recorder/core/handle_map.h"
#include "recorder/core/hooks.h"
#include "recorder/core/recording.h"
#include "recorder/core/signals.h"
#include "recorder/core/system.h"

namespace paceline::recorder {
namespace {

constexpr std::size_t kMaxMappings = 32768;
constexpr std::size_t kMaxNoteBytes = 512 * kBlockUnit;
constexpr int kMaxFilesOfOnePid = 10000;
/// MADV_POPULATE_WRITE, from Linux 5.14.
constexpr int kPopulateWrite = 23;

/// Mapping is one mapped block of the file.
struct Mapping {
  char* start;
  std::size_t size;
};

/// File holds the open trace file and its mappings.
struct File {
  pthread_mutex_t mutex;
  FileStart* start;
  int fd;
  dev_t device;
  ino_t inode;
  char path[4096];
  std::uint64_t size;
  std::size_t mapping_count;
  Mapping mappings[kMaxMappings];
} file;
ResetOnFork reset_file(file);

/// Notes says where the next note goes.
struct Notes {
  pthread_mutex_t mutex;
  char* next;
  std::size_t left;
  std::size_t total;
} notes;
ResetOnFork reset_notes(notes);

Text path_stem(const char* folder, const Header& identity, int ordinal) {
  char host[sizeof(identity.host)];
  std::replace_copy(identity.host, std::end(identity.host), host, '/', '_');
  Text path;
  path << folder << "/" << host << "-" << identity.pid << "-" << ordinal;
  return path;
}

void make_folders(const char* folder) {
  char path[4096];
  copy_text(path, folder);
  for (char* slash = std::strchr(path + 1, '/'); slash != nullptr; slash = std::strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
  mkdir(path, 0777);
}

/// Keeps the low numbers as the program expects to find them.
int moved_out_of_the_way(int fd) {
  const long moved = fd < 0 ? -1 : syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 700);
  if (moved < 0) return fd;
  close_descriptor(fd);
  return static_cast<int>(moved);
}

/// A program may close descriptors that it did not open, and then reuse the number.
bool is_our_file(int fd) {
  struct stat status;
  return syscall(SYS_fstat, fd, &status) == 0 && status.st_dev == file.device && status.st_ino == file.inode;
}

/// Whoever cut the file wants it small, and growing it again would put zeros where its content was.
bool was_cut() {
  struct stat status;
  return is_our_file(file.fd) && syscall(SYS_fstat, file.fd, &status) == 0 &&
         static_cast<std::uint64_t>(status.st_size) < file.size;
}

/// Sets errno when it fails.
bool reserve(std::uint64_t offset, std::size_t size) {
  if (!is_our_file(file.fd)) {
    file.fd = moved_out_of_the_way(open_path(file.path, O_RDWR));
    if (file.fd < 0) return false;
    errno = ESTALE;
    if (!is_our_file(file.fd)) return false;
  }
  errno = ESTALE;
  if (was_cut()) return false;
  // Going past this limit would raise SIGXFSZ.
  rlimit limit;
  errno = EFBIG;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) return false;

  long result;
  do {
    result = syscall(SYS_fallocate, file.fd, 0, offset, size);
  } while (result != 0 && errno == EINTR);
  if (result == 0) return true;
  if (errno != EOPNOTSUPP && errno != ENOSYS) return false;
  static char zeros[kBlockUnit];
  for (std::size_t done = 0; done < size; done += result) {
    result = syscall(SYS_pwrite64, file.fd, zeros, std::min(sizeof(zeros), size - done), offset + done);
    if (result <= 0) return false;
  }
  return true;
}

/// Null, with errno set, when it fails.
char* grow(std::size_t size) {
  errno = ENOMEM;
  void* start = MAP_FAILED;
  if (file.mapping_count < kMaxMappings && reserve(file.size, size))
    start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd, static_cast<off_t>(file.size));
  if (start == MAP_FAILED) {
    const KeepErrno keep;
    // A reservation that failed halfway would keep the last of the disk from the program.
    if (is_our_file(file.fd) && !was_cut()) syscall(SYS_ftruncate, file.fd, file.size);
    return nullptr;
  }
  file.mappings[file.mapping_count] = {static_cast<char*>(start), size};
  store(file.mapping_count, file.mapping_count + 1);
  file.size += size;
  return static_cast<char*>(start);
}

void bring_into_memory(char* start, std::size_t size) {
  if (madvise(start, size, kPopulateWrite) == 0 || errno != EINVAL) return;
  constexpr std::size_t kSmallestPage = 4096;
  for (std::size_t offset = kSmallestPage; offset < size; offset += kSmallestPage) store(start[offset], '\0');
}

bool make_private(void* start, std::size_t size) {
  return mmap(start, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
              -1, 0) != MAP_FAILED;
}

std::span<const Mapping> mappings() { return {file.mappings, load(file.mapping_count)}; }

/// Searches from the newest, which is mostly the one that is wanted.
const Mapping* mapping_at(const void* address) {
  for (const Mapping& mapping : mappings() | std::views::reverse) {
    if (address_of(address) - address_of(mapping.start) < mapping.size) return &mapping;
  }
  return nullptr;
}

bool make_all_private() {
  return std::ranges::all_of(
      mappings(), [](const Mapping& mapping) { return make_private(mapping.start, mapping.size); });
}

void leave_unwritten(Text stem, int rank, int error) {
  if (rank >= 0) {
    stem << "." << rank;
  } else {
    stem << ".x";
  }
  stem << "." << error << kUnwrittenExtension;
  std::rename(file.path, stem.c_str());
}

constexpr std::uint32_t kMaxNames = 4096;
constexpr std::size_t kLongestName = 255;

/// Names holds the number of each text that has been written down.
struct Names {
  pthread_mutex_t mutex;
  std::uint32_t count;
  HandleMap<std::uint32_t, 14> by_hash;
} names;
ResetOnFork reset_names(names);

}  // namespace

bool create_file(const char* folder) {
  Header identity = describe_process();
  make_folders(folder);
  int ordinal = -1;
  do {
    copy_text(file.path, (path_stem(folder, identity, ++ordinal) << kFileExtension).view());
    file.fd = moved_out_of_the_way(open_path(file.path, O_RDWR | O_CREAT | O_EXCL));
  } while (file.fd < 0 && errno == EEXIST && ordinal < kMaxFilesOfOnePid);
  struct stat status;
  if (file.fd < 0 || syscall(SYS_fstat, file.fd, &status) != 0) return false;
  file.device = status.st_dev;
  file.inode = status.st_ino;

  auto* start = reinterpret_cast<FileStart*>(grow(kBlockUnit));
  if (start == nullptr) {
    leave_unwritten(path_stem(folder, identity, ordinal), identity.world_rank, errno);
    close_descriptor(file.fd);
    return false;
  }
  identity.size = file.size;
  identity.heartbeat[0] = anchor_now();
  start->header = identity;
  // The magic comes last, so that a reader never takes a half-written header for a whole one.
  __atomic_thread_fence(__ATOMIC_RELEASE);
  std::memcpy(start->header.magic, kMagic, sizeof(kMagic));
  store(file.start, start);
  return true;
}

FileStart* file_start() {
  FileStart* start = load(file.start);
  if (start != nullptr) guard_thread();
  return start;
}

void raise_flag(HeaderFlag flag) {
  if (file_start() != nullptr) __atomic_fetch_or(&header().flags, flag, __ATOMIC_RELAXED);
}

BlockHeader* add_block(BlockKind kind, std::uint32_t lane, std::size_t content_size, std::uint64_t first) {
  const KeepErrno keep;
  const std::size_t size = (sizeof(BlockHeader) + content_size + kBlockUnit - 1) / kBlockUnit * kBlockUnit;
  char* start;
  {
    const Locked locked(file.mutex);
    start = grow(size);
    if (start == nullptr) {
      header().write_error = errno;
      raise_flag(kOutOfRoom);
      if (was_cut()) raise_flag(kLostPages);
      return nullptr;
    }
    *reinterpret_cast<BlockHeader*>(start) = {.kind = kind, .lane = lane, .size = size, .first = first};
    store(header().size, file.size);
  }
  bring_into_memory(start, size);
  return reinterpret_cast<BlockHeader*>(start);
}

std::size_t size_of(const BlockHeader& block) { return mapping_at(&block)->size; }

void add_note(NoteKind kind, std::uint64_t subject, std::string_view content, std::string_view more) {
  const std::size_t size = content.size() + more.size();
  const std::size_t needed = sizeof(Note) + (size + 7) / 8 * 8;
  const Locked locked(notes.mutex);
  if (notes.left < needed) {
    BlockHeader* block =
        notes.total + needed < kMaxNoteBytes ? add_block(BlockKind::kNotes, 0, needed, 0) : nullptr;
    if (block == nullptr) return raise_flag(kLostNotes);
    notes.next = content_of<char>(*block).data();
    notes.left = content_of<char>(*block).size();
    notes.total += size_of(*block);
  }
  auto* note = reinterpret_cast<Note*>(notes.next);
  std::ranges::copy(more, std::ranges::copy(content, notes.next + sizeof(Note)).out);
  note->size = static_cast<std::uint32_t>(size);
  note->subject = subject;
  store(note->kind, kind);
  notes.next += needed;
  notes.left -= needed;
}

void detach_file() {
  if (file.mapping_count == 0) return;
  make_all_private();
  if (is_our_file(file.fd)) close_descriptor(file.fd);
}

bool survive_fault(const void* address) {
  const Mapping* mapping = mapping_at(address);
  if (mapping == nullptr) return false;
  // A cut that took the header took everything. Asking first saves a second fault on a small signal stack.
  if (!is_readable(address_of(file.mappings[0].start))) return make_all_private();
  // The header's own page has to stay in the file, or a live process would seem to have stopped.
  const std::size_t unit = mapping == file.mappings ? static_cast<std::size_t>(getpagesize()) : kBlockUnit;
  const std::size_t offset = address_of(address) - address_of(mapping->start);
  if (!make_private(mapping->start + offset / unit * unit, unit)) return false;
  const BusUnblocked unblocked;
  raise_flag(kLostPages);
  return true;
}

void note_earlier_image(const char* folder) {
  const KeepErrno keep;
  Header name = {};
  name_process(name);
  for (int ordinal = 0; ordinal < kMaxFilesOfOnePid; ++ordinal) {
    const int fd = open_path((path_stem(folder, name, ordinal) << kFileExtension).c_str(), O_RDWR);
    if (fd < 0) return;
    Header earlier;
    const Header own = describe_process();
    if (syscall(SYS_pread64, fd, &earlier, sizeof(earlier), 0) == sizeof(earlier) &&
        earlier.end.kind == End::kNone && earlier.start_time == own.start_time &&
        earlier.pid_namespace == own.pid_namespace) {
      const Event end = {.ticks = own.first.ticks, .kind = End::kExec};
      syscall(SYS_pwrite64, fd, &end, sizeof(end), offsetof(Header, end));
    }
    close_descriptor(fd);
  }
}

std::uint32_t name_number(const char* text) {
  if (text == nullptr) return 0;
  const std::string_view name(text, strnlen(text, kLongestName));
  const std::uint64_t hash = hash_of(name) | 1;
  if (const std::uint32_t known = names.by_hash.find(hash)) return known;
  if (load(names.count) < kMaxNames) {
    const Locked locked(names.mutex);
    if (const std::uint32_t known = names.by_hash.find(hash)) return known;
    if (names.count < kMaxNames) {
      store(names.count, names.count + 1);
      add_note(NoteKind::kName, names.count, name);
      names.by_hash.set(hash, names.count);
      return names.count;
    }
  }
  raise_flag(kLostNotes);
  return 0;
}

}  // namespace paceline::recorder
