/* The part of NCCL's and RCCL's interface that the stand-in has. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct StandInComm* ncclComm_t;
typedef struct {
  char internal[128];
} ncclUniqueId;
typedef struct {
  int blocking;
} ncclConfig_t;

/* Waits for the simulated GPU, as cudaStreamSynchronize would. */
void standInSynchronize(ncclComm_t comm);
/* Each copy of the library counts its own. */
int standInCollectives(void);

int ncclGetUniqueId(ncclUniqueId* id);
int ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank);
int ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config);
int ncclCommInitAll(ncclComm_t* comms, int count, const int* devices);
/* Ranks do not talk, so each assumes that every second rank has its colour. */
int ncclCommSplit(ncclComm_t comm, int colour, int key, ncclComm_t* child, ncclConfig_t* config);
int ncclCommDestroy(ncclComm_t comm);
int ncclCommGetAsyncError(ncclComm_t comm, int* state);
int ncclCommCount(ncclComm_t comm, int* count);
int ncclCommUserRank(ncclComm_t comm, int* rank);
int ncclCommCuDevice(ncclComm_t comm, int* device);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclAllReduce(const void* send, void* receive, size_t count, int type, int op, ncclComm_t comm,
                  void* stream);
/* These two fail unless their last argument arrives: `config`, or `buffer`, must equal `stream`. */
int ncclAllReduceConfig(const void* send, void* receive, size_t count, int type, int op, ncclComm_t comm,
                        void* stream, const void* config);
int ncclPutSignal(const void* buffer, size_t count, int type, int peer, void* window, size_t offset,
                  int signal, int context, unsigned flags, ncclComm_t comm, void* stream);
int ncclReduceScatter(const void* send, void* receive, size_t count, int type, int op, ncclComm_t comm,
                      void* stream);
int ncclReduce(const void* send, void* receive, size_t count, int type, int op, int root, ncclComm_t comm,
               void* stream);
int ncclAllGather(const void* send, void* receive, size_t count, int type, ncclComm_t comm, void* stream);
int ncclBroadcast(const void* send, void* receive, size_t count, int type, int root, ncclComm_t comm,
                  void* stream);
int ncclBcast(void* buffer, size_t count, int type, int root, ncclComm_t comm, void* stream);
int ncclSend(const void* buffer, size_t count, int type, int peer, ncclComm_t comm, void* stream);
int ncclRecv(void* buffer, size_t count, int type, int peer, ncclComm_t comm, void* stream);
int ncclAllToAll(const void* send, void* receive, size_t count, int type, ncclComm_t comm, void* stream);
int ncclAllToAllv(const void* send, const size_t* send_counts, const size_t* send_offsets, void* receive,
                  const size_t* receive_counts, const size_t* receive_offsets, int type, ncclComm_t comm,
                  void* stream);

#ifdef __cplusplus
}
#endif
