// Prints the nanoseconds of CPU and of wall time for one 8-byte MPI_Allreduce, and of CPU for two bare
// readings of the time-stamp counter. CPU time is the whole process's, so it includes whatever a tracer does
// on other threads.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace {

double nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

void read_time_stamp() {
#if defined(__x86_64__)
  __asm__ volatile("rdtsc" ::: "rax", "rdx");
#elif defined(__aarch64__)
  __asm__ volatile("mrs x9, cntvct_el0" ::: "x9");
#else
  nanoseconds(CLOCK_MONOTONIC);
#endif
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const long calls = std::atol(argv[1]);
  const auto each = [&](double since, clockid_t clock) {
    return (nanoseconds(clock) - since) / static_cast<double>(calls);
  };

  const double before_reads = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  for (long call = 0; call < calls; ++call) {
    read_time_stamp();
    read_time_stamp();
  }
  const double reads = each(before_reads, CLOCK_THREAD_CPUTIME_ID);

  double in = 1;
  double out = 0;
  const double cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  const double wall = nanoseconds(CLOCK_MONOTONIC);
  for (long call = 0; call < calls; ++call) MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  std::printf("timed %f %f %f\n", each(cpu, CLOCK_PROCESS_CPUTIME_ID), each(wall, CLOCK_MONOTONIC), reads);
  MPI_Finalize();
}
