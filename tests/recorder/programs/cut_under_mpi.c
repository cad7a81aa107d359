/* Ranks 1 and 2 empty their own traces and work on for so many seconds, while rank 0 waits for them. */
#include <glob.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank > 0) {
    char pattern[4096];
    snprintf(pattern, sizeof(pattern), "%s/*-%d-0.paceline", getenv("PACELINE_TRACE_DIR"), getpid());
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0 || truncate(found.gl_pathv[0], 0) != 0) abort();
    for (int step = 0; step < 20 * atoi(argv[1]); ++step) {
      MPI_Sendrecv_replace(&step, 1, MPI_INT, 3 - rank, 0, 3 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      usleep(50000);
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) puts("done");
  return MPI_Finalize();
}
