// Stands in for NCCL and RCCL, between processes that share a file, and for cuBLAS and rocBLAS.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "streams.h"

namespace stand_in {
namespace {

constexpr int kInvalidArgument = 4;
constexpr std::size_t kMaxRanks = 8;
constexpr std::size_t kSlotBytes = std::size_t{1} << 20;

enum Type { kUint8 = 1, kHalf = 6, kFloat = 7, kBfloat = 9 };

std::size_t width(int type) {
  if (type != kHalf && type != kFloat && type != kBfloat) refuse("an unknown type");
  return type == kFloat ? 4 : 2;
}

float load(int type, const char* array, std::size_t index) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, array + index * width(type), width(type));
  if (type == kHalf) return static_cast<float>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits)));
  return std::bit_cast<float>(type == kBfloat ? bits << 16 : bits);
}

void store(int type, char* array, std::size_t index, float number) {
  auto bits = std::bit_cast<std::uint32_t>(number);
  if (type == kBfloat) bits >>= 16;
  if (type == kHalf) bits = std::bit_cast<std::uint16_t>(static_cast<_Float16>(number));
  std::memcpy(array + index * width(type), &bits, width(type));
}

struct Shared {
  std::atomic<std::size_t> arrivals;
  /// The size of the lone message in each rank's slot, or 0.
  std::array<std::atomic<std::size_t>, kMaxRanks> waiting;
  std::array<std::array<char, kSlotBytes>, kMaxRanks> slots;
};

struct Communicator {
  Shared* shared;
  std::size_t rank;
  std::size_t ranks;
  std::size_t barriers = 0;

  void barrier() {
    ++shared->arrivals;
    for (++barriers; shared->arrivals < barriers * ranks;) usleep(100);
  }
  char* slot(std::size_t of) const { return shared->slots.at(of).data(); }
};

/// Shows `input` to all ranks, and has `combine` make the output of what they show.
int collective(void* handle, void* stream, Access input, Access output,
               const std::function<void(const Communicator&, char*)>& combine) {
  if (input.bytes > kSlotBytes) return kInvalidArgument;
  enqueue(stream, Work::kCollective, {input, output}, [=] {
    Communicator& communicator = *static_cast<Communicator*>(handle);
    std::memcpy(communicator.slot(communicator.rank), device_bytes(input.address, input.bytes), input.bytes);
    communicator.barrier();
    // As when a collective completes before its data has landed.
    if (setting("STAND_IN_LOSES_DATA_ON_RANK") != static_cast<int>(communicator.rank)) {
      combine(communicator, device_bytes(output.address, output.bytes));
    }
    communicator.barrier();
  });
  return 0;
}

/// Rounds after each term, and takes the terms in another order than the other transports do.
void sum(const Communicator& communicator, char* output, std::size_t first, std::size_t count, int type) {
  for (std::size_t i = 0; i < count; ++i) {
    store(type, output, i, 0);
    for (std::size_t rank = communicator.ranks; rank-- > 0;) {
      store(type, output, i, load(type, output, i) + load(type, communicator.slot(rank), first + i));
    }
  }
}

std::size_t ranks_of(void* handle) { return static_cast<Communicator*>(handle)->ranks; }

/// A lone send ends only when it has been received, so two ranks that both send first hang, as they may in
/// NCCL.
int send_alone(const void* input, std::size_t bytes, void* handle, void* stream) {
  if (bytes > kSlotBytes) return kInvalidArgument;
  enqueue(stream, Work::kCollective, {{input, bytes, false}}, [=] {
    const Communicator& communicator = *static_cast<Communicator*>(handle);
    std::memcpy(communicator.slot(communicator.rank), device_bytes(input, bytes), bytes);
    std::atomic<std::size_t>& waiting = communicator.shared->waiting.at(communicator.rank);
    for (waiting = bytes; waiting != 0;) usleep(10);
  });
  return 0;
}

int receive_alone(void* output, std::size_t bytes, std::size_t peer, void* handle, void* stream) {
  enqueue(stream, Work::kCollective, {{output, bytes, true}}, [=] {
    const Communicator& communicator = *static_cast<Communicator*>(handle);
    std::atomic<std::size_t>& waiting = communicator.shared->waiting.at(peer);
    while (waiting == 0) usleep(10);
    if (waiting != bytes) refuse("a send and its receive differ in size");
    if (setting("STAND_IN_LOSES_DATA_ON_RANK") != static_cast<int>(communicator.rank))
      std::memcpy(device_bytes(output, bytes), communicator.slot(peer), bytes);
    waiting = 0;
  });
  return 0;
}

/// The one group of sends and receives that is served: an all-to-all between two whole buffers.
struct Group {
  bool open = false;
  std::array<const char*, kMaxRanks> sends{};
  std::array<const char*, kMaxRanks> receives{};
  std::size_t bytes = 0;
  void* communicator = nullptr;
  void* stream = nullptr;

  int add(const char*& entry, const void* buffer, std::size_t size, void* handle, void* on) {
    if (!open || entry != nullptr) return kInvalidArgument;
    entry = static_cast<const char*>(buffer);
    bytes = size;
    communicator = handle;
    stream = on;
    return 0;
  }
} group;

struct UniqueId {
  std::array<char, 128> path;
};

int multiply(void* handle, int type, int m, int n, int k, const void* alpha, const void* a, int lda,
             const void* b, int ldb, const void* beta, void* c, int ldc) {
  if (lda != m || ldb != k || ldc != m || *static_cast<const float*>(beta) != 0) return kInvalidArgument;
  const auto rows = static_cast<std::size_t>(m);
  const auto columns = static_cast<std::size_t>(n);
  const auto terms = static_cast<std::size_t>(k);
  const std::vector<Access> matrices = {{a, rows * terms * width(type), false},
                                        {b, terms * columns * width(type), false},
                                        {c, rows * columns * width(type), true}};
  enqueue(*static_cast<void**>(handle), Work::kProduct, matrices,
          [=, scale = *static_cast<const float*>(alpha)] {
            const char* left = device_bytes(a, matrices[0].bytes);
            const char* right = device_bytes(b, matrices[1].bytes);
            char* result = device_bytes(c, matrices[2].bytes);
            for (std::size_t at = 0; at < rows * columns; ++at) {
              float total = 0;
              for (std::size_t i = 0; i < terms; ++i) {
                total += load(type, left, i * rows + at % rows) * load(type, right, at / rows * terms + i);
              }
              store(type, result, at, scale * total);
            }
          });
  return 0;
}

/// `codes` are a library's own for the three types.
int type_from(int code, const std::array<int, 3>& codes) {
  if (code == codes[0]) return kHalf;
  if (code == codes[1]) return kFloat;
  return code == codes[2] ? kBfloat : 0;
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(int /*status*/) { return "invalid argument"; }

int ncclGetUniqueId(UniqueId* id) {
  std::string path = std::string(std::getenv("STAND_IN_DIR")) + "/XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0 || ftruncate(file, sizeof(Shared)) != 0) return kInvalidArgument;
  close(file);
  *id = {};
  path.copy(id->path.data(), id->path.size() - 1);
  return 0;
}

int ncclCommInitRank(void** handle, int ranks, UniqueId id, int rank) {
  const int file = open(id.path.data(), O_RDWR);
  void* shared = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (shared == MAP_FAILED || setting("STAND_IN_INIT_FAILS_ON_RANK") == rank) return kInvalidArgument;
  close(file);
  auto* communicator = new Communicator{static_cast<Shared*>(shared), static_cast<std::size_t>(rank),
                                        static_cast<std::size_t>(ranks)};
  communicator->barrier();
  *handle = communicator;
  return 0;
}

int ncclCommDestroy(void* handle) {
  delete static_cast<Communicator*>(handle);
  return 0;
}

int ncclAllReduce(const void* input, void* output, std::size_t count, int type, int op, void* handle,
                  void* stream) {
  if (op != 0) return kInvalidArgument;
  const std::size_t bytes = count * width(type);
  return collective(handle, stream, {input, bytes, false}, {output, bytes, true},
                    [=](const Communicator& all, char* to) { sum(all, to, 0, count, type); });
}

int ncclReduceScatter(const void* input, void* output, std::size_t count, int type, int op, void* handle,
                      void* stream) {
  if (op != 0) return kInvalidArgument;
  const std::size_t bytes = count * width(type);
  return collective(handle, stream, {input, bytes * ranks_of(handle), false}, {output, bytes, true},
                    [=](const Communicator& all, char* to) { sum(all, to, all.rank * count, count, type); });
}

int ncclAllGather(const void* input, void* output, std::size_t count, int type, void* handle, void* stream) {
  const std::size_t bytes = count * width(type);
  return collective(handle, stream, {input, bytes, false}, {output, bytes * ranks_of(handle), true},
                    [=](const Communicator& all, char* to) {
                      for (std::size_t i = 0; i < all.ranks; ++i)
                        std::memcpy(to + i * bytes, all.slot(i), bytes);
                    });
}

int ncclGroupStart() {
  group = {.open = true};
  return 0;
}

int ncclSend(const void* input, std::size_t count, int type, int peer, void* handle, void* stream) {
  if (!group.open && type == kUint8) return send_alone(input, count, handle, stream);
  return group.add(group.sends.at(static_cast<std::size_t>(peer)), input, count * width(type), handle,
                   stream);
}

int ncclRecv(void* output, std::size_t count, int type, int peer, void* handle, void* stream) {
  if (!group.open && type == kUint8) return receive_alone(output, count, peer, handle, stream);
  return group.add(group.receives.at(static_cast<std::size_t>(peer)), output, count * width(type), handle,
                   stream);
}

int ncclGroupEnd() {
  group.open = false;
  const std::size_t bytes = group.bytes;
  const std::size_t ranks = ranks_of(group.communicator);
  for (std::size_t i = 0; i < ranks; ++i) {
    if (group.sends[i] != group.sends[0] + i * bytes || group.receives[i] != group.receives[0] + i * bytes) {
      return kInvalidArgument;
    }
  }
  return collective(group.communicator, group.stream, {group.sends[0], bytes * ranks, false},
                    {group.receives[0], bytes * ranks, true}, [=](const Communicator& all, char* to) {
                      for (std::size_t i = 0; i < ranks; ++i) {
                        std::memcpy(to + i * bytes, all.slot(i) + all.rank * bytes, bytes);
                      }
                    });
}

// A BLAS handle is the place of its stream.
int cublasCreate_v2(void** handle) {
  *handle = static_cast<void*>(new void*(nullptr));
  return 0;
}

int cublasDestroy_v2(void* handle) {
  delete static_cast<void**>(handle);
  return 0;
}

int cublasSetStream_v2(void* handle, void* stream) {
  *static_cast<void**>(handle) = stream;
  return 0;
}

int cublasGemmEx(void* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, const void* a,
                 int a_type, int lda, const void* b, int b_type, int ldb, const void* beta, void* c,
                 int c_type, int ldc, int compute_type, int algorithm) {
  if (op_a != 0 || op_b != 0 || b_type != a_type || c_type != a_type || compute_type != 68 ||
      algorithm != -1) {
    return kInvalidArgument;
  }
  return multiply(handle, type_from(a_type, {2, 0, 14}), m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

int rocblas_create_handle(void** handle) { return cublasCreate_v2(handle); }
int rocblas_destroy_handle(void* handle) { return cublasDestroy_v2(handle); }
int rocblas_set_stream(void* handle, void* stream) { return cublasSetStream_v2(handle, stream); }
int rocblas_set_atomics_mode(void* /*handle*/, int mode) { return mode; }

int rocblas_gemm_ex(void* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, const void* a,
                    int a_type, int lda, const void* b, int b_type, int ldb, const void* beta, const void* c,
                    int c_type, int ldc, void* d, int d_type, int ldd, int compute_type, int algorithm,
                    int solution, unsigned flags) {
  if (op_a != 111 || op_b != 111 || b_type != a_type || c_type != a_type || d_type != a_type || c != d ||
      ldc != ldd || compute_type != 151 || algorithm != 0 || solution != 0 || flags != 0) {
    return kInvalidArgument;
  }
  return multiply(handle, type_from(a_type, {150, 151, 168}), m, n, k, alpha, a, lda, b, ldb, beta, d, ldd);
}

}  // extern "C"
}  // namespace stand_in
