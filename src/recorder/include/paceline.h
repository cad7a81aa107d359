/* Adds a program's own regions, counters and collectives to its Paceline trace.
 *
 * There is nothing to link. When the program runs without the tracer, every function here does nothing.
 * Any thread may call them; a signal handler may not. Needs C99 or C++, and GCC or Clang.
 *
 *   paceline_region_begin("step");
 *   paceline_counter("loss", loss);
 *   paceline_region_end();
 */
#ifndef PACELINE_H
#define PACELINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `count` has NCCL's meaning: where ranks give or take one piece each, it is the elements of one piece. */
typedef enum paceline_operation {
  PACELINE_BARRIER = 0,
  PACELINE_BROADCAST = 1,
  PACELINE_REDUCE = 2,
  PACELINE_ALL_REDUCE = 3,
  PACELINE_GATHER = 4,
  PACELINE_SCATTER = 5,
  PACELINE_ALL_GATHER = 6,
  PACELINE_REDUCE_SCATTER = 7,
  PACELINE_ALL_TO_ALL = 8,
  PACELINE_SEND = 9,
  PACELINE_RECEIVE = 10
} paceline_operation;

/* The values are those of ncclDataType_t. */
typedef enum paceline_type {
  PACELINE_INT8 = 0,
  PACELINE_UINT8 = 1,
  PACELINE_INT32 = 2,
  PACELINE_UINT32 = 3,
  PACELINE_INT64 = 4,
  PACELINE_UINT64 = 5,
  PACELINE_FLOAT16 = 6,
  PACELINE_FLOAT32 = 7,
  PACELINE_FLOAT64 = 8,
  PACELINE_BFLOAT16 = 9,
  PACELINE_FLOAT8_E4M3 = 10,
  PACELINE_FLOAT8_E5M2 = 11
} paceline_type;

/* The values are those of ncclRedOp_t. */
typedef enum paceline_reduction {
  PACELINE_NO_REDUCTION = -1,
  PACELINE_SUM = 0,
  PACELINE_PRODUCT = 1,
  PACELINE_MAX = 2,
  PACELINE_MIN = 3,
  PACELINE_AVERAGE = 4
} paceline_reduction;

/* Zero when the tracer is not loaded, which the functions below accept. */
typedef uint32_t paceline_communicator;

/* What the tracer exports as `paceline_tracer_v1`. Call the functions below instead. */
struct paceline_tracer {
  void (*region_begin)(const char* name);
  void (*region_end)(void);
  void (*counter)(const char* name, double value);
  paceline_communicator (*declare_communicator)(const char* name, int rank, int size, const int* world_ranks);
  void (*operation_begin)(paceline_communicator communicator, int operation, uint64_t count, int type,
                          int reduction, int root_or_peer);
  void (*operation_end)(int result);
};

/* A weak reference, so that a glibc older than 2.34 does not ask for -ldl. */
static void* paceline_dlsym_(void* handle, const char* name) __attribute__((weakref("dlsym")));

/* NOLINTBEGIN(modernize-use-nullptr): this is also C. */
static inline const struct paceline_tracer* paceline_tracer_(void) {
  static const struct paceline_tracer* tracer;
  static int looked;
  if (!__atomic_load_n(&looked, __ATOMIC_ACQUIRE)) {
    void* found = paceline_dlsym_ ? paceline_dlsym_(NULL, "paceline_tracer_v1") : NULL;
    __atomic_store_n(&tracer, (const struct paceline_tracer*)found, __ATOMIC_RELAXED);
    __atomic_store_n(&looked, 1, __ATOMIC_RELEASE);
  }
  return __atomic_load_n(&tracer, __ATOMIC_RELAXED);
}

/* Whether the tracer is loaded. */
static inline int paceline_is_tracing(void) { return paceline_tracer_() != NULL; }
/* NOLINTEND(modernize-use-nullptr) */

/* Regions nest on each thread. Names are copied, up to 255 bytes; a process may use 4,096 different ones. */
static inline void paceline_region_begin(const char* name) {
  if (paceline_is_tracing()) paceline_tracer_()->region_begin(name);
}

static inline void paceline_region_end(void) {
  if (paceline_is_tracing()) paceline_tracer_()->region_end();
}

static inline void paceline_counter(const char* name, double value) {
  if (paceline_is_tracing()) paceline_tracer_()->counter(name, value);
}

/* For a transport other than NCCL, RCCL and MPI, whose calls are recorded anyway.
 *
 * Every member declares the communicator with the same name, size and members, and its own `rank` among them.
 * `world_ranks` holds each member's rank in the whole job. NULL says that this is the whole job. */
static inline paceline_communicator paceline_declare_communicator(const char* name, int rank, int size,
                                                                  const int* world_ranks) {
  return paceline_is_tracing() ? paceline_tracer_()->declare_communicator(name, rank, size, world_ranks) : 0;
}

/* Brackets one blocking operation, on one thread. Members issue a communicator's collectives in the same
 * order. `root_or_peer` is a rank in the communicator, and is ignored by operations that have neither.
 * Operations that are made in between, also those of NCCL and MPI, count as part of this one. */
static inline void paceline_operation_begin(paceline_communicator communicator, paceline_operation operation,
                                            uint64_t count, paceline_type type, paceline_reduction reduction,
                                            int root_or_peer) {
  if (paceline_is_tracing())
    paceline_tracer_()->operation_begin(communicator, operation, count, type, reduction, root_or_peer);
}

/* `result` is 0 for success, or a code of the program's own from 1 to 255. */
static inline void paceline_operation_end(int result) {
  if (paceline_is_tracing()) paceline_tracer_()->operation_end(result);
}

#ifdef __cplusplus
}
#endif

#endif
