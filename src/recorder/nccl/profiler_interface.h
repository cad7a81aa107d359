#pragma once

#include <cstddef>
#include <cstdint>

// NCCL's profiler interface, versions 3 (NCCL 2.26) to 5 (2.28). No package ships its header.
namespace paceline::recorder::nccl {

/// EventType names the kinds of event, which are also the bits of NCCL's mask.
enum EventType : int {
  kGroupEvent = 1,
  kCollectiveEvent = 2,
  kMessageEvent = 4,
  kProxyOperationEvent = 8,
  kProxyStepEvent = 16,
  kKernelChannelEvent = 64,
  /// From version 5.
  kGroupCallEvent = 256,
  kCollectiveCallEvent = 512,
  kMessageCallEvent = 1024,
};

/// EventState names the changes of state that the recorder follows.
enum EventState : int {
  kSendOnNetwork = 9,
  kReceiveOnNetwork = 10,
  kReceiveFlushing = 11,
  kReceiveWaitsForGpu = 12,
  kKernelChannelStop = 22,
};

/// CollectiveFields is what NCCL says of a collective.
struct CollectiveFields {
  std::uint64_t sequence;
  const char* function;
  const void* send;
  const void* receive;
  std::size_t count;
  int root;
  const char* type;
  std::uint8_t channels;
  std::uint8_t warps;
  const char* algorithm;
  const char* protocol;
};

/// MessageFields is what NCCL says of a send or receive.
struct MessageFields {
  const char* function;
  const void* buffer;
  const char* type;
  std::size_t count;
  int peer;
  /// From version 4.
  std::uint8_t channels;
};

/// WithCommunicator is an operation of version 3, which names the communicator there and not in `init`.
template <typename Fields>
struct WithCommunicator {
  const char* name;
  std::uint64_t hash;
  Fields fields;
};

/// Descriptor is what NCCL passes as an event starts.
struct Descriptor {
  /// Only the first byte up to version 4.
  std::uint64_t type;
  void* parent;
  int rank;
  union {
    CollectiveFields collective;
    MessageFields message;
    WithCommunicator<CollectiveFields> collective_v3;
    WithCommunicator<MessageFields> message_v3;
    struct {
      int pid;
      std::uint8_t channel;
      int peer;
      int steps;
      int chunk_size;
      int sends;
    } proxy_operation;
    struct {
      int step;
    } proxy_step;
    struct {
      std::uint8_t channel;
      /// From version 4.
      std::uint64_t device_time;
    } kernel;
    struct {
      const char* function;
      std::size_t count;
      const char* type;
      int root;
      const void* stream;
      bool captured;
    } collective_call;
    struct {
      const char* function;
      std::size_t count;
      const char* type;
      const void* stream;
      bool captured;
    } message_call;
  };
};
static_assert(offsetof(Descriptor, collective) == 24 && sizeof(Descriptor) == 120);

/// Profiler is the table of functions that NCCL looks up in its plugin.
template <typename Init>
struct Profiler {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, const Descriptor* event);
  int (*stop_event)(void* handle);
  /// The argument's first word is a step's bytes or a kernel's end on the GPU's clock, from version 4.
  int (*record_state)(void* handle, int state, const std::uint64_t* argument);
  int (*finalize)(void* context);
};

using InitV3 = int(void** context, int* mask);
using InitV4 = int(void** context, int* mask, const char* name, std::uint64_t hash, int nodes, int ranks,
                   int rank, void* log);
using InitV5 = int(void** context, std::uint64_t hash, int* mask, const char* name, int nodes, int ranks,
                   int rank, void* log);

}  // namespace paceline::recorder::nccl
