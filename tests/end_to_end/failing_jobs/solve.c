// An MPI job in which one rank has the named fault.
// Usage: solve FAULT CULPRIT, in a folder where small/ is a small file system.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kSteps = 8, kFaultyStep = 5, kCells = 100, kMoreThanFits = 32 << 20 };

static const char* fault;

static int is(const char* name) { return strcmp(fault, name) == 0; }

static void write_file(const char* path, const char* bytes, size_t size) {
  FILE* file = fopen(path, "w");
  if (file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0) return;
  perror(path);
  // MPICH's launcher drops what it has not yet forwarded when a rank aborts.
  sleep(1);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void misbehave(void) {
  static char checkpoint[kMoreThanFits];
  if (is("kill")) raise(SIGKILL);
  if (is("segfault")) raise(SIGSEGV);
  if (is("disk-write")) write_file("small/checkpoint", checkpoint, sizeof checkpoint);
  if (is("overrun") || is("cancel")) {
    write_file("stalled", "", 0);
    sleep(600);
  }
}

/// A blocking call would spin for as long as the culprit stalls, and starve the jobs beside this one.
static void wait_for_all(void) {
  MPI_Request request;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; !done; usleep(10000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void fill_shared_window(MPI_Aint size) {
  MPI_Comm node;
  MPI_Win window;
  char* memory;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, node, (void*)&memory, &window);
  memset(memory, 1, size);
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  fault = argv[1];
  const int is_culprit = rank == atoi(argv[2]);
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  if (is_culprit) write_file("host", host, strlen(host));
  for (int step = 1; step <= kSteps; ++step) {
    double cells[kCells] = {0};
    double residual = 1.0 / step;
    const int is_faulty = is_culprit && step == kFaultyStep;
    if (is_faulty) misbehave();
    // Slurm signals one node before another. A rank that polled MPI meanwhile could report a lost peer ahead
    // of Slurm's own line, and no reader could tell that log from one of a real loss.
    if (step == kFaultyStep && (is("overrun") || is("cancel"))) sleep(600);
    if (step == kFaultyStep && is("shm-window")) fill_shared_window(is_culprit ? kMoreThanFits : 8);
    if (!is("skip")) wait_for_all();
    MPI_Allreduce(MPI_IN_PLACE, cells, kCells, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (!(is_faulty && is("skip")))
      MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("sweep %d of %d leaves a residual of %.4f\n", step, kSteps, residual);
    fflush(stdout);
  }
  MPI_Finalize();
  return 0;
}
