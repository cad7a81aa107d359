/* NCCL programs whose traffic is known: nccl WHAT RANK RANKS. nccl_test.cpp has the figures. */
#include "stand_ins/nccl/nccl.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kUint8 = 1, kInt32 = 2, kFloat16 = 6, kFloat32 = 7, kSum = 0, kMax = 2 };

static int rank;
static int ranks;
static ncclUniqueId id = {"the same on every rank"};
static char stream;
static char buffers[2];

static int all_reduce(ncclComm_t comm, size_t count, int type) {
  return ncclAllReduce(buffers, buffers + 1, count, type, kSum, comm, &stream);
}

/* Two ranks. */
static void operations(ncclComm_t comm) {
  for (int type = 0; type < 12; ++type) all_reduce(comm, 1000, type);
  if (all_reduce(comm, 1, rank == 0 ? 99 : -1) != 4 ||
      (rank == 0 && ncclBcast(buffers, 1, kInt32, 5, comm, &stream) != 4))
    abort();
  ncclAllGather(buffers, buffers, (size_t)3 << 30, kFloat32, comm, &stream);
  ncclReduceScatter(buffers, buffers, 10, kFloat16, kMax, comm, &stream);
  ncclReduce(buffers, buffers, 5, kInt32, kSum, 1, comm, &stream);
  ncclBcast(buffers, 7, kUint8, 0, comm, &stream);
  ncclAllToAll(buffers, buffers, 6, kInt32, comm, &stream);
  const size_t sent[] = {1, 2};
  const size_t received[] = {rank + 1, rank + 1};
  ncclAllToAllv(buffers, sent, sent, buffers, received, sent, kInt32, comm, &stream);
  ncclGroupStart();
  ncclGroupStart();
  for (int round = 0; round < 2; ++round) ncclSend(buffers, 8, kInt32, 1 - rank, comm, &stream);
  ncclGroupEnd();
  for (int round = 0; round < 2; ++round) ncclRecv(buffers, 8, kInt32, 1 - rank, comm, &stream);
  ncclGroupEnd();
}

/* Four ranks. */
static void splits(ncclComm_t comm) {
  ncclComm_t child;
  ncclCommSplit(comm, rank % 2 == 0 ? 0 : -1, 0, &child, NULL);
  if (child != NULL) {
    all_reduce(child, 1, kInt32);
    ncclCommDestroy(child);
  }
  ncclGroupStart();
  ncclCommSplit(comm, rank % 2, 0, &child, NULL);
  ncclGroupEnd();
  all_reduce(child, 2, kInt32);
  ncclCommDestroy(child);

  ncclConfig_t config = {0};
  ncclCommInitRankConfig(&child, ranks, id, rank, &config);
  for (int state = 7; state == 7;) ncclCommGetAsyncError(child, &state);
  all_reduce(child, 3, kInt32);
  ncclCommDestroy(child);
}

static void steps(ncclComm_t comm, int count) {
  for (int step = 0; step < count; ++step) all_reduce(comm, 250000, kFloat32);
}

static void paced_steps(ncclComm_t comm) {
  for (int step = 0; step < 30; ++step) {
    steps(comm, 1);
    standInSynchronize(comm);
    /* A step's times then lie before the next call by more than the error of the clocks. */
    usleep(5000);
  }
}

static void newest_calls(ncclComm_t comm) {
  if (ncclAllReduceConfig(buffers, buffers, 5, kInt32, kSum, comm, &stream, &stream) != 0 ||
      ncclPutSignal(&stream, 1, kInt32, 1 - rank, NULL, 0, 0, 0, 0, comm, &stream) != 0)
    abort();
}

static void all_in_one_process(void) {
  ncclComm_t comms[4];
  ncclComm_t halves[4];
  ncclCommInitAll(comms, 4, NULL);
  ncclGroupStart();
  for (int index = 0; index < 4; ++index) ncclCommSplit(comms[index], index % 2, 0, &halves[index], NULL);
  ncclGroupEnd();
  ncclGroupStart();
  for (int index = 0; index < 4; ++index) all_reduce(halves[index], 1 + index % 2, kInt32);
  ncclGroupEnd();
  for (int index = 0; index < 4; ++index) ncclCommDestroy(halves[index]);
}

/* Also called from Python, when this is built as an extension. */
int run(const char* what, int own_rank, int all_ranks) {
  rank = own_rank;
  ranks = all_ranks;
  if (strcmp(what, "all") == 0) {
    all_in_one_process();
    return 0;
  }
  ncclComm_t comm;
  ncclCommInitRank(&comm, ranks, id, rank);
  if (strcmp(what, "operations") == 0) operations(comm);
  if (strcmp(what, "splits") == 0) splits(comm);
  if (strcmp(what, "steps") == 0) steps(comm, 30);
  if (strcmp(what, "skip") == 0) steps(comm, rank == 1 ? 2 : 3);
  if (strcmp(what, "paced") == 0) paced_steps(comm);
  if (strcmp(what, "newest") == 0) newest_calls(comm);
  standInSynchronize(comm);
  /* As PyTorch's watchdog does. */
  for (int state; getenv("STAY") != NULL; usleep(1000)) ncclCommGetAsyncError(comm, &state);
  return ncclCommDestroy(comm);
}

int main(int argc, char** argv) { return argc == 4 ? run(argv[1], atoi(argv[2]), atoi(argv[3])) : 2; }
