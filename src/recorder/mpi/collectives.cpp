// Each collective has a function that takes its arguments, less the communicator and the request, and says
// what this rank sends and receives. It reads only the arguments that the standard makes significant on this
// rank.

#include <array>
#include <utility>

#include "recorder/core/call.h"
#include "recorder/mpi/library.h"

namespace paceline::recorder::mpi {
namespace {

using enum Function;

/// Shape is what one rank sends and receives in a collective.
struct Shape {
  const void* send = nullptr;
  const void* receive = nullptr;
  Piece piece;
  Traffic traffic;
  /// `piece` is not the same on all ranks.
  bool uneven = false;
  std::uint8_t reduction = 0;
  int root = -1;
};

/// Place is this rank's position in a communicator.
struct Place {
  const Communicator& communicator;
  Handle handle;

  int rank() const { return communicator.rank; }
  int peers() const { return communicator.peers; }
  int own_group_size() const { return communicator.two_groups ? communicator.size - peers() : peers(); }
  int own_group_rank() const {
    return rank() - (communicator.two_groups && communicator.first_peer == 0 ? peers() : 0);
  }
  bool is_root(int root) const { return communicator.two_groups ? root == library.own_root : root == rank(); }
  /// Whether this rank has a piece of its own. In an intercommunicator the root's group has none.
  bool takes_part(int root) const { return !communicator.two_groups || root >= 0; }
};

bool in_place(const void* buffer) { return address_of(buffer) == library.in_place; }
Piece piece(std::int64_t count, Word type) { return piece_of(count, handle_of(type)); }
std::uint8_t reduction_of(Word reduction) { return library.reductions.find(handle_of(reduction)); }

template <typename Count>
Piece pieces(const Count* counts, int number, Word type) {
  std::int64_t total = 0;
  for (int index = 0; counts != nullptr && index < number; ++index) total += counts[index];
  return piece(total, type);
}

template <typename Count>
Piece piece_at(const Count* counts, int index, Word type) {
  return piece(counts == nullptr ? 0 : counts[index], type);
}

template <typename Count>
std::uint64_t bytes_at(const Count* counts, const void* types, int index) {
  return counts == nullptr || types == nullptr ? 0 : piece_of(counts[index], handle_at(types, index)).bytes;
}

/// Neighbours lists the ranks that one exchanges with in a topology. The edges of a grid have places for
/// neighbours that do not exist.
struct Neighbours {
  int sources = 0;
  int destinations = 0;
  std::uint64_t absent = 0;

  [[gnu::noinline]] explicit Neighbours(const Place& place) {
    int topology = -1;
    library.topo_test(place.handle, &topology);
    if (topology == library.cartesian) {
      int dimensions = 0;
      library.cartdim_get(place.handle, &dimensions);
      sources = destinations = 2 * dimensions;
      for (int index = 0; index < sources && index < 64; ++index) {
        int ends[2] = {};
        library.cart_shift(place.handle, index / 2, 1, &ends[0], &ends[1]);
        if (ends[index % 2] == library.no_process) absent |= std::uint64_t{1} << index;
      }
    } else if (topology == library.graph) {
      library.graph_neighbors_count(place.handle, place.rank(), &sources);
      destinations = sources;
    } else if (topology > 0) {
      int weighted = 0;
      library.dist_graph_neighbors_count(place.handle, &sources, &destinations, &weighted);
    }
  }

  template <typename Sent, typename Received>
  Traffic sum(Sent sent, Received received) const {
    const auto exists = [&](int index) { return index >= 64 || (absent >> index & 1) == 0; };
    Traffic traffic;
    for (int index = 0; index < destinations; ++index) traffic.sent += exists(index) ? sent(index) : 0;
    for (int index = 0; index < sources; ++index) traffic.received += exists(index) ? received(index) : 0;
    return traffic;
  }
};

Shape barrier(const Place&) { return {}; }

/// Shapes has a function for each collective. `Count` is 64 bits wide in those whose names end in _c.
template <typename Count>
struct Shapes {
  using Buffer = const void*;
  using Counts = const Count*;

  static Shape broadcast(const Place& place, Buffer buffer, Count count, Word type, int root) {
    const bool is_root = place.is_root(root);
    const Piece all = is_root || place.takes_part(root) ? piece(count, type) : Piece{};
    return {buffer, buffer, all, even_traffic(Role::kBroadcast, all.bytes, 0, is_root), false, 0, root};
  }

  static Shape reduce(const Place& place, Buffer send, Buffer receive, Count count, Word type, Word reduction,
                      int root) {
    const Piece all = place.is_root(root) || place.takes_part(root) ? piece(count, type) : Piece{};
    const Traffic traffic = {place.takes_part(root) ? all.bytes : 0, place.is_root(root) ? all.bytes : 0};
    return {send, receive, all, traffic, false, reduction_of(reduction), root};
  }

  static Shape all_reduce(const Place&, Buffer send, Buffer receive, Count count, Word type, Word reduction) {
    const Piece all = piece(count, type);
    return {send, receive, all, {all.bytes, all.bytes}, false, reduction_of(reduction)};
  }

  static Shape gather(const Place& place, Buffer send, Count send_count, Word send_type, Buffer receive,
                      Count receive_count, Word receive_type, int root) {
    const Piece each = place.is_root(root) ? piece(receive_count, receive_type) : Piece{};
    const Piece own = !place.takes_part(root) ? Piece{}
                      : in_place(send)        ? each
                                              : piece(send_count, send_type);
    return {send, receive, place.is_root(root) ? each : own, {own.bytes, each.bytes * place.peers()}, false,
            0,    root};
  }

  static Shape gather_v(const Place& place, Buffer send, Count send_count, Word send_type, Buffer receive,
                        Counts counts, Word, Word receive_type, int root) {
    const Piece all = place.is_root(root) ? pieces(counts, place.peers(), receive_type) : Piece{};
    const Piece own = !place.takes_part(root)                 ? Piece{}
                      : in_place(send) && place.is_root(root) ? piece_at(counts, place.rank(), receive_type)
                                                              : piece(send_count, send_type);
    return {send, receive, own, {own.bytes, all.bytes}, true, 0, root};
  }

  /// A scatter is a gather run backwards.
  static Shape reversed(Shape shape) {
    std::swap(shape.send, shape.receive);
    std::swap(shape.traffic.sent, shape.traffic.received);
    return shape;
  }

  static Shape scatter(const Place& place, Buffer whole, Count each_count, Word each_type, Buffer own,
                       Count own_count, Word own_type, int root) {
    return reversed(gather(place, own, own_count, own_type, whole, each_count, each_type, root));
  }

  static Shape scatter_v(const Place& place, Buffer whole, Counts counts, Word offsets, Word each_type,
                         Buffer own, Count own_count, Word own_type, int root) {
    return reversed(gather_v(place, own, own_count, own_type, whole, counts, offsets, each_type, root));
  }

  static Shape all_gather(const Place& place, Buffer send, Count send_count, Word send_type, Buffer receive,
                          Count receive_count, Word receive_type) {
    const Piece each = piece(receive_count, receive_type);
    const Piece own = in_place(send) ? each : piece(send_count, send_type);
    return {send, receive, own, {own.bytes, each.bytes * place.peers()}};
  }

  static Shape all_gather_v(const Place& place, Buffer send, Count send_count, Word send_type, Buffer receive,
                            Counts counts, Word, Word receive_type) {
    const Piece own = in_place(send) ? piece_at(counts, place.own_group_rank(), receive_type)
                                     : piece(send_count, send_type);
    return {send, receive, own, {own.bytes, pieces(counts, place.peers(), receive_type).bytes}, true};
  }

  static Shape all_to_all(const Place& place, Buffer send, Count send_count, Word send_type, Buffer receive,
                          Count receive_count, Word receive_type) {
    Shape shape = all_gather(place, send, send_count, send_type, receive, receive_count, receive_type);
    shape.traffic.sent *= place.peers();
    return shape;
  }

  static Shape all_to_all_v(const Place& place, Buffer send, Counts send_counts, Word, Word send_type,
                            Buffer receive, Counts receive_counts, Word, Word receive_type) {
    const Piece received = pieces(receive_counts, place.peers(), receive_type);
    const Piece sent = in_place(send) ? received : pieces(send_counts, place.peers(), send_type);
    return {send, receive, sent, {sent.bytes, received.bytes}, true};
  }

  static Shape all_to_all_w(const Place& place, Buffer send, Counts send_counts, Word, Buffer send_types,
                            Buffer receive, Counts receive_counts, Word, Buffer receive_types) {
    Traffic traffic;
    for (int peer = 0; peer < place.peers(); ++peer) {
      const std::uint64_t received = bytes_at(receive_counts, receive_types, peer);
      traffic.received += received;
      traffic.sent += in_place(send) ? received : bytes_at(send_counts, send_types, peer);
    }
    return {send, receive, {}, traffic, true};
  }

  static Shape reduce_scatter(const Place& place, Buffer send, Buffer receive, Counts counts, Word type,
                              Word reduction) {
    const Piece own = piece_at(counts, place.own_group_rank(), type);
    return {send, receive,
            own,  {pieces(counts, place.own_group_size(), type).bytes, own.bytes},
            true, reduction_of(reduction)};
  }

  static Shape reduce_scatter_block(const Place& place, Buffer send, Buffer receive, Count count, Word type,
                                    Word reduction) {
    const Piece own = piece(count, type);
    return {
        send, receive, own, {own.bytes * place.own_group_size(), own.bytes}, false, reduction_of(reduction)};
  }

  static Shape neighbours(const Place& place, Buffer send, Count send_count, Word send_type, Buffer receive,
                          Count receive_count, Word receive_type) {
    const Traffic traffic =
        Neighbours(place).sum([&](int) { return piece(send_count, send_type).bytes; },
                              [&](int) { return piece(receive_count, receive_type).bytes; });
    return {send, receive, {}, traffic, true};
  }

  static Shape neighbours_gather_v(const Place& place, Buffer send, Count send_count, Word send_type,
                                   Buffer receive, Counts counts, Word, Word receive_type) {
    const Traffic traffic =
        Neighbours(place).sum([&](int) { return piece(send_count, send_type).bytes; },
                              [&](int index) { return piece_at(counts, index, receive_type).bytes; });
    return {send, receive, {}, traffic, true};
  }

  static Shape neighbours_v(const Place& place, Buffer send, Counts send_counts, Word, Word send_type,
                            Buffer receive, Counts receive_counts, Word, Word receive_type) {
    const Traffic traffic =
        Neighbours(place).sum([&](int index) { return piece_at(send_counts, index, send_type).bytes; },
                              [&](int index) { return piece_at(receive_counts, index, receive_type).bytes; });
    return {send, receive, {}, traffic, true};
  }

  static Shape neighbours_w(const Place& place, Buffer send, Counts send_counts, Word, Buffer send_types,
                            Buffer receive, Counts receive_counts, Word, Buffer receive_types) {
    const Traffic traffic =
        Neighbours(place).sum([&](int index) { return bytes_at(send_counts, send_types, index); },
                              [&](int index) { return bytes_at(receive_counts, receive_types, index); });
    return {send, receive, {}, traffic, true};
  }
};

Record record_of(Function function, const Communicator& communicator, const Shape& shape) {
  const bool uneven = shape.uneven || communicator.two_groups;
  return {.kind = RecordKind::kCall,
          .function = function,
          .type = shape.piece.type,
          .reduction = shape.reduction,
          .communicator = communicator.number,
          .flags = uneven ? std::uint8_t{kUneven} : std::uint8_t{0},
          .sequence = communicator.next_collective(),
          .bytes = uneven ? shape.traffic.sent : shape.piece.bytes,
          .count = uneven ? shape.traffic.received : shape.piece.count,
          .peer = communicator.two_groups ? -1 : shape.root,
          .tag = -1,
          .send_buffer = address_of(shape.send),
          .receive_buffer = address_of(shape.receive)};
}

template <Function kFunction, auto kDescribe, bool kStartsRequest, typename... Words>
[[gnu::flatten]] int collective(Real real, Words... words) {
  constexpr std::size_t kCommunicatorAt = sizeof...(Words) - (kStartsRequest ? 2 : 1);
  const std::array<Word, sizeof...(Words)> arguments = {words...};
  Visit visit(library.ready);
  Communicator* communicator = visit ? communicator_of(arguments[kCommunicatorAt]) : nullptr;
  if (communicator == nullptr) [[unlikely]]
    return real(words...);

  const Shape shape = [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return kDescribe({*communicator, handle_of(arguments[kCommunicatorAt])}, arguments[kIndex]...);
  }(std::make_index_sequence<kCommunicatorAt>());
  Record record = record_of(kFunction, *communicator, shape);
  if (kStartsRequest) mark_as_request(visit.lane(), record);
  const int result = visit.run(record, [&] { return real(words...); }, error_class);
  add_total(visit.lane(), record, communicator->size, shape.traffic);
  if (kStartsRequest && result == 0) watch_request(visit, arguments.back(), record, *communicator);
  return result;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define PACELINE_BOTH_WIDTHS(name, words, shape, starts_request)                          \
  PACELINE_MPI(name, words, collective<k_MPI_##name, Shapes<int>::shape, starts_request>) \
  PACELINE_MPI(name##_c, words, collective<k_MPI_##name, Shapes<std::int64_t>::shape, starts_request>)
#define PACELINE_COLLECTIVE(blocking, words, starting, starting_words, shape) \
  PACELINE_BOTH_WIDTHS(blocking, words, shape, false)                         \
  PACELINE_BOTH_WIDTHS(starting, starting_words, shape, true)
// NOLINTEND(bugprone-macro-parentheses)

PACELINE_MPI(Barrier, 1, collective<k_MPI_Barrier, barrier, false>)
PACELINE_MPI(Ibarrier, 2, collective<k_MPI_Ibarrier, barrier, true>)
PACELINE_COLLECTIVE(Bcast, 5, Ibcast, 6, broadcast)
PACELINE_COLLECTIVE(Reduce, 7, Ireduce, 8, reduce)
PACELINE_COLLECTIVE(Allreduce, 6, Iallreduce, 7, all_reduce)
PACELINE_COLLECTIVE(Scan, 6, Iscan, 7, all_reduce)
PACELINE_COLLECTIVE(Exscan, 6, Iexscan, 7, all_reduce)
PACELINE_COLLECTIVE(Gather, 8, Igather, 9, gather)
PACELINE_COLLECTIVE(Gatherv, 9, Igatherv, 10, gather_v)
PACELINE_COLLECTIVE(Scatter, 8, Iscatter, 9, scatter)
PACELINE_COLLECTIVE(Scatterv, 9, Iscatterv, 10, scatter_v)
PACELINE_COLLECTIVE(Allgather, 7, Iallgather, 8, all_gather)
PACELINE_COLLECTIVE(Allgatherv, 8, Iallgatherv, 9, all_gather_v)
PACELINE_COLLECTIVE(Alltoall, 7, Ialltoall, 8, all_to_all)
PACELINE_COLLECTIVE(Alltoallv, 9, Ialltoallv, 10, all_to_all_v)
PACELINE_COLLECTIVE(Alltoallw, 9, Ialltoallw, 10, all_to_all_w)
PACELINE_COLLECTIVE(Reduce_scatter, 6, Ireduce_scatter, 7, reduce_scatter)
PACELINE_COLLECTIVE(Reduce_scatter_block, 6, Ireduce_scatter_block, 7, reduce_scatter_block)
PACELINE_COLLECTIVE(Neighbor_allgather, 7, Ineighbor_allgather, 8, neighbours)
PACELINE_COLLECTIVE(Neighbor_allgatherv, 8, Ineighbor_allgatherv, 9, neighbours_gather_v)
PACELINE_COLLECTIVE(Neighbor_alltoall, 7, Ineighbor_alltoall, 8, neighbours)
PACELINE_COLLECTIVE(Neighbor_alltoallv, 9, Ineighbor_alltoallv, 10, neighbours_v)
PACELINE_COLLECTIVE(Neighbor_alltoallw, 9, Ineighbor_alltoallw, 10, neighbours_w)

}  // namespace paceline::recorder::mpi
