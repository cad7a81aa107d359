// Starting and ending MPI, and making and freeing its communicators.

#include <algorithm>
#include <array>
#include <numeric>

#include "recorder/core/call.h"
#include "recorder/core/file.h"
#include "recorder/core/recording.h"
#include "recorder/mpi/library.h"

namespace paceline::recorder::mpi {
namespace {

using enum Function;

/// Group owns one of MPI's groups.
class Group {
 public:
  Group(const Real& get, Handle communicator) : valid_(get(communicator, &handle_) == 0) {
    if (valid_) library.group_size(handle(), &size_);
  }
  Group(const Group&) = delete;
  ~Group() {
    if (valid_) library.group_free(&handle_);
  }

  int size() const { return size_; }
  Handle handle() const { return handle_at(&handle_); }

  /// `positions` is scratch space as large as `world_ranks`.
  void translate(const Group& world, int* positions, int* world_ranks) const {
    std::iota(positions, positions + size_, 0);
    if (size_ > 0) library.group_translate_ranks(handle(), size_, positions, world.handle(), world_ranks);
  }

 private:
  Handle handle_ = 0;
  bool valid_;
  int size_ = 0;
};

/// Returns the hash of the members.
std::uint64_t learn_members(Communicator& communicator, Handle handle) {
  int rank = 0;
  int two_groups = 0;
  library.comm_rank(handle, &rank);
  library.comm_test_inter(handle, &two_groups);
  const Group world(library.comm_group, library.world);
  const Group own(library.comm_group, handle);
  const Group other(two_groups != 0 ? library.comm_remote_group : library.comm_group, handle);
  const int size = own.size() + (two_groups != 0 ? other.size() : 0);
  set_shape(communicator, rank, size);

  const std::size_t room = 2 * sizeof(int) * size;
  int* members = static_cast<int*>(allocate_pages(room));
  if (members == nullptr) return 0;
  own.translate(world, members + size, members);
  if (two_groups != 0) {
    other.translate(world, members + size, members + own.size());
    const bool other_is_first = members[own.size()] < members[0];
    if (other_is_first) {
      std::rotate(members, members + own.size(), members + size);
      set_shape(communicator, other.size() + rank, size);
    }
    communicator.entry->flags |= kTwoGroups;
    communicator.two_groups = true;
    communicator.first_peer = other_is_first ? 0 : own.size();
    communicator.peers = other.size();
  }
  const std::uint64_t hash = set_members(communicator, std::span(members, size));
  free_pages(members, room);
  return hash;
}

void bind(Handle handle, Communicator* communicator) {
  const Locked locked(library.communicators_mutex);
  if (!library.communicators.set(handle, communicator)) raise_flag(kLostCommunicators);
}

void set_up(Communicator& world) {
  learn_constants();
  int rank = 0;
  int size = 0;
  library.comm_rank(library.world, &rank);
  library.comm_size(library.world, &size);
  set_shape(world, rank, size);
  set_world(rank, size);
  bind(library.world, &world);
  if (Communicator* self = add_communicator(Library::kMpi, "MPI_COMM_SELF")) {
    set_identity(*self, learn_members(*self, library.self));
    bind(library.self, self);
  }
  store(library.ready, true);
}

template <Function kFunction, typename... Words>
int initialise(Real real, Words... words) {
  Visit visit(!library.ready);
  if (!visit) return real(words...);
  const bool known = recognise_library();
  Communicator* world = known ? add_communicator(Library::kMpi, "MPI_COMM_WORLD") : nullptr;
  if (!known) raise_flag(kUnknownMpi);
  if (world == nullptr) return real(words...);
  // The launcher's word must do for a rank that never gets out of this call.
  world->entry->flags |= kWholeJob;
  if (const Announced announced = announced_by_mpirun(); announced.rank >= 0)
    set_world(announced.rank, announced.size);
  if (header().world_rank >= 0) set_shape(*world, header().world_rank, header().world_size);
  set_identity(*world, hash_of("MPI_COMM_WORLD"));
  Record record = call_record(kFunction, world->number);
  visit.expect_connecting();
  const int result = visit.run(record, [&] { return real(words...); }, error_class);
  if (result == 0) set_up(*world);
  return result;
}

int finalise(Real real) {
  Visit visit(library.ready);
  const Communicator* world = visit ? library.communicators.find(library.world) : nullptr;
  if (world == nullptr) return real();
  Record record = call_record(k_MPI_Finalize, world->number);
  const int result = visit.run(record, real, error_class);
  store(library.ready, false);
  return result;
}

int abort_job(Real real, Word handle, int code) {
  note_end(End::kAbort, code);
  Visit visit(library.ready);
  if (!visit) return real(handle, code);
  const Communicator* communicator = library.communicators.find(handle_of(handle));
  Record record = call_record(k_MPI_Abort, communicator != nullptr ? communicator->number : 0);
  record.tag = code;
  return visit.run(record, [&] { return real(handle, code); }, error_class);
}

/// The first argument is the parent. The last is where the new handle goes, unless a request follows it.
template <Function kFunction, typename... Words>
int make(Real real, Words... words) {
  const std::array<Word, sizeof...(Words)> arguments = {words...};
  Visit visit(library.ready);
  Communicator* parent = visit ? communicator_of(arguments[0]) : nullptr;
  if (parent == nullptr) return real(words...);
  constexpr bool kStartsRequest = kFunction == k_MPI_Comm_idup;
  Record record = call_record(kFunction, parent->number);
  if (info_of(kFunction).role == Role::kSetup) record.sequence = parent->next_collective();
  if (kStartsRequest) mark_as_request(visit.lane(), record);
  if constexpr (kFunction == k_MPI_Comm_split) {
    record.peer = arguments[1];
    record.tag = arguments[2];
  }
  const int result = visit.run(record, [&] { return real(words...); }, error_class);
  if (result != 0) return result;
  if (kStartsRequest) watch_request(visit, arguments.back(), record, *parent);

  const Handle handle = handle_at(arguments[arguments.size() - (kStartsRequest ? 2 : 1)]);
  if (handle == library.null_communicator) return result;
  Communicator* child = add_communicator(Library::kMpi, info_of(kFunction).name, parent);
  bind(handle, child);
  if (child == nullptr) return result;
  // A copy that is still being made cannot be asked.
  const std::uint64_t members = learn_members(*child, kStartsRequest ? handle_of(arguments[0]) : handle);
  if (kFunction == k_MPI_Intercomm_create) {
    set_identity(*child, mix(hash_of("two parents"), members));
  } else if ((parent->entry->flags & kAnonymous) != 0) {
    set_anonymous(*child);
  } else {
    set_identity(*child, mix(parent->entry->identity, members));
  }
  record.count = child->number;
  visit.amend(record);
  return result;
}

template <Function kFunction>
int release(Real real, void* place) {
  if (!library.ready || place == nullptr) return real(place);
  const Handle handle = handle_at(place);
  Communicator* communicator = library.communicators.find(handle);
  if (communicator == nullptr || handle == library.world || handle == library.self) return real(place);
  // Beforehand, since another thread may be given the same handle at once.
  bind(handle, nullptr);
  communicator->entry->flags |= kFreed;
  Visit visit;
  if (!visit) return real(place);
  Record record = call_record(kFunction, communicator->number);
  return visit.run(record, [&] { return real(place); }, error_class);
}

}  // namespace

Communicator* adopt_communicator(Handle handle) {
  if (handle == 0 || handle == library.null_communicator) return nullptr;
  Communicator* adopted = add_communicator(Library::kMpi, {});
  if (adopted == nullptr) return nullptr;
  learn_members(*adopted, handle);
  set_anonymous(*adopted);
  bind(handle, adopted);
  return adopted;
}

PACELINE_MPI(Init, 2, initialise<k_MPI_Init>)
PACELINE_MPI(Init_thread, 4, initialise<k_MPI_Init_thread>)
PACELINE_MPI(Finalize, 0, finalise)
PACELINE_MPI(Abort, 2, abort_job)
PACELINE_MPI(Comm_dup, 2, make<k_MPI_Comm_dup>)
PACELINE_MPI(Comm_dup_with_info, 3, make<k_MPI_Comm_dup_with_info>)
PACELINE_MPI(Comm_idup, 3, make<k_MPI_Comm_idup>)
PACELINE_MPI(Comm_split, 4, make<k_MPI_Comm_split>)
PACELINE_MPI(Comm_split_type, 5, make<k_MPI_Comm_split_type>)
PACELINE_MPI(Comm_create, 3, make<k_MPI_Comm_create>)
PACELINE_MPI(Comm_create_group, 4, make<k_MPI_Comm_create_group>)
PACELINE_MPI(Cart_create, 6, make<k_MPI_Cart_create>)
PACELINE_MPI(Cart_sub, 3, make<k_MPI_Cart_sub>)
PACELINE_MPI(Graph_create, 6, make<k_MPI_Graph_create>)
PACELINE_MPI(Dist_graph_create, 9, make<k_MPI_Dist_graph_create>)
PACELINE_MPI(Dist_graph_create_adjacent, 10, make<k_MPI_Dist_graph_create_adjacent>)
PACELINE_MPI(Intercomm_create, 6, make<k_MPI_Intercomm_create>)
PACELINE_MPI(Intercomm_merge, 3, make<k_MPI_Intercomm_merge>)
PACELINE_MPI(Comm_free, 1, release<k_MPI_Comm_free>)
PACELINE_MPI(Comm_disconnect, 1, release<k_MPI_Comm_disconnect>)

}  // namespace paceline::recorder::mpi
