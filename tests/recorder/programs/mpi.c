/* MPI programs whose traffic is known. mpi_test.cpp has the figures. The first argument picks one. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "no_system_calls.h"

#define WORLD MPI_COMM_WORLD

static int rank;
static int size;
static int next;
static int previous;
static double out[4096];
static double in[4096];

static void check(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "rank %d: wrong %s\n", rank, what);
  MPI_Abort(WORLD, 99);
}

/* Three ranks. */
static void collectives(void) {
  const int counts[] = {1, 2, 3};
  const int offsets[] = {0, 8, 16};
  const int own[] = {rank + 1, rank + 1, rank + 1};
  for (int round = 0; round < 5; ++round) {
    out[0] = rank;
    MPI_Allreduce(out, in, 100, MPI_DOUBLE, MPI_SUM, WORLD);
    check(in[0] == 3, "sum");
  }
  MPI_Barrier(WORLD);
  MPI_Bcast(out, 7, MPI_INT, 1, WORLD);
  MPI_Reduce(rank == 2 ? MPI_IN_PLACE : out, in, 3, MPI_FLOAT, MPI_MAX, 2, WORLD);
  /* Arguments that do not count on a rank may be anything. */
  MPI_Gather(out, 5, MPI_SHORT, in, rank == 0 ? 5 : 999, rank == 0 ? MPI_SHORT : MPI_DATATYPE_NULL, 0, WORLD);
  MPI_Scatter(out, 2, MPI_LONG, rank == 0 ? MPI_IN_PLACE : in, rank == 0 ? 0 : 2, MPI_LONG, 0, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 6, MPI_INT, WORLD);
  MPI_Alltoall(out, 4, MPI_DOUBLE, in, 4, MPI_DOUBLE, WORLD);
  MPI_Reduce_scatter_block(out, in, 9, MPI_INT, MPI_SUM, WORLD);
  MPI_Scan(out, in, 11, MPI_INT, MPI_SUM, WORLD);
  MPI_Gatherv(out, rank + 1, MPI_INT, in, rank == 1 ? counts : NULL, offsets, MPI_INT, 1, WORLD);
  MPI_Scatterv(out, counts, offsets, MPI_INT, in, rank + 1, MPI_INT, 1, WORLD);
  MPI_Allgatherv(out, rank + 1, MPI_DOUBLE, in, counts, offsets, MPI_DOUBLE, WORLD);
  MPI_Alltoallv(out, counts, offsets, MPI_INT, in, own, offsets, MPI_INT, WORLD);
  const MPI_Datatype shorts[] = {MPI_SHORT, MPI_SHORT, MPI_SHORT};
  MPI_Alltoallw(out, counts, offsets, shorts, in, own, offsets, shorts, WORLD);
  MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);

  MPI_Datatype strided;
  MPI_Type_vector(10, 3, 5, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MPI_Request requests[2];
  MPI_Ibcast(out, 2, strided, 0, WORLD, &requests[0]);
  MPI_Ibarrier(WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

  MPI_Comm line;
  const int open_ends = 0;
  MPI_Cart_create(WORLD, 1, &size, &open_ends, 0, &line);
  MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, line);
}

static void messages(void) {
  MPI_Status status;
  MPI_Request requests[4];
  /* A receive counts what came, not what it had room for. */
  MPI_Irecv(in, 1000, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
  MPI_Send(out, 10, MPI_INT, next, 5, WORLD);
  MPI_Wait(&requests[0], &status);
  check(status.MPI_SOURCE == previous && status.MPI_TAG == 5, "status");
  MPI_Barrier(WORLD);

  for (int index = 0; index < 4; ++index) MPI_Isend(out, 3, MPI_CHAR, next, index, WORLD, &requests[index]);
  for (int index = 0; index < 4; ++index)
    MPI_Recv(in, 50, MPI_CHAR, previous, index, WORLD, MPI_STATUS_IGNORE);
  for (int left = 4, index; left > 0; --left) MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE);

  MPI_Sendrecv(out, 2, MPI_DOUBLE, next, 0, in, 20, MPI_DOUBLE, previous, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Send(out, 100, MPI_INT, MPI_PROC_NULL, 0, WORLD);

  MPI_Recv_init(in, 8, MPI_INT, previous, 7, WORLD, &requests[0]);
  MPI_Send_init(out, 8, MPI_INT, next, 7, WORLD, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    MPI_Startall(2, requests);
    for (int done = 0; !done;) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);

  MPI_Message message;
  MPI_Issend(out, 9, MPI_BYTE, next, 8, WORLD, &requests[0]);
  MPI_Mprobe(MPI_ANY_SOURCE, 8, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 64, MPI_BYTE, &message, MPI_STATUS_IGNORE);
  MPI_Irecv(in, 1, MPI_INT, previous, 99, WORLD, &requests[1]);
  MPI_Cancel(&requests[1]);
  for (int left = 2, number, indices[2]; left > 0; left -= number)
    MPI_Waitsome(2, requests, &number, indices, MPI_STATUSES_IGNORE);
}

/* Four ranks. */
static void communicators(void) {
  MPI_Comm half;
  MPI_Comm copy;
  MPI_Comm most;
  MPI_Comm bridge;
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, half);
  /* The library gives the second copy the handle of the first. */
  for (int round = 0; round < 2; ++round) {
    MPI_Comm_dup(half, &copy);
    MPI_Bcast(out, 1, MPI_INT, 0, copy);
    MPI_Comm_free(&copy);
  }
  MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 0, 0, &most);
  if (rank != 0) MPI_Barrier(most);
  MPI_Intercomm_create(half, 0, WORLD, rank % 2 == 0 ? 3 : 2, 0, &bridge);
  if (rank == 2) MPI_Send(out, 1, MPI_INT, 1, 0, bridge);
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, bridge, MPI_STATUS_IGNORE);
  MPI_Bcast(out, 4, MPI_INT, rank % 2 == 1 ? 0 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, bridge);
}

/* One rank, on which a broadcast touches no memory. */
static void huge(void) {
  MPI_Datatype mebibyte;
  MPI_Type_contiguous(1 << 20, MPI_BYTE, &mebibyte);
  MPI_Type_commit(&mebibyte);
  MPI_Bcast(out, 5 << 10, mebibyte, 0, WORLD);
  MPI_Bcast(out, 1 << 30, MPI_DOUBLE, 0, WORLD);
#if MPI_VERSION >= 4
  MPI_Bcast_c(out, (MPI_Count)3 << 32, MPI_BYTE, 0, WORLD);
#endif
}

static void errors(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  int class = 0;
  MPI_Error_class(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), &class);
  check(class == MPI_ERR_TYPE, "error");
  check(MPI_Barrier(MPI_COMM_NULL) != MPI_SUCCESS, "result");
}

static void* talk(void* tag) {
  const int own = (int)(size_t)tag;
  for (int round = 0; round < 200; ++round) {
    MPI_Request requests[2];
    MPI_Irecv(in + own, 1, MPI_DOUBLE, previous, own, WORLD, &requests[0]);
    MPI_Isend(out, 1, MPI_DOUBLE, next, own, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[4];
  for (size_t index = 0; index < 4; ++index)
    pthread_create(&all[index], NULL, talk, (void*)index); /* NOLINT(performance-no-int-to-ptr) */
  for (size_t index = 0; index < 4; ++index) pthread_join(all[index], NULL);
}

/* Rank 1 stays away after 100 collectives, and the others wait for it in the way that `how` names. */
static void hang(const char* how) {
  for (int round = 0; round < 100; ++round) MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Request request;
  while (rank == 1) pause();
  if (strcmp(how, "collective") == 0) MPI_Allreduce(out, in, 2, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Irecv(in, 1, MPI_INT, 1, 42, WORLD, &request);
  if (strcmp(how, "wait") == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int done = 0; !done; usleep(100)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void without_system_calls(void) {
  MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  forbid_system_calls();
  for (int round = 0; round < 200000; ++round)
    MPI_Allreduce(out, in, 1 + round % 3000, MPI_CHAR, MPI_MAX, WORLD);
  leave_at_once();
}

int main(int argc, char** argv) {
  const char* what = argv[1];
  int provided = 0;
  MPI_Init_thread(&argc, &argv, strcmp(what, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  if (strcmp(what, "collectives") == 0) collectives();
  if (strcmp(what, "messages") == 0) messages();
  if (strcmp(what, "communicators") == 0) communicators();
  if (strcmp(what, "huge") == 0) huge();
  if (strcmp(what, "errors") == 0) errors();
  if (strcmp(what, "threads") == 0) threads();
  if (strcmp(what, "hang") == 0) hang(argv[2]);
  if (strcmp(what, "quiet") == 0) without_system_calls();
  if (strcmp(what, "abort") == 0) {
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Abort(WORLD, 7);
    MPI_Barrier(WORLD);
  }
  MPI_Finalize();
  return 0;
}
