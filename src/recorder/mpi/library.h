#pragma once

#include <cstdint>
#include <optional>

#include "recorder/core/call.h"
#include "recorder/core/communicators.h"
#include "recorder/core/handle_map.h"
#include "recorder/core/hooks.h"

// The MPI library of this process, without its header: one build serves the families of Open MPI and of
// MPICH.
namespace paceline::recorder::mpi {

using Handle = std::uintptr_t;

/// Mpi holds the loaded MPI library's constants and functions, and what is known of its handles.
struct Mpi {
  /// Between MPI_Init and MPI_Finalize.
  bool ready;
  bool is_mpich;
  /// An MPICH handle fills only half of a word.
  Handle handle_mask;
  Handle world;
  Handle self;
  Handle null_communicator;
  Handle null_type;
  std::uintptr_t in_place;
  std::uintptr_t ignored_status;
  std::size_t status_size;
  int any_source;
  int no_process;
  int own_root;
  int cartesian;
  int graph;

  Real type_size, comm_rank, comm_size, comm_test_inter, comm_group, comm_remote_group, group_size,
      group_translate_ranks, group_free, topo_test, cartdim_get, cart_shift, graph_neighbors_count,
      dist_graph_neighbors_count;

  /// A predefined type's size, times 256, plus its code.
  HandleMap<std::uint32_t, 9> types;
  HandleMap<std::uint8_t, 7> reductions;
  pthread_mutex_t communicators_mutex;
  HandleMap<Communicator*, 17> communicators;
};
extern Mpi library;

/// Works out which family is loaded. False for one that is not known.
bool recognise_library();
/// Once the library has been initialised.
void learn_constants();

inline Handle handle_of(Word word) { return word.bits & library.handle_mask; }

inline Handle handle_at(const void* handles, std::size_t index = 0) {
  return library.is_mpich ? static_cast<const std::uint32_t*>(handles)[index]
                          : static_cast<const Handle*>(handles)[index];
}

/// MPICH packs more than the class into an error code.
inline std::uint8_t error_class(int result) {
  if (result == 0) [[likely]]
    return 0;
  const int code = library.is_mpich ? result & 0x7f : result;
  return static_cast<std::uint8_t>(code > 0 && code < 254 ? code : 254);
}

/// Piece is a number of elements of one type.
struct Piece {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  std::uint8_t type = 0;
};

std::uint64_t derived_type_size(Handle type);

[[gnu::always_inline]] inline Piece piece_of(std::int64_t count, Handle type) {
  const std::uint32_t known = library.types.find(type);
  const auto code = static_cast<std::uint8_t>(known);
  // With nothing to send, a program may pass any type.
  if (count <= 0) [[unlikely]]
    return {.type = code};
  const auto elements = static_cast<std::uint64_t>(count);
  return {elements, elements * (known != 0 ? known >> 8 : derived_type_size(type)), code};
}

/// Status is what an MPI_Status of either family says.
struct Status {
  int source;
  int tag;
  std::uint64_t bytes;
  bool cancelled;
};
Status read_status(const void* status);

/// StatusSpace has room for the MPI_Status of either family.
struct StatusSpace {
  std::uint64_t words[4];
};

/// The program's status, or `spare` when it wants none.
inline void* status_or(void* given, void* spare) {
  return address_of(given) == library.ignored_status ? spare : given;
}

/// For one whose making was not seen. Null for MPI_COMM_NULL, or when there is no room.
Communicator* adopt_communicator(Handle handle);

[[gnu::always_inline]] inline Communicator* communicator_of(Word word) {
  Communicator* known = library.communicators.find(handle_of(word));
  return known != nullptr ? known : adopt_communicator(handle_of(word));
}

// What MPI's request and message handles stand for, from the call that makes one to the call that ends it.

/// Pending is an operation that has started, kept until a wait or test sees it done.
struct Pending {
  Record record;
  Communicator* communicator;
};

/// PendingKind says what kind of handle a pending operation is kept under.
enum class PendingKind : std::uint64_t {
  kRequest = 1,
  /// What a persistent request does each time that it is started.
  kPersistent,
  /// A message that a probe has matched.
  kMessage,
  /// Not MPI's: one of PyTorch's Work objects, by its address.
  kGlooWork,
};

/// These take no lock. `remember` is false when the table has no room.
bool remember(PendingKind kind, Handle handle, const Pending& pending);
std::optional<Pending> recall(PendingKind kind, Handle handle);
/// Leaves alone what was remembered after `latest`: MPI has given the handle to another thread by then.
std::optional<Pending> forget(PendingKind kind, Handle handle, std::uint64_t latest = ~std::uint64_t{0});

/// Gives the record the number by which its end will be joined to it. It must be the lane's next record.
inline void mark_as_request(const Lane& lane, Record& record) {
  record.flags |= kRequest;
  record.link = std::uint64_t{lane.index} << 56 | lane.header->position;
}

/// Follows a request that `record` has started. False when it cannot be.
bool watch_request(Lane& lane, Handle handle, const Record& record, Communicator& communicator);

inline void watch_request(const Visit& visit, const void* request, Record& record,
                          Communicator& communicator) {
  if (watch_request(visit.lane(), handle_at(request), record, communicator)) return;
  record.flags |= kUnwatched;
  visit.amend(record);
}

/// Puts into a receive's record what really came.
void apply_status(Record& record, const Communicator& communicator, const Status& status);

inline Traffic message_traffic(const Record& record) {
  return (record.flags & kReceives) != 0 ? Traffic{0, record.bytes} : Traffic{record.bytes, 0};
}

/// Records a request's end. `status` may be null.
void finish_request(Lane& lane, Pending pending, std::uint64_t end, const void* status, std::uint8_t result);

}  // namespace paceline::recorder::mpi

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names.
#define PACELINE_MPI_SYMBOL(symbol, words, ...)                 \
  PACELINE_EXPORT int symbol(PACELINE_EACH_##words(Word));      \
  PACELINE_HOOK(kMpi, symbol, reinterpret_cast<void*>(symbol)); \
  int symbol(PACELINE_EACH_##words(Word)) PACELINE_FORWARD(symbol, 0, (PACELINE_EACH_##words()), __VA_ARGS__)

/// Wraps a function of so many arguments. Open MPI's Fortran layer calls the PMPI_ name, so that is wrapped
/// too.
#define PACELINE_MPI(name, words, ...)                \
  PACELINE_MPI_SYMBOL(MPI_##name, words, __VA_ARGS__) \
  PACELINE_MPI_SYMBOL(PMPI_##name, words, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
