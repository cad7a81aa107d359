#pragma once

#include <cstddef>
#include <cstdint>

#include "recorder/functions.h"

// The file that the recorder writes for each process, HOST-PID-N.paceline.
//
// It is written through shared mappings, so it is whole at every instant and outlives any death of the
// process. Nothing is ever moved or flushed. A thread owns a lane and so needs no lock, and what records
// refer to lies outside the lanes, where a ring cannot overwrite it.
//
//     Header, LaneHeader[kMaxLanes]      padded to kBlockUnit
//     BlockHeader, content               any number, each a multiple of kBlockUnit
//
// Numbers are in the machine's byte order. Times are ticks of the process's clock, which `Anchor`s convert.
// A count is raised only after what it counts has been written.
namespace paceline::recorder {

inline constexpr char kMagic[8] = {'P', 'A', 'C', 'E', 'L', 'I', 'N', 'E'};
inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr const char* kFileExtension = ".paceline";
/// A process that found no room for its header leaves an empty HOST-PID-N.RANK.ERRNO.unwritten instead. RANK
/// is "x" when it is unknown.
inline constexpr const char* kUnwrittenExtension = ".unwritten";

/// The largest page size in use.
inline constexpr std::size_t kBlockUnit = std::size_t{64} * 1024;
inline constexpr std::size_t kMaxLanes = 128;
inline constexpr std::int64_t kHeartbeatNanoseconds = 100'000'000;

/// Anchor is one instant on three clocks, the last two in nanoseconds.
struct Anchor {
  std::uint64_t ticks;
  std::int64_t monotonic;
  std::int64_t realtime;
};

/// End says how a process ended.
enum class End : std::uint32_t { kNone, kExit, kSignal, kAbort, kExec };

/// Event is an exit, signal, abort or exec, with its time.
struct Event {
  std::uint64_t ticks;
  /// The exit status, signal or abort code.
  std::int32_t code;
  End kind;
};

/// Linux sets this bit of `Header::heartbeat_thread` when the process is gone, however it went.
inline constexpr std::uint32_t kHeartbeatThreadDied = 0x40000000;

/// HeaderFlag names the bits of `Header::flags`. Most say what was lost.
enum HeaderFlag : std::uint32_t {
  kKeepsEverything = 1 << 0,
  kShowTracerFrames = 1 << 1,
  /// Ticks are the processor's counter; otherwise they are CLOCK_MONOTONIC.
  kCounterTicks = 1 << 2,
  /// The file could not grow: see `Header::write_error`.
  kOutOfRoom = 1 << 3,
  /// Some thread got no lane, so its calls are missing.
  kLostThreads = 1 << 4,
  kLostCommunicators = 1 << 5,
  kLostNotes = 1 << 6,
  kLostRequests = 1 << 7,
  kLostSamples = 1 << 8,
  kLostDeviceEvents = 1 << 9,
  /// The MPI library is of neither Open MPI's family nor MPICH's.
  kUnknownMpi = 1 << 10,
  /// A page of the file could not be written, and recording stopped there.
  kLostPages = 1 << 11,
  /// The process has queued NCCL's one-sided operations, whose end nothing reports.
  kOneSidedWork = 1 << 20,
  /// Gloo found a peer's message larger than the buffer for it, on which it aborts the process.
  kRefusedMessage = 1 << 21,
};

/// Header says which process wrote the file, whether it lives, and how it ended.
struct Header {
  char magic[8];
  std::uint32_t version;
  std::uint32_t flags;
  /// As the process sees it, which in a container is not how the host does.
  std::int32_t pid;
  /// In the whole job, from MPI or the launcher's variables; -1 and 0 when unknown.
  std::int32_t world_rank;
  std::int32_t world_size;
  std::int32_t write_error;
  /// The inode of /proc/self/ns/pid, and field 22 of /proc/self/stat. With `boot_id` they tell whether `pid`
  /// still means this process.
  std::uint64_t pid_namespace;
  std::uint64_t start_time;
  /// A hash of what the launcher calls this job, or 0.
  std::uint64_t job;
  /// Each ends in a zero byte.
  char host[72];
  char boot_id[40];
  char program[64];

  Anchor first;
  /// The last sign of life is `heartbeat[heartbeats % 2]`.
  Anchor heartbeat[2];
  std::uint64_t heartbeats;
  /// The id of the thread that beats, with kHeartbeatThreadDied; 0 when there is none.
  std::uint32_t heartbeat_thread;
  std::uint32_t lanes;
  /// Communicators are numbered from 1 to this.
  std::uint32_t communicators;
  std::uint32_t sample_hz;
  Event end;
  /// The last deadly signal that went to a handler of the program's own.
  Event caught;
  /// When another process saw this one gone, on the realtime clock; or 0.
  std::int64_t witnessed_end;
  /// The bytes of the file that are complete.
  std::uint64_t size;
  /// What the program did while Gloo's threads last had work. A bit for each heartbeat since that was issued,
  /// the newest lowest, which is set if the thread that issued it was not blocked as a waiting one is.
  std::uint32_t away_looks;
  /// 1 if no thread was seen in a wait for it at the last of those heartbeats. DDP's waits are not seen.
  std::uint32_t is_in_no_wait;
  std::uint64_t reserved[80];
};
static_assert(sizeof(Header) == 1024);

/// LaneHeader says how far one thread has written, and whether it is inside a call.
struct LaneHeader {
  /// How many records have been written.
  std::uint64_t position;
  /// Odd while the thread is inside a call. It moves with each call that does some work.
  std::uint64_t progress;
  /// When a test or probe last found nothing.
  std::uint64_t polled;
  /// How many of `LaneState::awaited` the open call is waiting for.
  std::uint32_t awaited;
  /// A lane passes to a new thread when its own has ended.
  std::int32_t thread;
  char thread_name[16];
  /// Of a thread that queues work for a GPU: a bit for each heartbeat since its last call, the newest lowest,
  /// which is set if the thread was busy as one is that waits for its GPU.
  std::uint64_t busy_looks;
  /// Equals `progress` during a call that may connect, and during the polls for its end. Those calls are
  /// MPI_Init, and NCCL's that make a communicator or are the first of their kind. 0 before the first.
  std::uint64_t connecting_at;
  std::uint64_t reserved[8];
};
static_assert(sizeof(LaneHeader) == 128);

/// FileStart is the fixed part of the file, before the blocks.
struct FileStart {
  Header header;
  LaneHeader lanes[kMaxLanes];
};

/// BlockKind says what a block holds.
enum class BlockKind : std::uint32_t {
  /// `CommunicatorEntry`s, numbered from `first`.
  kCommunicators = 1,
  /// `Note`s, up to one of kind kNone.
  kNotes,
  /// A `LaneState`.
  kLaneState,
  /// `Record`s. Position p of the lane is at (p - first) modulo their number, until the lane's next block
  /// begins.
  kRecords,
};

/// BlockHeader begins each block.
struct BlockHeader {
  BlockKind kind;
  std::uint32_t lane;
  /// With this header.
  std::uint64_t size;
  /// kUnusedBlock in a block of records that was made ahead of need.
  std::uint64_t first;
  std::uint64_t reserved[5];
};
static_assert(sizeof(BlockHeader) == 64);
inline constexpr std::uint64_t kUnusedBlock = ~std::uint64_t{0};

/// CommunicatorFlag names the bits of `CommunicatorEntry::flags`.
enum CommunicatorFlag : std::uint8_t {
  kFreed = 1 << 0,
  /// Its making was not seen, so `identity` means nothing in other processes.
  kAnonymous = 1 << 1,
  /// MPI's two groups, the one with the lowest world rank first.
  kTwoGroups = 1 << 2,
  kWholeJob = 1 << 3,
  /// NCCL was asked to report its kernels.
  kReportsKernels = 1 << 6,
  /// A call on it was captured into a graph.
  kHasGraphs = 1 << 7,
};

/// DeviceAnchor is one instant on a GPU's clock, and the ticks at which the host heard of it.
struct DeviceAnchor {
  std::uint64_t device;
  std::uint64_t ticks;
};

/// Distrust says why NCCL's reports of a communicator's kernels no longer belong to the operations that they
/// name.
enum class Distrust : std::uint32_t { kNone, kSendToSelf, kGraphsBesideCalls, kBroadcast, kGraph };

/// CommunicatorEntry is one communicator as this process sees it, with its running counts.
struct CommunicatorEntry {
  /// Equal on all members.
  std::uint64_t identity;
  std::uint64_t created;
  /// This process's position, and the number of members; -1 and 0 until they are known.
  std::int32_t rank;
  std::int32_t size;
  /// The GPU, or -1.
  std::int32_t device;
  Library library;
  std::uint8_t flags;
  /// The communicator that it was made from, or 0. For Library::kNcclDevice, that of the calls.
  std::uint16_t parent;
  /// How many have been issued, which is the next one's sequence number.
  std::uint64_t collectives;
  /// These are kept for NCCL alone, except that Gloo counts its unfinished collectives as running channels.
  std::uint64_t sends;
  std::uint64_t receives;
  std::uint64_t running_channels;
  DeviceAnchor device_first;
  DeviceAnchor device_latest;
  /// Once this is set, no more kernels are recorded.
  Distrust distrust;
  /// A hash of each NCCL message's two ends, added for a send and taken away for a receive. So the members'
  /// sum is 0 when all their messages have met.
  std::uint32_t message_balance;
  std::uint32_t reserved[6];
};
static_assert(sizeof(CommunicatorEntry) == 128);
inline constexpr std::size_t kMaxCommunicators = 65535;

/// NoteKind says what a note's bytes are.
enum class NoteKind : std::uint32_t {
  kNone,
  /// The text of name number `subject`.
  kName,
  /// These two are about communicator number `subject`: its text, and its `MemberRun`s.
  kCommunicatorName,
  kMembers,
  /// A `Module`, then its path. The subject is 1 for the recorder itself.
  kModule,
};

/// Note heads `size` bytes of text or data, which are padded to a multiple of 8.
struct Note {
  NoteKind kind;
  std::uint32_t size;
  std::uint64_t subject;
};

/// MemberRun is the world ranks first, first + stride, and so on. A negative one is outside the job.
struct MemberRun {
  std::int32_t first;
  std::int32_t stride;
  std::int32_t count;
};

/// Module is a program or library that sampled addresses may lie in.
struct Module {
  std::uint64_t loaded;
  std::uint64_t start;
  std::uint64_t end;
  /// What was added to the addresses in its file.
  std::uint64_t bias;
  std::uint32_t build_id_size;
  std::uint8_t build_id[36];
};

/// RecordKind says what a record is. Each kind uses the fields as their comments say, except where stated
/// here.
enum class RecordKind : std::uint8_t {
  kNone,
  kCall,
  /// The request of a kCall is done: a copy of that record, with what was really received. It follows the
  /// wait or test that saw it.
  kRequestDone,
  /// `count` tests and probes in a row that found nothing.
  kPolls,
  /// The lane passes from thread `tag` to thread `peer`.
  kNewThread,
  /// `sequence` is a name. An end repeats its `begin`. A counter's `bytes` is a double.
  kRegionBegin,
  kRegionEnd,
  kCounter,
  /// Thread `peer` had a stack of `count` frames, innermost first, which follow in `Frames`.
  kSample,
  kFrames,
  /// NCCL handed an operation to the GPU. `link` numbers it, `tag` is its number of channels, and the buffers
  /// are the names of its algorithm and protocol. `end` is the `begin` of the call that asked for it, or 0.
  /// Its number of channels is 0 when no kChannel will follow.
  kLaunch,
  /// A copy of a kLaunch for its kernel on channel `tag`, written at the start and again at the end. The
  /// buffers are the start and the end on the GPU's clock, or 0.
  kChannel,
  /// A copy of a kLaunch for a network transfer with `peer` on channel `tag`, written at the start and again
  /// at the end: `count` steps of at most `bytes`. kReceives gives the direction.
  kProxyTransfer,
  /// Step `count` of such a transfer, of `bytes`. The send buffer is the ticks at which it reached the
  /// network, and the receive buffer those at which it left it, or 0.
  kProxyStep,
};

/// RecordFlag names the bits of `Record::flags`.
enum RecordFlag : std::uint8_t {
  /// `bytes` is all that was sent, and `count` is the bytes received.
  kUneven = 1 << 0,
  /// Starts the request that `link` numbers.
  kRequest = 1 << 1,
  /// A receive, in a function that can do either.
  kReceives = 1 << 2,
  /// Part of the same call or NCCL group as the operation before it.
  kWithPrevious = 1 << 3,
  /// Recorded into a GPU graph.
  kCaptured = 1 << 4,
  /// A request whose end cannot be seen, since it was freed or found no room.
  kUnwatched = 1 << 5,
  /// The same bit in an NCCL call: the first of its kind, inside which NCCL may connect to its peers.
  kFirstUse = 1 << 5,
  /// Nothing moved: a cancelled request, or MPI_PROC_NULL as the peer.
  kVoid = 1 << 6,
  /// The type is one whose size is not known.
  kUnknownSize = 1 << 7,
};

inline constexpr std::uint64_t kUnnumbered = ~std::uint64_t{0};
/// The result of a call that an exception or a longjmp left.
inline constexpr std::uint8_t kAbandoned = 255;

/// Record is one event in a lane, most often a call.
struct Record {
  RecordKind kind;
  Function function;
  std::uint8_t type;
  std::uint8_t reduction;
  /// 0 for none.
  std::uint16_t communicator;
  std::uint8_t flags;
  /// NCCL's result, or MPI's error class.
  std::uint8_t result;
  std::uint64_t begin;
  /// 0 while the call is open.
  std::uint64_t end;
  /// From 0: among the communicator's collectives, or among its sends to or receives from `peer`.
  std::uint64_t sequence;
  /// Of one rank's piece.
  std::uint64_t bytes;
  /// Elements; for other calls their one number, such as a wait's requests or the communicator that was made.
  std::uint64_t count;
  /// A position in the communicator, or -1: the root or the peer. For a split these are the colour and the
  /// key.
  std::int32_t peer;
  std::int32_t tag;
  std::uint64_t send_buffer;
  std::uint64_t receive_buffer;
  /// NCCL's stream, or the number of a request or launch.
  std::uint64_t link;
};
static_assert(sizeof(Record) == 80);

inline constexpr std::size_t kFramesInRecord = 9;
/// Frames takes a record's place, and holds addresses of the sampled stack before it.
struct Frames {
  RecordKind kind;
  std::uint64_t addresses[kFramesInRecord];
};
static_assert(sizeof(Frames) == sizeof(Record));

/// TotalFlag names the bits of `TotalKey::flags`.
enum TotalFlag : std::uint8_t {
  kTotalUsed = 1 << 3,
  /// `size` is a number of bits: the row has the sizes that need just so many.
  kTotalRange = 1 << 4,
  /// The row has every size, on every communicator.
  kTotalRest = 1 << 5,
  /// The time is on the GPU's clock.
  kTotalDeviceClock = 1 << 6,
};

/// TotalKey says which calls a row of totals counts.
struct TotalKey {
  Function function;
  /// TotalFlags, and the record's kUneven, kRequest and kReceives.
  std::uint8_t flags;
  /// Only for Library::kNcclDevice, whose `members` is 0.
  std::uint16_t communicator;
  std::uint32_t members;
};

/// TotalRow holds sums modulo 2^64, since one lane may take back what another added.
struct TotalRow {
  TotalKey key;
  std::uint64_t size;
  std::uint64_t calls;
  std::uint64_t bytes;
  std::uint64_t sent;
  std::uint64_t received;
  std::uint64_t ticks;
  /// The part of `ticks` that calls with kFirstUse took.
  std::uint64_t first_use_ticks;
};
static_assert(sizeof(TotalRow) == 64);

inline constexpr std::size_t kHashedTotals = 2048;
inline constexpr std::size_t kRestTotals = 512;
inline constexpr std::size_t kMaxAwaited = 400;

/// LaneState holds a lane's running totals, and the requests that its open wait is for.
struct LaneState {
  TotalRow totals[kHashedTotals + kRestTotals];
  /// Copies of the kCall records that started the requests.
  Record awaited[kMaxAwaited];
};
static_assert(sizeof(BlockHeader) + sizeof(LaneState) <= 3 * kBlockUnit);

}  // namespace paceline::recorder
