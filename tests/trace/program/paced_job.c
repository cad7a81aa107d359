// An MPI job whose ranks sleep through each step, and then all-reduce.
// Usage: paced_job STEPS [KEY=NUMBER...]
//   work, spread   each step takes `work` milliseconds, and a random part of `spread` more
//   slow, extra    the rank `slow` takes `extra` milliseconds more
//   pause          the length of a pause, in milliseconds
//   saver, every   the rank `saver` pauses once in `every` steps, or with -1 all ranks do
//   barriers       with 1, that pause stands between two barriers
//   turns          once in this many steps one rank pauses, each in its turn
//   chance         each rank pauses in a random one of this many steps
//   seed
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long setting(char** arguments, const char* key, long otherwise) {
  const size_t length = strlen(key);
  for (; *arguments != NULL; ++arguments) {
    if (strncmp(*arguments, key, length) == 0 && (*arguments)[length] == '=')
      return strtol(*arguments + length + 1, NULL, 10);
  }
  return otherwise;
}

static void rest(double milliseconds) { usleep((useconds_t)(1000 * milliseconds)); }

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const long steps = strtol(argv[1], NULL, 10);
  const long work =
      setting(argv, "work", 10) + (rank == setting(argv, "slow", -1) ? setting(argv, "extra", 0) : 0);
  const double spread = (double)setting(argv, "spread", 0);
  const double pause = (double)setting(argv, "pause", 0);
  const long saver = setting(argv, "saver", -1);
  const long every = setting(argv, "every", 0);
  const long barriers = setting(argv, "barriers", 0);
  const long turns = setting(argv, "turns", 0);
  const long chance = setting(argv, "chance", 0);
  srandom((unsigned)(1000 * setting(argv, "seed", 1) + rank));

  for (long step = 0; step < steps; ++step) {
    if (every > 0 && step % every == every - 1) {
      if (barriers) MPI_Barrier(MPI_COMM_WORLD);
      if (saver < 0 || saver == rank) rest(pause);
      if (barriers) MPI_Barrier(MPI_COMM_WORLD);
    }
    if (turns > 0 && step % turns == 0 && step / turns % size == rank) rest(pause);
    if (chance > 0 && random() % chance == 0) rest(pause);
    rest((double)work + spread * (double)random() / RAND_MAX);
    double sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
