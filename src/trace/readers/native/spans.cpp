#include <fmt/format.h>

#include "trace/readers/native/records.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

std::string result_text(Library library, std::uint8_t result) {
  constexpr std::array<std::string_view, 9> kNcclResults = {
      "ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
      "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
      "ncclRemoteError",   "ncclInProgress",         "ncclTimeout"};
  if (library == Library::kDeclared) return result == 0 ? "success" : fmt::format("error {}", result);
  if (result == kAbandoned) return "left by an exception";
  if (library == Library::kGloo) return result == 0 ? "success" : "error";
  if (library == Library::kMpi) return result == 0 ? "MPI_SUCCESS" : fmt::format("error class {}", result);
  return result < kNcclResults.size() ? std::string(kNcclResults[result]) : fmt::format("error {}", result);
}

bool moves_data(Role role) { return role > Role::kBarrier && role < Role::kProbe; }

std::string_view category_of(const FunctionInfo& info) {
  if (info.library == Library::kMpi) return "mpi";
  if (info.library == Library::kDeclared) return "transport";
  if (info.library == Library::kGloo) return "gloo";
  return moves_data(info.role) ? "nccl enqueue" : "nccl";
}

void add_special_arguments(const Process& process, const Record& record, Arguments& arguments) {
  using enum Function;
  const Function function = record.function;
  const auto is_between = [&](Function first, Function last) {
    return function >= first && function <= last;
  };
  if (function == k_MPI_Comm_split || function == k_ncclCommSplit)
    arguments.set("color", record.peer).set("key", record.tag);
  if (is_between(k_ncclCommInitRank, k_ncclCommInitAll)) arguments.set("nranks", record.count);
  if (is_between(k_ncclCommInitRank, k_ncclCommInitRankScalable)) arguments.set("rank", record.peer);
  if (is_between(k_MPI_Wait, k_MPI_Testsome)) arguments.set("count", record.count);
  if (function == k_MPI_Abort ||
      (is_between(k_ncclCommGetAsyncError, k_ncclCommCuDevice) && record.result == 0))
    arguments.set("value", record.tag);
  if (is_between(k_MPI_Comm_dup, k_MPI_Intercomm_merge) || is_between(k_ncclCommSplit, k_ncclCommGrow)) {
    if (const Membership* made = process.membership(record.count)) arguments.set("newcomm", made->name);
  }
}

}  // namespace

Span& SpanWriter::add(Track& track, NameId name, std::string_view category, Nanoseconds begin,
                      Nanoseconds end, const Arguments& arguments) {
  const auto [type, is_new] = types_.try_emplace({name, category.data(), arguments.given_});
  SpanType described;
  std::array<std::int64_t, kKeys.size()> values;
  std::size_t count = 0;
  for (std::size_t key = 0; key < kKeys.size(); ++key) {
    if ((arguments.given_ >> key & 1) == 0) continue;
    values[count++] = arguments.values_[key];
    if (is_new) described.keys.push_back({text(kKeys[key].name), kKeys[key].type});
  }
  if (is_new) type->second = process_.table.span_type_id({name, text(category), std::move(described.keys)});
  return track.add(type->second, begin, end, std::span<const std::int64_t>(values.data(), count));
}

Arguments SpanWriter::operation_arguments(const Record& record) {
  const FunctionInfo& info = info_of(record.function);
  const Role role = info.role == Role::kSend && (record.flags & kReceives) != 0 ? Role::kReceive : info.role;
  const Membership* member = process_.membership(record.communicator);
  Arguments arguments;
  if (member != nullptr) arguments.set("comm", member->name);
  if (record.sequence != kUnnumbered) arguments.set("sequence", record.sequence);
  const bool is_message = role == Role::kSend || role == Role::kReceive || role == Role::kProbe;
  if (record.peer >= 0 && (is_message || moves_data(role)))
    arguments.set(is_message ? Key("peer") : Key("root"), record.peer);
  if (record.tag >= 0 && is_message && (info.library == Library::kMpi || info.library == Library::kGloo))
    arguments.set("tag", record.tag);
  if (!moves_data(role)) return arguments;

  const bool is_uneven = (record.flags & kUneven) != 0;
  if (!is_uneven) arguments.set("count", record.count);
  if (const auto type = type_name(info.library, record.type); !type.empty() || !is_uneven)
    arguments.set("datatype", text(type.empty() ? "other" : type));
  const bool reduces = role == Role::kReduce || role == Role::kAllReduce || role == Role::kReduceScatter ||
                       role == Role::kScan;
  if (const auto reduction = reduction_name(info.library, record.reduction);
      reduces && info.library != Library::kNcclDevice && info.library != Library::kGloo)
    arguments.set("op", text(reduction.empty() ? "user-defined" : reduction));
  if ((record.flags & (kUnknownSize | kVoid)) != 0 || member == nullptr) return arguments;
  const std::size_t members = process_.table.communicators[member->id].members.size();
  if (!is_uneven && member->entry->size == 0) return arguments.set("bytes", record.bytes);
  const recorder::Traffic traffic =
      is_uneven ? recorder::Traffic{record.bytes, record.count}
                : even_traffic(role, record.bytes, members, record.peer == member->entry->rank);
  return arguments.set("bytes_sent", traffic.sent).set("bytes_received", traffic.received);
}

Span& SpanWriter::add_call(Track& track, const Record& record, Nanoseconds begin, Nanoseconds end) {
  const FunctionInfo& info = info_of(record.function);
  Arguments arguments = operation_arguments(record);
  add_special_arguments(process_, record, arguments);
  if (moves_data(info.role) && info.library != Library::kDeclared && info.library != Library::kGloo) {
    const bool is_message = info.role == Role::kSend || info.role == Role::kReceive;
    const bool receives = (record.flags & kReceives) != 0;
    if (!is_message || !receives) arguments.set("sendbuff", record.send_buffer);
    if (!is_message || receives) arguments.set("recvbuff", record.receive_buffer);
    if (info.library == Library::kNccl) arguments.set("stream", record.link);
  }
  if ((record.flags & kCaptured) != 0) arguments.set("graph_captured", 1);
  if (end != kNoTime) arguments.set("result", text(result_text(info.library, record.result)));
  const NameId name = info.library == Library::kGloo ? text(function_name(info)) : text(info.name);
  return add(track, name, category_of(info), begin, end, arguments);
}

}  // namespace paceline::trace::native
