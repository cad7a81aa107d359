// An MPI job that plants one fault in one rank.
// Usage: faulty_job FAULT RANK PATTERN [STEPS]
//   PATTERN  world    collectives on MPI_COMM_WORLD
//            split    collectives on two halves of it, and then on the whole
//            request  non-blocking collectives and a non-blocking exchange with both neighbours
//            ring     MPI_Sendrecv alone
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kCount = 64, kFaultyStep = 10, kWorkUnits = 100000, kSlowMicroseconds = 30000 };

static int is(const char* text, const char* word) { return strcmp(text, word) == 0; }

static void work(void) {
  volatile double sum = 1;
  for (int unit = 0; unit < kWorkUnits; ++unit) sum = sum * 1.0000001 + 1;
}

static void plant_between_calls(const char* fault, int rank, int size) {
  int unsent = 0;
  if (is(fault, "sleep")) sleep(600);
  while (is(fault, "held") && access("release", F_OK) != 0) sleep(1);
  if (is(fault, "stray-receive"))
    MPI_Recv(&unsent, 1, MPI_INT, (rank + 1) % size, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (is(fault, "segfault")) raise(SIGSEGV);
  if (is(fault, "kill")) raise(SIGKILL);
  if (is(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
  if (is(fault, "exit")) exit(3);
  if (is(fault, "finalize")) {
    MPI_Finalize();
    exit(0);
  }
}

static void collectives(MPI_Comm communicator, const char* fault) {
  static double input[2 * kCount];
  static double output[2 * kCount];
  if (is(fault, "operation")) MPI_Barrier(communicator);
  MPI_Allreduce(input, output, is(fault, "size") ? 2 * kCount : kCount,
                is(fault, "type") ? MPI_LONG : MPI_DOUBLE, MPI_SUM, communicator);
  MPI_Bcast(input, kCount, MPI_DOUBLE, is(fault, "root") ? 1 : 0, communicator);
}

static void exchange(int rank, int size, int blocking) {
  double sent = 0;
  double received = 0;
  double sum = 0;
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  if (blocking) {
    MPI_Sendrecv(&sent, 1, MPI_DOUBLE, next, 0, &received, 1, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return;
  }
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Irecv(&received, 1, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(&sent, 1, MPI_DOUBLE, next, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests, statuses);
  MPI_Iallreduce(&received, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  int rank = 0;
  int size = 0;
  MPI_Comm half;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  const char* own_fault = rank == strtol(argv[2], NULL, 10) ? argv[1] : "none";
  const char* pattern = argv[3];
  const long steps = argc > 4 ? strtol(argv[4], NULL, 10) : 30;

  for (long step = 0; step < steps; ++step) {
    const char* fault = step == kFaultyStep ? own_fault : "none";
    work();
    if (is(own_fault, "slow")) usleep(kSlowMicroseconds);
    if (step == kFaultyStep && rank == strtol(argv[2], NULL, 10)) {
      puts("under way");
      fflush(stdout);
    }
    plant_between_calls(fault, rank, size);
    if (is(pattern, "split")) collectives(half, fault);
    if (is(pattern, "split") || is(pattern, "world")) {
      collectives(MPI_COMM_WORLD, is(pattern, "world") ? fault : "none");
    } else {
      exchange(rank, size, is(pattern, "ring"));
    }
  }
  MPI_Finalize();
  return 0;
}
