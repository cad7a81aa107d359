// Gloo's collectives, sends and receives. They are in the file from the moment that they are issued, so a
// rank that dies in mid-step needs no last dump.

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "recorder/core/call.h"
#include "recorder/core/heartbeat.h"
#include "recorder/core/signals.h"
#include "recorder/mpi/library.h"
#include "recorder/torch/gloo.h"
#include "recorder/torch/library.h"

#define PACELINE_GLOO "_ZN4c10d16ProcessGroupGloo"
#define PACELINE_TENSORS "ERSt6vectorIN2at6TensorESaIS3_EE"
#define PACELINE_MILLISECONDS "NSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
#define PACELINE_WORK_WITH_CONTEXT \
  PACELINE_GLOO                    \
  "9AsyncWorkC2ESt10shared_ptrIN4gloo7ContextEESt6vectorIS6_IN2at6TensorESaIS8_EESaISA_EENS_6OpTypeEm"

#define PACELINE_MAKE_WORK PACELINE_WORK_WITH_CONTEXT PACELINE_MILLISECONDS "PKcRKSt8optionalISA_E"
#define PACELINE_MAKE_WORK_2_8 PACELINE_WORK_WITH_CONTEXT "PKcRKSt8optionalISA_E"
#define PACELINE_MAKE_WORK_2_6 \
  PACELINE_GLOO "9AsyncWorkC2ESt6vectorIS2_IN2at6TensorESaIS4_EESaIS6_EENS_6OpTypeEmPKcRKSt8optionalIS6_E"
#define PACELINE_ENQUEUE \
  PACELINE_GLOO          \
  "7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_6detail34intrusive_target_default_null_typeIS3_EEEE"
#define PACELINE_FINISH PACELINE_GLOO "9AsyncWork14finishWorkGlooEv"
#define PACELINE_FAIL PACELINE_GLOO "9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_ptrE"
#define PACELINE_SEND PACELINE_GLOO "4send" PACELINE_TENSORS "ii"
#define PACELINE_RECEIVE PACELINE_GLOO "4recv" PACELINE_TENSORS "ii"
#define PACELINE_RECEIVE_ANY PACELINE_GLOO "13recvAnysource" PACELINE_TENSORS "i"
#define PACELINE_WAIT_WORK "_ZN4c10d4Work4waitE" PACELINE_MILLISECONDS
#define PACELINE_WAIT_SEND PACELINE_GLOO "8SendWork4waitE" PACELINE_MILLISECONDS
#define PACELINE_WAIT_RECEIVE PACELINE_GLOO "8RecvWork4waitE" PACELINE_MILLISECONDS

namespace paceline::recorder::torch {

/// Tensor is laid out as at::Tensor.
struct Tensor {
  void* implementation;
};
using Tensors = Vector<Tensor>;

/// OptionalTensors is laid out as an optional vector of tensors.
struct OptionalTensors {
  Tensors value;
  bool has_value;
};

/// WorkPointer is a c10::intrusive_ptr, with a copy constructor so that it is returned as the real one is.
struct WorkPointer {
  void* work = nullptr;

  WorkPointer() = default;
  WorkPointer(const WorkPointer& other) : work(other.work) {}  // NOLINT(modernize-use-equals-default)
};

namespace {

/// Search looks for names among the relocations of the library at an address.
struct Search {
  std::uintptr_t address;
  std::span<const std::string_view> names;
  /// One bit for each name.
  std::uint64_t found;
};

void search_relocations(const ElfW(Dyn) * dynamic, std::uintptr_t bias, Search& search) {
  std::uintptr_t values[DT_NUM] = {};
  for (; dynamic->d_tag != DT_NULL; ++dynamic) {
    if (dynamic->d_tag > 0 && dynamic->d_tag < DT_NUM) values[dynamic->d_tag] = dynamic->d_un.d_val;
  }
  // The loader adds the bias to these only where the section is writable.
  const auto table = [&](int tag) { return Word{values[tag] < bias ? values[tag] + bias : values[tag]}; };
  const ElfW(Sym)* symbols = table(DT_SYMTAB);
  const char* strings = table(DT_STRTAB);
  for (const auto& [start, size] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const ElfW(Rela)* first = table(start);
    for (const ElfW(Rela) & relocation : std::span(first, values[size] / sizeof(*first))) {
      if (ELF64_R_SYM(relocation.r_info) == 0) continue;
      const std::string_view name = strings + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      for (std::size_t at = 0; at < search.names.size(); ++at) {
        if (name == search.names[at]) search.found |= std::uint64_t{1} << at;
      }
    }
  }
}

int visit_library(dl_phdr_info* library, std::size_t, void* data) {
  auto& search = *static_cast<Search*>(data);
  const ElfW(Dyn)* dynamic = nullptr;
  bool holds_address = false;
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) dynamic = Word{start};
    if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) holds_address = true;
  }
  if (holds_address && dynamic != nullptr) search_relocations(dynamic, library->dlpi_addr, search);
  return holds_address ? 1 : 0;
}

/// How many of `names` the library at `address` calls through the loader. Its other calls were bound or
/// inlined when it was built, and reach no wrapper.
std::size_t count_interposable(const void* address, std::span<const std::string_view> names) {
  Search search = {address_of(address), names, 0};
  dl_iterate_phdr(visit_library, &search);
  std::size_t count = 0;
  for (std::uint64_t rest = search.found; rest != 0; rest &= rest - 1) ++count;
  return count;
}

using enum Function;
using mpi::Pending;
constexpr mpi::PendingKind kWork = mpi::PendingKind::kGlooWork;
constexpr std::uint8_t kFailed = 1;

/// Decision says whether Gloo's calls are recorded.
enum class Decision { kNotMade, kRecord, kLeaveAlone };

/// Calls holds what the wrappers of Gloo's calls share.
struct Calls {
  Decision decision;
  std::uint64_t moves;
  /// From the C interface that PyTorch keeps stable for compiled models.
  int (*count_of)(const Tensor* tensor, std::int64_t* count);
  int (*type_of)(const Tensor* tensor, std::int32_t* type);
} calls;
ResetOnFork reset_calls(calls);

/// ScalarType is one of PyTorch's element types.
struct ScalarType {
  /// As a record holds it.
  std::uint8_t code;
  std::uint8_t bytes;
};
/// By c10::ScalarType, whose numbers are stored in models and so never change.
constexpr ScalarType kScalarTypes[] = {{2, 1}, {1, 1}, {0, 2},  {3, 4}, {5, 8}, {7, 2}, {8, 4}, {9, 8},
                                       {0, 4}, {0, 8}, {0, 16}, {0, 1}, {0, 1}, {0, 1}, {0, 4}, {10, 2}};

void add_sizes(Record& record, std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    std::int64_t count = 0;
    std::int32_t type = -1;
    if (calls.count_of(&tensor, &count) != 0 || calls.type_of(&tensor, &type) != 0 || type < 0 ||
        type >= std::ssize(kScalarTypes)) {
      record.flags |= kUnknownSize;
      return;
    }
    record.type = kScalarTypes[type].code;
    record.count += count;
    record.bytes += count * kScalarTypes[type].bytes;
  }
}

/// From a title such as "gloo:all_reduce".
Function function_titled(std::string_view title) {
  constexpr std::size_t kPrefix = sizeof("gloo");
  title.remove_prefix(std::min(kPrefix, title.size()));
  for (auto at = static_cast<std::size_t>(k_gloo_barrier); at < static_cast<std::size_t>(k_gloo_collective);
       ++at) {
    if (title == kFunctions[at].name + kPrefix) return static_cast<Function>(at);
  }
  return k_gloo_collective;
}

/// Work that was never waited for leaves its entry behind, and its address is used again.
bool remember(const void* work, const Pending& pending) {
  mpi::forget(kWork, address_of(work));
  return mpi::remember(kWork, address_of(work), pending);
}

/// Only the constructor of a collective's work is told what it is, and it does not know the group.
void describe(const void* work, const char* title, const Vector<Tensors>& outputs,
              const OptionalTensors& inputs) {
  if (!records_gloo_calls()) return;
  Record record = call_record(function_titled(title != nullptr ? title : ""));
  // One rank's share of a scatter is what it receives.
  if (record.function == k_gloo_scatter && !outputs.items().empty()) {
    add_sizes(record, outputs.items().front().items());
  } else if (inputs.has_value) {
    add_sizes(record, inputs.value.items());
  }
  if (record.function == k_gloo_all_to_all || record.function == k_gloo_sparse_all_reduce) {
    record.flags |= kUneven;
    record.count = 0;
    for (const Tensors& each : outputs.items()) {
      Record received = {};
      add_sizes(received, each.items());
      record.count += received.bytes;
    }
  }
  remember(work, {record, nullptr});
}

Traffic traffic_of(const Record& record, const Communicator& communicator) {
  if ((record.flags & kUneven) != 0) return {record.bytes, record.count};
  return even_traffic(info_of(record.function).role, record.bytes, communicator.size, false);
}

/// The record comes first, since a worker thread may finish the work before `enqueue` returns.
void issue(const void* group, const void* work, Callback enqueue) {
  const std::optional<Pending> described = mpi::forget(kWork, address_of(work));
  Communicator* communicator = gloo_communicator(group);
  Lane* lane = communicator != nullptr ? current_lane() : nullptr;
  if (lane == nullptr) return enqueue.run(enqueue.context);
  Record record = described ? described->record : call_record(k_gloo_collective);
  record.communicator = communicator->number;
  record.sequence = fetch_add(communicator->entry->collectives, 1);
  record.begin = ticks();
  Record* slot = lane->append(record);
  lane->header->progress += 2;
  fetch_add(calls.moves, 1);
  record.link = address_of(slot);
  if (remember(work, {record, communicator})) {
    fetch_add(communicator->entry->running_channels, 1);
    begin_background_work(*lane);
  } else {
    slot->flags |= kUnwatched;
  }
  enqueue.run(enqueue.context);
  record.end = ticks();
  add_total(*lane, record, communicator->size, traffic_of(record, *communicator));
}

/// Gloo's worker threads are too many for a lane each, so one ends the record in the lane that began it. That
/// is done before the program is woken, which may be about to die.
void finish(const void* work, std::uint8_t result) {
  const std::optional<Pending> issued = mpi::forget(kWork, address_of(work));
  if (!issued || issued->communicator == nullptr) return;
  guard_thread();
  if (Record* slot = Word{issued->record.link}; still_holds(*slot, issued->record)) {
    slot->result = result;
    store(slot->end, ticks());
  }
  fetch_add(issued->communicator->entry->running_channels, -1);
  end_background_work();
  fetch_add(calls.moves, 1);
}

Record message_record(Function function, const Communicator& communicator) {
  Record record = call_record(function, communicator.number);
  if (function == k_gloo_recv) record.flags |= kReceives;
  return record;
}

/// Posting a message does not block, so it gets a record only when it fails, as it does once the peer is
/// gone.
template <typename Post>
WorkPointer post(Function function, const void* group, const Tensors& tensors, int peer, int tag, Post real) {
  Communicator* communicator = gloo_communicator(group);
  if (communicator == nullptr) return real();
  Record record = message_record(function, *communicator);
  record.peer = peer;
  record.tag = tag;
  add_sizes(record, tensors.items());
  WorkPointer posted;
  noting_exceptions([&] { posted.work = real().work; },
                    [&] {
                      record.begin = ticks();
                      if (Lane* lane = current_lane()) append_returned(*lane, record, kFailed);
                    });
  remember(posted.work, {record, communicator});
  return posted;
}

bool wait(Function function, void* work, std::int64_t timeout, bool (*real)(void*, std::int64_t)) {
  Communicator* world = first_gloo_communicator();
  Lane* lane = world != nullptr ? current_lane() : nullptr;
  if (lane == nullptr) return real(work, timeout);
  // A wait for a message that is not on record is still a wait, and any rank might end it.
  Pending posted =
      mpi::forget(kWork, address_of(work)).value_or(Pending{message_record(function, *world), world});
  Record* slot = open_call(*lane, posted.record);
  fetch_add(calls.moves, 1);
  bool result = false;
  noting_exceptions([&] { result = real(work, timeout); },
                    [&] { close_call(*lane, *slot, posted.record, kFailed); });
  close_call(*lane, *slot, posted.record, 0);
  add_total(*lane, posted.record, posted.communicator->size, mpi::message_traffic(posted.record));
  fetch_add(calls.moves, 1);
  return result;
}

}  // namespace

bool start_recording_gloo_calls(const void* address) {
  if (load(calls.decision) != Decision::kNotMade) return records_gloo_calls();
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): the names are joined from parts.
  constexpr std::string_view kOneOf[] = {PACELINE_MAKE_WORK, PACELINE_MAKE_WORK_2_8, PACELINE_MAKE_WORK_2_6};
  constexpr std::string_view kAllOf[] = {PACELINE_ENQUEUE,   PACELINE_FINISH,      PACELINE_FAIL,
                                         PACELINE_SEND,      PACELINE_RECEIVE,     PACELINE_RECEIVE_ANY,
                                         PACELINE_WAIT_SEND, PACELINE_WAIT_RECEIVE};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  calls.count_of =
      reinterpret_cast<decltype(calls.count_of)>(symbol_seen_from(address, "aoti_torch_get_numel"));
  calls.type_of =
      reinterpret_cast<decltype(calls.type_of)>(symbol_seen_from(address, "aoti_torch_get_dtype"));
  const bool is_possible = calls.count_of != nullptr && calls.type_of != nullptr &&
                           count_interposable(address, kAllOf) == std::size(kAllOf) &&
                           count_interposable(address, kOneOf) > 0;
  store(calls.decision, is_possible ? Decision::kRecord : Decision::kLeaveAlone);
  return is_possible;
}

bool records_gloo_calls() { return load(calls.decision) == Decision::kRecord; }

std::uint64_t gloo_moves() { return load(calls.moves); }

// c10d::ProcessGroupGloo::AsyncWork's constructor: from PyTorch 2.9, in 2.8, and before that.

PACELINE_EXPORT void make_work(void* work, Word context, const Vector<Tensors>& outputs, Word type,
                               Word number, Word timeout, const char* title,
                               const OptionalTensors& inputs) __asm__(PACELINE_MAKE_WORK);
void make_work(void* work, Word context, const Vector<Tensors>& outputs, Word type, Word number, Word timeout,
               const char* title, const OptionalTensors& inputs) {
  describe(work, title, outputs, inputs);
  PACELINE_ORIGINAL(make_work, PACELINE_MAKE_WORK)(work, context, outputs, type, number, timeout, title,
                                                   inputs);
}

PACELINE_EXPORT void make_work_2_8(void* work, Word context, const Vector<Tensors>& outputs, Word type,
                                   Word number, const char* title,
                                   const OptionalTensors& inputs) __asm__(PACELINE_MAKE_WORK_2_8);
void make_work_2_8(void* work, Word context, const Vector<Tensors>& outputs, Word type, Word number,
                   const char* title, const OptionalTensors& inputs) {
  describe(work, title, outputs, inputs);
  PACELINE_ORIGINAL(make_work_2_8, PACELINE_MAKE_WORK_2_8)(work, context, outputs, type, number, title,
                                                           inputs);
}

PACELINE_EXPORT void make_work_2_6(void* work, const Vector<Tensors>& outputs, Word type, Word number,
                                   const char* title,
                                   const OptionalTensors& inputs) __asm__(PACELINE_MAKE_WORK_2_6);
void make_work_2_6(void* work, const Vector<Tensors>& outputs, Word type, Word number, const char* title,
                   const OptionalTensors& inputs) {
  describe(work, title, outputs, inputs);
  PACELINE_ORIGINAL(make_work_2_6, PACELINE_MAKE_WORK_2_6)(work, outputs, type, number, title, inputs);
}

PACELINE_EXPORT void enqueue_work(void* group, const WorkPointer& work) __asm__(PACELINE_ENQUEUE);
void enqueue_work(void* group, const WorkPointer& work) {
  const auto real = PACELINE_ORIGINAL(enqueue_work, PACELINE_ENQUEUE);
  issue(group, work.work, [&] { real(group, work); });
}

PACELINE_EXPORT void finish_work(void* work) __asm__(PACELINE_FINISH);
void finish_work(void* work) {
  if (records_gloo_calls()) finish(work, 0);
  PACELINE_ORIGINAL(finish_work, PACELINE_FINISH)(work);
}

PACELINE_EXPORT void fail_work(void* work, Word error) __asm__(PACELINE_FAIL);
void fail_work(void* work, Word error) {
  if (records_gloo_calls()) finish(work, kFailed);
  PACELINE_ORIGINAL(fail_work, PACELINE_FAIL)(work, error);
}

PACELINE_EXPORT WorkPointer post_send(void* group, Tensors& tensors, int peer,
                                      int tag) __asm__(PACELINE_SEND);
WorkPointer post_send(void* group, Tensors& tensors, int peer, int tag) {
  const auto real = PACELINE_ORIGINAL(post_send, PACELINE_SEND);
  return post(k_gloo_send, group, tensors, peer, tag, [&] { return real(group, tensors, peer, tag); });
}

PACELINE_EXPORT WorkPointer post_receive(void* group, Tensors& tensors, int peer,
                                         int tag) __asm__(PACELINE_RECEIVE);
WorkPointer post_receive(void* group, Tensors& tensors, int peer, int tag) {
  const auto real = PACELINE_ORIGINAL(post_receive, PACELINE_RECEIVE);
  return post(k_gloo_recv, group, tensors, peer, tag, [&] { return real(group, tensors, peer, tag); });
}

PACELINE_EXPORT WorkPointer post_receive_any(void* group, Tensors& tensors,
                                             int tag) __asm__(PACELINE_RECEIVE_ANY);
WorkPointer post_receive_any(void* group, Tensors& tensors, int tag) {
  const auto real = PACELINE_ORIGINAL(post_receive_any, PACELINE_RECEIVE_ANY);
  return post(k_gloo_recv, group, tensors, -1, tag, [&] { return real(group, tensors, tag); });
}

PACELINE_EXPORT bool wait_for_work(void* work, std::int64_t timeout) __asm__(PACELINE_WAIT_WORK);
bool wait_for_work(void* work, std::int64_t timeout) {
  const auto real = PACELINE_ORIGINAL(wait_for_work, PACELINE_WAIT_WORK);
  if (!records_gloo_calls()) return real(work, timeout);
  bool result = false;
  count_waiter(1);
  noting_exceptions([&] { result = real(work, timeout); }, [] { count_waiter(-1); });
  count_waiter(-1);
  return result;
}

PACELINE_EXPORT bool wait_for_send(void* work, std::int64_t timeout) __asm__(PACELINE_WAIT_SEND);
bool wait_for_send(void* work, std::int64_t timeout) {
  return wait(k_gloo_send, work, timeout, PACELINE_ORIGINAL(wait_for_send, PACELINE_WAIT_SEND));
}

PACELINE_EXPORT bool wait_for_receive(void* work, std::int64_t timeout) __asm__(PACELINE_WAIT_RECEIVE);
bool wait_for_receive(void* work, std::int64_t timeout) {
  return wait(k_gloo_recv, work, timeout, PACELINE_ORIGINAL(wait_for_receive, PACELINE_WAIT_RECEIVE));
}

}  // namespace paceline::recorder::torch
