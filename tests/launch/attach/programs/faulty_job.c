// An MPI job that hangs on request, and then goes on. tests/launch/attach/faulty_job.h has the protocol.
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct Order {
  int number;
  int culprit;
  int stages;
  char name[20];
};

static int rank, size, release, wrong;
static struct Order latest = {.name = "data"};
static pthread_t main_thread;
static sigjmp_buf released;
static volatile int never;

static int is(const char* name) { return strcmp(latest.name, name) == 0; }

static void leave_the_fault(int number) { siglongjmp(released, number); }

static void* interrupt_on_release(void* unused) {
  char byte;
  if (read(release, &byte, 1) == 1) pthread_kill(main_thread, SIGUSR1);
  return unused;
}

static void hang(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  char byte;
  if (is("stop")) {
    if (fork() == 0) _exit(read(release, &byte, 1) == 1 && kill(getppid(), SIGCONT) == 0 ? 0 : 1);
    raise(SIGSTOP);  // planted: stop
    return;
  }
  if (sigsetjmp(released, 1) != 0) return;
  pthread_t waiter;
  pthread_create(&waiter, NULL, interrupt_on_release, NULL);
  if (is("spin")) {
    while (!never) continue;  // planted: spin
  } else if (is("lock")) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_lock(&mutex);  // planted: lock
  } else {
    sleep(3600);  // planted: sleep, stage
  }
}

static struct Order read_order(void) {
  struct Order order = {0};
  FILE* file = fopen("order", "r");
  if (fscanf(file, "%d %19s %d", &order.number, order.name, &order.culprit) != 3) abort();
  fclose(file);
  return order;
}

// Returns whether this rank is to hang.
static int take_order(struct Order order) {
  if (order.number == latest.number) return 0;
  latest = order;
  char mark[32];
  snprintf(mark, sizeof mark, "%d.%d", order.number, rank);
  close(creat(mark, 0644));
  return order.culprit == rank;
}

static void data_parallel_step(void) {
  struct Order order = read_order();
  MPI_Bcast(&order, sizeof order, MPI_BYTE, 0, MPI_COMM_WORLD);
  if (take_order(order)) hang();
  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  wrong += sum != size * (size - 1) / 2;
}

static void pipeline_step(void) {
  struct Order order = read_order();
  if (rank > 0) MPI_Recv(&order, sizeof order, MPI_BYTE, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  const int is_culprit = take_order(order);
  ++order.stages;
  if (rank < size - 1) {
    MPI_Send(&order, sizeof order, MPI_BYTE, rank + 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&order, sizeof order, MPI_BYTE, rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (is_culprit) hang();
  if (rank > 0) MPI_Send(&order, sizeof order, MPI_BYTE, rank - 1, 0, MPI_COMM_WORLD);
  wrong += order.stages != size;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (chdir(getenv("MARKS")) != 0) abort();
  release = open("release", O_RDWR);
  main_thread = pthread_self();
  signal(SIGUSR1, leave_the_fault);
  while (!is("end")) {
    if (is("pipeline") || is("stage")) {
      pipeline_step();
    } else {
      data_parallel_step();
    }
    usleep(20000);
  }
  char name[32];
  snprintf(name, sizeof name, "result.%d", rank);
  FILE* result = fopen(name, "w");
  fprintf(result, "%d wrong", wrong);
  fclose(result);
  return MPI_Finalize();
}
