#pragma once

#include <cstddef>
#include <cstdint>

// The numbers by which a trace file names functions, data types and reductions. They are stored, so each list
// only ever grows at its end.
namespace paceline::recorder {

/// Library says whose function a call is.
enum class Library : std::uint8_t {
  kMpi,
  kNccl,
  /// NCCL's operations as its profiler interface reports them.
  kNcclDevice,
  /// A program's own transport, through paceline.h.
  kDeclared,
  /// PyTorch's Gloo process groups. A collective's record lasts until a worker thread has finished it, and a
  /// message's is the wait for it.
  kGloo,
};

/// Role says what a function does, whichever library it is in.
enum class Role : std::uint8_t {
  kBarrier,
  kBroadcast,
  kReduce,
  kAllReduce,
  kGather,
  kScatter,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kSend,
  kReceive,
  kScan,
  kNeighbours,
  kProbe,
  /// Makes a communicator.
  kSetup,
  kFinalize,
  /// Blocks until all of its requests are done.
  kWaitAll,
  kWaitAny,
  /// Involves no other rank.
  kLocal,
};

// clang-format off
#define PACELINE_FUNCTIONS(X) \
  X(Mpi, MPI_Init, Setup) X(Mpi, MPI_Init_thread, Setup) X(Mpi, MPI_Finalize, Finalize) X(Mpi, MPI_Abort, Local) \
  X(Mpi, MPI_Barrier, Barrier) X(Mpi, MPI_Ibarrier, Barrier) \
  X(Mpi, MPI_Bcast, Broadcast) X(Mpi, MPI_Ibcast, Broadcast) \
  X(Mpi, MPI_Reduce, Reduce) X(Mpi, MPI_Ireduce, Reduce) \
  X(Mpi, MPI_Allreduce, AllReduce) X(Mpi, MPI_Iallreduce, AllReduce) \
  X(Mpi, MPI_Gather, Gather) X(Mpi, MPI_Igather, Gather) X(Mpi, MPI_Gatherv, Gather) X(Mpi, MPI_Igatherv, Gather) \
  X(Mpi, MPI_Scatter, Scatter) X(Mpi, MPI_Iscatter, Scatter) \
  X(Mpi, MPI_Scatterv, Scatter) X(Mpi, MPI_Iscatterv, Scatter) \
  X(Mpi, MPI_Allgather, AllGather) X(Mpi, MPI_Iallgather, AllGather) \
  X(Mpi, MPI_Allgatherv, AllGather) X(Mpi, MPI_Iallgatherv, AllGather) \
  X(Mpi, MPI_Alltoall, AllToAll) X(Mpi, MPI_Ialltoall, AllToAll) \
  X(Mpi, MPI_Alltoallv, AllToAll) X(Mpi, MPI_Ialltoallv, AllToAll) \
  X(Mpi, MPI_Alltoallw, AllToAll) X(Mpi, MPI_Ialltoallw, AllToAll) \
  X(Mpi, MPI_Reduce_scatter, ReduceScatter) X(Mpi, MPI_Ireduce_scatter, ReduceScatter) \
  X(Mpi, MPI_Reduce_scatter_block, ReduceScatter) X(Mpi, MPI_Ireduce_scatter_block, ReduceScatter) \
  X(Mpi, MPI_Scan, Scan) X(Mpi, MPI_Iscan, Scan) X(Mpi, MPI_Exscan, Scan) X(Mpi, MPI_Iexscan, Scan) \
  X(Mpi, MPI_Neighbor_allgather, Neighbours) X(Mpi, MPI_Ineighbor_allgather, Neighbours) \
  X(Mpi, MPI_Neighbor_allgatherv, Neighbours) X(Mpi, MPI_Ineighbor_allgatherv, Neighbours) \
  X(Mpi, MPI_Neighbor_alltoall, Neighbours) X(Mpi, MPI_Ineighbor_alltoall, Neighbours) \
  X(Mpi, MPI_Neighbor_alltoallv, Neighbours) X(Mpi, MPI_Ineighbor_alltoallv, Neighbours) \
  X(Mpi, MPI_Neighbor_alltoallw, Neighbours) X(Mpi, MPI_Ineighbor_alltoallw, Neighbours) \
  X(Mpi, MPI_Send, Send) X(Mpi, MPI_Ssend, Send) X(Mpi, MPI_Bsend, Send) X(Mpi, MPI_Rsend, Send) \
  X(Mpi, MPI_Isend, Send) X(Mpi, MPI_Issend, Send) X(Mpi, MPI_Ibsend, Send) X(Mpi, MPI_Irsend, Send) \
  X(Mpi, MPI_Recv, Receive) X(Mpi, MPI_Irecv, Receive) X(Mpi, MPI_Mrecv, Receive) X(Mpi, MPI_Imrecv, Receive) \
  X(Mpi, MPI_Sendrecv, Send) X(Mpi, MPI_Sendrecv_replace, Send) X(Mpi, MPI_Start, Send) X(Mpi, MPI_Startall, Send) \
  X(Mpi, MPI_Probe, Probe) X(Mpi, MPI_Mprobe, Probe) X(Mpi, MPI_Iprobe, Probe) X(Mpi, MPI_Improbe, Probe) \
  X(Mpi, MPI_Wait, WaitAll) X(Mpi, MPI_Waitall, WaitAll) X(Mpi, MPI_Waitany, WaitAny) X(Mpi, MPI_Waitsome, WaitAny) \
  X(Mpi, MPI_Test, Local) X(Mpi, MPI_Testall, Local) X(Mpi, MPI_Testany, Local) X(Mpi, MPI_Testsome, Local) \
  X(Mpi, MPI_Request_free, Local) \
  X(Mpi, MPI_Comm_dup, Setup) X(Mpi, MPI_Comm_dup_with_info, Setup) X(Mpi, MPI_Comm_idup, Setup) \
  X(Mpi, MPI_Comm_split, Setup) X(Mpi, MPI_Comm_split_type, Setup) \
  X(Mpi, MPI_Comm_create, Setup) X(Mpi, MPI_Comm_create_group, Local) \
  X(Mpi, MPI_Cart_create, Setup) X(Mpi, MPI_Cart_sub, Setup) X(Mpi, MPI_Graph_create, Setup) \
  X(Mpi, MPI_Dist_graph_create, Setup) X(Mpi, MPI_Dist_graph_create_adjacent, Setup) \
  X(Mpi, MPI_Intercomm_create, Setup) X(Mpi, MPI_Intercomm_merge, Setup) \
  X(Mpi, MPI_Comm_free, Local) X(Mpi, MPI_Comm_disconnect, Local) \
  X(Nccl, ncclAllReduce, AllReduce) X(Nccl, ncclAllReduceWithBias, AllReduce) X(Nccl, ncclReduce, Reduce) \
  X(Nccl, ncclBroadcast, Broadcast) X(Nccl, ncclBcast, Broadcast) \
  X(Nccl, ncclAllGather, AllGather) X(Nccl, ncclReduceScatter, ReduceScatter) \
  X(Nccl, ncclAlltoAll, AllToAll) X(Nccl, ncclAllToAll, AllToAll) \
  X(Nccl, ncclAlltoAllv, AllToAll) X(Nccl, ncclAllToAllv, AllToAll) \
  X(Nccl, ncclGather, Gather) X(Nccl, ncclScatter, Scatter) X(Nccl, ncclSend, Send) X(Nccl, ncclRecv, Receive) \
  X(Nccl, ncclGroupStart, Local) X(Nccl, ncclGroupEnd, Local) X(Nccl, ncclGroupSimulateEnd, Local) \
  X(Nccl, ncclGetUniqueId, Local) X(Nccl, ncclGetVersion, Local) \
  X(Nccl, ncclCommInitRank, Setup) X(Nccl, ncclCommInitRankConfig, Setup) X(Nccl, ncclCommInitRankMulti, Setup) \
  X(Nccl, ncclCommInitRankScalable, Setup) X(Nccl, ncclCommInitAll, Local) \
  X(Nccl, ncclCommSplit, Setup) X(Nccl, ncclCommShrink, Local) X(Nccl, ncclCommGrow, Local) \
  X(Nccl, ncclCommFinalize, Local) X(Nccl, ncclCommDestroy, Local) X(Nccl, ncclCommAbort, Local) \
  X(Nccl, ncclCommRevoke, Local) X(Nccl, ncclCommGetAsyncError, Local) \
  X(Nccl, ncclCommCount, Local) X(Nccl, ncclCommUserRank, Local) X(Nccl, ncclCommCuDevice, Local) \
  X(Nccl, ncclCommRegister, Local) X(Nccl, ncclCommDeregister, Local) \
  X(Nccl, ncclCommWindowRegister, Local) X(Nccl, ncclCommWindowDeregister, Local) \
  X(NcclDevice, AllReduce, AllReduce) X(NcclDevice, AllGather, AllGather) \
  X(NcclDevice, ReduceScatter, ReduceScatter) X(NcclDevice, Broadcast, Broadcast) X(NcclDevice, Reduce, Reduce) \
  X(NcclDevice, AlltoAll, AllToAll) X(NcclDevice, Gather, Gather) X(NcclDevice, Scatter, Scatter) \
  X(NcclDevice, Send, Send) X(NcclDevice, Recv, Receive) X(NcclDevice, Collective, Neighbours) \
  X(Declared, barrier, Barrier) X(Declared, broadcast, Broadcast) X(Declared, reduce, Reduce) \
  X(Declared, all_reduce, AllReduce) X(Declared, gather, Gather) X(Declared, scatter, Scatter) \
  X(Declared, all_gather, AllGather) X(Declared, reduce_scatter, ReduceScatter) X(Declared, all_to_all, AllToAll) \
  X(Declared, send, Send) X(Declared, receive, Receive) \
  X(Nccl, ncclPutSignal, Local) X(Nccl, ncclSignal, Local) X(Nccl, ncclWaitSignal, Local) \
  X(Nccl, ncclCommSuspend, Local) X(Nccl, ncclCommResume, Local) \
  X(Gloo, gloo_barrier, Barrier) X(Gloo, gloo_broadcast, Broadcast) X(Gloo, gloo_reduce, Reduce) \
  X(Gloo, gloo_all_reduce, AllReduce) X(Gloo, gloo_sparse_all_reduce, AllReduce) \
  X(Gloo, gloo_gather, Gather) X(Gloo, gloo_scatter, Scatter) X(Gloo, gloo_all_gather, AllGather) \
  X(Gloo, gloo_all_to_all, AllToAll) X(Gloo, gloo_collective, Neighbours) \
  X(Gloo, gloo_send, Send) X(Gloo, gloo_recv, Receive)
// clang-format on

/// Function numbers every function that is recorded.
enum class Function : std::uint8_t {
#define PACELINE_ENUMERATOR(library, name, role) k_##name,
  PACELINE_FUNCTIONS(PACELINE_ENUMERATOR)
#undef PACELINE_ENUMERATOR
};

/// FunctionInfo is one row of the table of functions.
struct FunctionInfo {
  const char* name;
  Library library;
  Role role;
};

inline constexpr FunctionInfo kFunctions[] = {
#define PACELINE_INFO(library, name, role) {#name, Library::k##library, Role::k##role},
    PACELINE_FUNCTIONS(PACELINE_INFO)
#undef PACELINE_INFO
};
inline constexpr std::size_t kFunctionCount = sizeof(kFunctions) / sizeof(FunctionInfo);

constexpr const FunctionInfo& info_of(Function function) {
  return kFunctions[static_cast<std::size_t>(function)];
}

/// Traffic holds the bytes that leave and enter one rank's buffers.
struct Traffic {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

/// For an operation in which every piece has `bytes` bytes.
constexpr Traffic even_traffic(Role role, std::uint64_t bytes, std::uint64_t members, bool is_root) {
  const std::uint64_t whole = bytes * members;
  switch (role) {
    case Role::kBroadcast:
      return is_root ? Traffic{bytes, 0} : Traffic{0, bytes};
    case Role::kReduce:
      return {bytes, is_root ? bytes : 0};
    case Role::kAllReduce:
    case Role::kScan:
      return {bytes, bytes};
    case Role::kGather:
      return {bytes, is_root ? whole : 0};
    case Role::kScatter:
      return {is_root ? whole : 0, bytes};
    case Role::kAllGather:
      return {bytes, whole};
    case Role::kReduceScatter:
      return {whole, bytes};
    case Role::kAllToAll:
      return {whole, whole};
    case Role::kSend:
      return {bytes, 0};
    case Role::kReceive:
      return {0, bytes};
    default:
      return {};
  }
}

// A record holds a data type or a reduction as its position in one of these lists plus one. 0 is none, or one
// that the program defined.

/// NcclType is one of NCCL's element types.
struct NcclType {
  const char* name;
  std::uint8_t bytes;
};
inline constexpr NcclType kNcclTypes[] = {
    {"int8", 1},    {"uint8", 1},   {"int32", 4},   {"uint32", 4},   {"int64", 8},      {"uint64", 8},
    {"float16", 2}, {"float32", 4}, {"float64", 8}, {"bfloat16", 2}, {"float8e4m3", 1}, {"float8e5m2", 1}};
inline constexpr const char* kNcclReductions[] = {"sum", "prod", "max", "min", "avg"};

/// MpiConstant is a predefined MPI type or reduction, as each family of MPI spells it.
struct MpiConstant {
  const char* name;
  /// Open MPI's handle is this symbol's address.
  const char* open_mpi;
  std::uint32_t mpich;
};
inline constexpr MpiConstant kMpiTypes[] = {
    {"MPI_CHAR", "ompi_mpi_char", 0x4c000101},
    {"MPI_SIGNED_CHAR", "ompi_mpi_signed_char", 0x4c000118},
    {"MPI_UNSIGNED_CHAR", "ompi_mpi_unsigned_char", 0x4c000102},
    {"MPI_BYTE", "ompi_mpi_byte", 0x4c00010d},
    {"MPI_WCHAR", "ompi_mpi_wchar", 0x4c00040e},
    {"MPI_SHORT", "ompi_mpi_short", 0x4c000203},
    {"MPI_UNSIGNED_SHORT", "ompi_mpi_unsigned_short", 0x4c000204},
    {"MPI_INT", "ompi_mpi_int", 0x4c000405},
    {"MPI_UNSIGNED", "ompi_mpi_unsigned", 0x4c000406},
    {"MPI_LONG", "ompi_mpi_long", 0x4c000807},
    {"MPI_UNSIGNED_LONG", "ompi_mpi_unsigned_long", 0x4c000808},
    {"MPI_LONG_LONG", "ompi_mpi_long_long_int", 0x4c000809},
    {"MPI_UNSIGNED_LONG_LONG", "ompi_mpi_unsigned_long_long", 0x4c000819},
    {"MPI_FLOAT", "ompi_mpi_float", 0x4c00040a},
    {"MPI_DOUBLE", "ompi_mpi_double", 0x4c00080b},
    {"MPI_LONG_DOUBLE", "ompi_mpi_long_double", 0x4c00100c},
    {"MPI_INT8_T", "ompi_mpi_int8_t", 0x4c000137},
    {"MPI_INT16_T", "ompi_mpi_int16_t", 0x4c000238},
    {"MPI_INT32_T", "ompi_mpi_int32_t", 0x4c000439},
    {"MPI_INT64_T", "ompi_mpi_int64_t", 0x4c00083a},
    {"MPI_UINT8_T", "ompi_mpi_uint8_t", 0x4c00013b},
    {"MPI_UINT16_T", "ompi_mpi_uint16_t", 0x4c00023c},
    {"MPI_UINT32_T", "ompi_mpi_uint32_t", 0x4c00043d},
    {"MPI_UINT64_T", "ompi_mpi_uint64_t", 0x4c00083e},
    {"MPI_C_BOOL", "ompi_mpi_c_bool", 0x4c00013f},
    {"MPI_C_FLOAT_COMPLEX", "ompi_mpi_c_float_complex", 0x4c000840},
    {"MPI_C_DOUBLE_COMPLEX", "ompi_mpi_c_double_complex", 0x4c001041},
    {"MPI_FLOAT_INT", "ompi_mpi_float_int", 0x8c000000},
    {"MPI_DOUBLE_INT", "ompi_mpi_double_int", 0x8c000001},
    {"MPI_LONG_INT", "ompi_mpi_long_int", 0x8c000002},
    {"MPI_2INT", "ompi_mpi_2int", 0x4c000816},
    {"MPI_INTEGER", "ompi_mpi_integer", 0x4c00041b},
    {"MPI_REAL", "ompi_mpi_real", 0x4c00041c},
    {"MPI_DOUBLE_PRECISION", "ompi_mpi_dblprec", 0x4c00081f},
    {"MPI_COMPLEX", "ompi_mpi_cplex", 0x4c00081e},
    {"MPI_DOUBLE_COMPLEX", "ompi_mpi_dblcplex", 0x4c001022},
    {"MPI_LOGICAL", "ompi_mpi_logical", 0x4c00041d},
    {"MPI_CHARACTER", "ompi_mpi_character", 0x4c00011a},
};
inline constexpr MpiConstant kMpiReductions[] = {
    {"MPI_MAX", "ompi_mpi_op_max", 0x58000001},       {"MPI_MIN", "ompi_mpi_op_min", 0x58000002},
    {"MPI_SUM", "ompi_mpi_op_sum", 0x58000003},       {"MPI_PROD", "ompi_mpi_op_prod", 0x58000004},
    {"MPI_LAND", "ompi_mpi_op_land", 0x58000005},     {"MPI_BAND", "ompi_mpi_op_band", 0x58000006},
    {"MPI_LOR", "ompi_mpi_op_lor", 0x58000007},       {"MPI_BOR", "ompi_mpi_op_bor", 0x58000008},
    {"MPI_LXOR", "ompi_mpi_op_lxor", 0x58000009},     {"MPI_BXOR", "ompi_mpi_op_bxor", 0x5800000a},
    {"MPI_MINLOC", "ompi_mpi_op_minloc", 0x5800000b}, {"MPI_MAXLOC", "ompi_mpi_op_maxloc", 0x5800000c},
};

}  // namespace paceline::recorder
