// Rank 0 sleeps before each collective for as many milliseconds as the argument says.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char** arguments) {
  int rank = 0;
  int sum = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int microseconds = 1000 * atoi(arguments[1]);
  printf("%d %d\n", rank, getpid());
  fflush(stdout);
  for (int step = 0; step < 100000; ++step) {
    if (rank == 0) usleep(microseconds);                              // sleeps
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // reduces
  }
  return MPI_Finalize();
}
