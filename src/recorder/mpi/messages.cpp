// Point-to-point calls.

#include "recorder/mpi/library.h"

namespace paceline::recorder::mpi {
namespace {

using enum Function;

/// Message holds the arguments of one send or receive.
struct Message {
  const void* buffer;
  Piece piece;
  int peer;
  int tag;
  bool receives;
};

/// Not yet numbered.
Record record_of(Function function, const Communicator& communicator, const Message& message) {
  Record record = call_record(function, communicator.number);
  record.type = message.piece.type;
  record.count = message.piece.count;
  record.bytes = message.piece.bytes;
  record.tag = message.tag;
  (message.receives ? record.receive_buffer : record.send_buffer) = address_of(message.buffer);
  if (message.receives) record.flags |= kReceives;
  if (message.peer == library.no_process) record.flags |= kVoid;
  if (message.peer >= 0 && message.peer < communicator.peers)
    record.peer = communicator.first_peer + message.peer;
  return record;
}

/// A receive from any source gets its number when it is known who sent it.
Record numbered(Record record, const Communicator& communicator) {
  record.sequence = communicator.next_message(record.peer, (record.flags & kReceives) != 0);
  return record;
}

void finish_blocking(Lane& lane, Record& record, const Communicator& communicator, const void* status) {
  if (record.result == 0 && (record.flags & kReceives) != 0)
    apply_status(record, communicator, read_status(status));
  add_total(lane, record, communicator.size, message_traffic(record));
}

template <typename Call>
int run_blocking(Visit& visit, Record record, const Communicator& communicator, void* status, Call call) {
  StatusSpace spare;
  status = status_or(status, &spare);
  const int result = visit.run(record, [&] { return call(status); }, error_class);
  finish_blocking(visit.lane(), record, communicator, status);
  visit.amend(record);
  return result;
}

template <typename Call>
int run_starting(Visit& visit, Record record, Communicator& communicator, const void* request, Call call) {
  mark_as_request(visit.lane(), record);
  const int result = visit.run(record, call, error_class);
  add_total(visit.lane(), record, communicator.size, message_traffic(record));
  if (result == 0) watch_request(visit, request, record, communicator);
  return result;
}

template <typename Call>
int run_exchange(Visit& visit, Function function, const Communicator& communicator, const Message& out,
                 const Message& in, void* status, Call call) {
  Lane& lane = visit.lane();
  Record sent = numbered(record_of(function, communicator, out), communicator);
  Record received = numbered(record_of(function, communicator, in), communicator);
  received.flags |= kWithPrevious;
  StatusSpace spare;
  status = status_or(status, &spare);
  Record* second = nullptr;
  const auto open_second_and_call = [&] {
    received.begin = sent.begin;
    second = lane.append(received);
    return call(status);
  };
  const int result = visit.run(sent, open_second_and_call, error_class);
  received.end = sent.end;
  received.result = sent.result;
  finish_blocking(lane, sent, communicator, status);
  finish_blocking(lane, received, communicator, status);
  if (still_holds(*second, received)) *second = received;
  return result;
}

/// The receive that a matched probe has prepared.
std::optional<Pending> matched_receive(Function function, const void* handle, const void* buffer,
                                       Piece piece) {
  std::optional<Pending> match = forget(PendingKind::kMessage, handle_at(handle));
  if (!match) return match;
  const Record probe = match->record;
  match->record =
      record_of(function, *match->communicator, {buffer, piece, library.any_source, probe.tag, true});
  match->record.peer = probe.peer;
  match->record = numbered(match->record, *match->communicator);
  return match;
}

/// Messages has the wrappers of sends and receives. `Count` is 64 bits wide in those whose names end in _c.
template <typename Count>
struct Messages {
  template <Function kFunction>
  static int send(Real real, const void* buffer, Count count, Word type, int peer, int tag, Word handle) {
    const auto call = [&](void* = nullptr) { return real(buffer, count, type, peer, tag, handle); };
    Visit visit(library.ready);
    const Communicator* communicator = visit ? communicator_of(handle) : nullptr;
    if (communicator == nullptr) return call();
    const Record record =
        record_of(kFunction, *communicator, {buffer, piece_of(count, handle_of(type)), peer, tag, false});
    return run_blocking(visit, numbered(record, *communicator), *communicator, nullptr, call);
  }

  template <Function kFunction>
  static int receive(Real real, void* buffer, Count count, Word type, int peer, int tag, Word handle,
                     void* status) {
    const auto call = [&](void* to) { return real(buffer, count, type, peer, tag, handle, to); };
    Visit visit(library.ready);
    const Communicator* communicator = visit ? communicator_of(handle) : nullptr;
    if (communicator == nullptr) return call(status);
    const Record record =
        record_of(kFunction, *communicator, {buffer, piece_of(count, handle_of(type)), peer, tag, true});
    return run_blocking(visit, numbered(record, *communicator), *communicator, status, call);
  }

  template <Function kFunction>
  static int start(Real real, void* buffer, Count count, Word type, int peer, int tag, Word handle,
                   void* request) {
    const auto call = [&] { return real(buffer, count, type, peer, tag, handle, request); };
    Visit visit(library.ready);
    Communicator* communicator = visit ? communicator_of(handle) : nullptr;
    if (communicator == nullptr) return call();
    const Message message = {buffer, piece_of(count, handle_of(type)), peer, tag, kFunction == k_MPI_Irecv};
    return run_starting(visit, numbered(record_of(kFunction, *communicator, message), *communicator),
                        *communicator, request, call);
  }

  /// Prepares a persistent request, which moves nothing until it is started.
  template <bool kReceiving>
  static int prepare(Real real, void* buffer, Count count, Word type, int peer, int tag, Word handle,
                     void* request) {
    const Visit visit(library.ready);
    const int result = real(buffer, count, type, peer, tag, handle, request);
    Communicator* communicator = visit && result == 0 ? communicator_of(handle) : nullptr;
    if (communicator == nullptr) return result;
    const Message message = {buffer, piece_of(count, handle_of(type)), peer, tag, kReceiving};
    forget(PendingKind::kPersistent, handle_at(request));
    remember(PendingKind::kPersistent, handle_at(request),
             {record_of(k_MPI_Start, *communicator, message), communicator});
    return result;
  }

  template <Function kFunction>
  static int exchange(Real real, const void* out, Count out_count, Word out_type, int destination,
                      int out_tag, void* in, Count in_count, Word in_type, int source, int in_tag,
                      Word handle, void* status) {
    const auto call = [&](void* to) {
      return real(out, out_count, out_type, destination, out_tag, in, in_count, in_type, source, in_tag,
                  handle, to);
    };
    Visit visit(library.ready);
    const Communicator* communicator = visit ? communicator_of(handle) : nullptr;
    if (communicator == nullptr) return call(status);
    return run_exchange(visit, kFunction, *communicator,
                        {out, piece_of(out_count, handle_of(out_type)), destination, out_tag, false},
                        {in, piece_of(in_count, handle_of(in_type)), source, in_tag, true}, status, call);
  }

  template <Function kFunction>
  static int exchange_in_place(Real real, void* buffer, Count count, Word type, int destination, int out_tag,
                               int source, int in_tag, Word handle, void* status) {
    const auto call = [&](void* to) {
      return real(buffer, count, type, destination, out_tag, source, in_tag, handle, to);
    };
    Visit visit(library.ready);
    const Communicator* communicator = visit ? communicator_of(handle) : nullptr;
    if (communicator == nullptr) return call(status);
    const Piece piece = piece_of(count, handle_of(type));
    return run_exchange(visit, kFunction, *communicator, {buffer, piece, destination, out_tag, false},
                        {buffer, piece, source, in_tag, true}, status, call);
  }

  /// `last` is the status of MPI_Mrecv, or the request of MPI_Imrecv.
  template <Function kFunction>
  static int receive_matched(Real real, void* buffer, Count count, Word type, void* message, void* last) {
    const auto call = [&](void* to) { return real(buffer, count, type, message, to); };
    Visit visit(library.ready && message != nullptr);
    const auto match =
        visit ? matched_receive(kFunction, message, buffer, piece_of(count, handle_of(type))) : std::nullopt;
    if (!match) return call(last);
    if (kFunction == k_MPI_Mrecv) return run_blocking(visit, match->record, *match->communicator, last, call);
    return run_starting(visit, match->record, *match->communicator, last, [&] { return call(last); });
  }
};

/// Probes that do not block have a `flag`, and those that take the message out of matching have a `message`.
template <typename Call>
int run_probe(Function function, int peer, int tag, Word handle, const int* flag, const void* message,
              void* status, Call call) {
  Visit visit(library.ready);
  Communicator* communicator = visit ? communicator_of(handle) : nullptr;
  if (communicator == nullptr) return call(status);
  StatusSpace spare;
  status = status_or(status, &spare);
  Record record = record_of(function, *communicator, {nullptr, {}, peer, tag, true});
  int result;
  if (flag == nullptr) {
    result = visit.run(record, [&] { return call(status); }, error_class);
  } else {
    record.begin = ticks();
    result = call(status);
    if (result == 0 && *flag == 0) {
      note_poll(visit.lane(), function, record.begin);
      return result;
    }
  }
  if (result == 0) apply_status(record, *communicator, read_status(status));
  if (flag == nullptr) {
    visit.amend(record);
  } else {
    append_returned(visit.lane(), record, error_class(result));
  }
  if (result == 0 && message != nullptr && (record.flags & kVoid) == 0) {
    forget(PendingKind::kMessage, handle_at(message));
    remember(PendingKind::kMessage, handle_at(message), {record, communicator});
  }
  return result;
}

int probe(Real real, int peer, int tag, Word handle, void* status) {
  return run_probe(k_MPI_Probe, peer, tag, handle, nullptr, nullptr, status,
                   [&](void* to) { return real(peer, tag, handle, to); });
}

int probe_now(Real real, int peer, int tag, Word handle, int* flag, void* status) {
  return run_probe(k_MPI_Iprobe, peer, tag, handle, flag, nullptr, status,
                   [&](void* to) { return real(peer, tag, handle, flag, to); });
}

int match(Real real, int peer, int tag, Word handle, void* message, void* status) {
  return run_probe(k_MPI_Mprobe, peer, tag, handle, nullptr, message, status,
                   [&](void* to) { return real(peer, tag, handle, message, to); });
}

int match_now(Real real, int peer, int tag, Word handle, int* flag, void* message, void* status) {
  return run_probe(k_MPI_Improbe, peer, tag, handle, flag, message, status,
                   [&](void* to) { return real(peer, tag, handle, flag, message, to); });
}

/// Starting never blocks, so the records are written afterwards, one for each request.
template <typename Call>
int start_prepared(Function function, int count, const void* requests, Call call) {
  const Visit visit(library.ready && requests != nullptr);
  if (!visit) return call();
  Lane& lane = visit.lane();
  // Open MPI may swap a request for a new one as it starts it.
  auto* before = static_cast<Handle*>(lane.scratch_space(sizeof(Handle) * (count > 0 ? count : 1)));
  if (before == nullptr) return call();
  for (int index = 0; index < count; ++index) before[index] = handle_at(requests, index);
  const std::uint64_t begin = ticks();
  const int result = call();
  for (int index = 0; index < count; ++index) {
    const std::optional<Pending> prepared = forget(PendingKind::kPersistent, before[index]);
    if (!prepared) continue;
    const Handle handle = handle_at(requests, index);
    remember(PendingKind::kPersistent, handle, *prepared);
    Record record = numbered(prepared->record, *prepared->communicator);
    record.function = function;
    record.begin = begin;
    mark_as_request(lane, record);
    append_returned(lane, record, error_class(result));
    Record* slot = lane.last();
    add_total(lane, record, prepared->communicator->size, message_traffic(record));
    if (result == 0 && !watch_request(lane, handle, record, *prepared->communicator))
      slot->flags |= kUnwatched;
  }
  return result;
}

int start_one(Real real, void* request) {
  return start_prepared(k_MPI_Start, 1, request, [&] { return real(request); });
}

int start_all(Real real, int count, void* requests) {
  return start_prepared(k_MPI_Startall, count, requests, [&] { return real(count, requests); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define PACELINE_BOTH_WIDTHS(name, words, body)  \
  PACELINE_MPI(name, words, Messages<int>::body) \
  PACELINE_MPI(name##_c, words, Messages<std::int64_t>::body)
// NOLINTEND(bugprone-macro-parentheses)

PACELINE_BOTH_WIDTHS(Send, 6, send<k_MPI_Send>)
PACELINE_BOTH_WIDTHS(Ssend, 6, send<k_MPI_Ssend>)
PACELINE_BOTH_WIDTHS(Bsend, 6, send<k_MPI_Bsend>)
PACELINE_BOTH_WIDTHS(Rsend, 6, send<k_MPI_Rsend>)
PACELINE_BOTH_WIDTHS(Recv, 7, receive<k_MPI_Recv>)
PACELINE_BOTH_WIDTHS(Isend, 7, start<k_MPI_Isend>)
PACELINE_BOTH_WIDTHS(Issend, 7, start<k_MPI_Issend>)
PACELINE_BOTH_WIDTHS(Ibsend, 7, start<k_MPI_Ibsend>)
PACELINE_BOTH_WIDTHS(Irsend, 7, start<k_MPI_Irsend>)
PACELINE_BOTH_WIDTHS(Irecv, 7, start<k_MPI_Irecv>)
PACELINE_BOTH_WIDTHS(Send_init, 7, prepare<false>)
PACELINE_BOTH_WIDTHS(Ssend_init, 7, prepare<false>)
PACELINE_BOTH_WIDTHS(Bsend_init, 7, prepare<false>)
PACELINE_BOTH_WIDTHS(Rsend_init, 7, prepare<false>)
PACELINE_BOTH_WIDTHS(Recv_init, 7, prepare<true>)
PACELINE_BOTH_WIDTHS(Sendrecv, 12, exchange<k_MPI_Sendrecv>)
PACELINE_BOTH_WIDTHS(Sendrecv_replace, 9, exchange_in_place<k_MPI_Sendrecv_replace>)
PACELINE_BOTH_WIDTHS(Mrecv, 5, receive_matched<k_MPI_Mrecv>)
PACELINE_BOTH_WIDTHS(Imrecv, 5, receive_matched<k_MPI_Imrecv>)
PACELINE_MPI(Probe, 4, probe)
PACELINE_MPI(Iprobe, 5, probe_now)
PACELINE_MPI(Mprobe, 5, match)
PACELINE_MPI(Improbe, 6, match_now)
PACELINE_MPI(Start, 1, start_one)
PACELINE_MPI(Startall, 2, start_all)

}  // namespace paceline::recorder::mpi
