/* Uses paceline.h, and does what programs do to a tracer. The first argument picks what. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <paceline.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static paceline_communicator world;

static void all_reduce(uint64_t count) {
  paceline_operation_begin(world, PACELINE_ALL_REDUCE, count, PACELINE_FLOAT32, PACELINE_SUM, 0);
  paceline_operation_end(0);
}

static void repeat(long calls, long sizes) {
  for (long call = 0; call < calls; ++call) all_reduce(1 + call % sizes);
}

static void regions(void) {
  char name[16] = "step";
  paceline_region_begin(name);
  strcpy(name, "forward");
  paceline_region_begin(name);
  paceline_counter("loss", 2.5);
  usleep(20000);
  paceline_region_end();
  paceline_operation_begin(world, PACELINE_BROADCAST, 3, PACELINE_BFLOAT16, PACELINE_NO_REDUCTION, 0);
  all_reduce(1);
  paceline_operation_end(17);
  paceline_counter("loss", 1.25);
  paceline_region_end();
  /* One end too many, and then a region that stays open. */
  paceline_region_end();
  paceline_region_begin("last");
}

static pthread_barrier_t together;

static void* send_some(void* unused) {
  for (int call = 0; call < 50; ++call) {
    paceline_operation_begin(world, PACELINE_SEND, 1, PACELINE_INT8, PACELINE_NO_REDUCTION, 0);
    paceline_operation_end(0);
  }
  pthread_barrier_wait(&together);
  return unused;
}

static void threads(long at_once, long waves) {
  pthread_t all[256];
  pthread_barrier_init(&together, NULL, at_once);
  for (long wave = 0; wave < waves; ++wave) {
    for (long index = 0; index < at_once; ++index) pthread_create(&all[index], NULL, send_some, NULL);
    for (long index = 0; index < at_once; ++index) pthread_join(all[index], NULL);
  }
}

static int forks(void) {
  paceline_operation_begin(world, PACELINE_BARRIER, 0, PACELINE_INT8, PACELINE_NO_REDUCTION, 0);
  for (int child = 0; child < 3; ++child) {
    if (fork() != 0) continue;
    paceline_operation_end(0);
    if (child == 0) paceline_counter("in the child", 1);
    if (child == 1) raise(SIGTERM);
    _exit(5);
  }
  int sum = 0;
  for (int status; wait(&status) > 0;) sum += WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
  paceline_operation_end(0);
  return sum + system("exit 0");
}

/* As a daemon does. Its own file then gets every number, also the one that the tracer had. */
static void take_all_descriptors(const char* path) {
  const int own = open(path, O_WRONLY | O_CREAT, 0666);
  for (int fd = own + 1; fd < 1000; ++fd) dup2(own, fd);
  repeat(40000, 1);
}

static void cut_own_trace(void) {
  char pattern[4096];
  snprintf(pattern, sizeof(pattern), "%s/*.paceline", getenv("PACELINE_TRACE_DIR"));
  glob_t found;
  if (glob(pattern, 0, NULL, &found) != 0 || truncate(found.gl_pathv[0], 300000) != 0) abort();
  repeat(60000, 1);
}

static volatile sig_atomic_t handled;
static void count_signal(int number) { handled += number != 0; }

static void signals(void) {
  struct sigaction action;
  sigaction(SIGTERM, NULL, &action);
  printf("default %d\n", action.sa_handler == SIG_DFL);
  printf("default %d\n", signal(SIGTERM, count_signal) == SIG_DFL);
  raise(SIGTERM);
  action.sa_handler = count_signal;
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGUSR1, NULL, &action);
  printf("own %d %x\n", action.sa_handler == count_signal,
         action.sa_flags & (SA_RESETHAND | SA_SIGINFO | SA_RESTART));
  signal(SIGPIPE, SIG_IGN);
  raise(SIGPIPE);
  raise(SIGUSR1);
  printf("handled %d\n", handled);
  fflush(stdout);
  raise(SIGUSR1);
}

static void look_ups(void) {
  /* The program's next `signal` is the tracer's, whereas the tracer's own next would be libc's. */
  printf("next %d\n", dlsym(RTLD_NEXT, "signal") == dlsym(RTLD_DEFAULT, "signal"));
  printf("absent %d", dlsym(RTLD_DEFAULT, "ncclAllReduce") == NULL);
  printf(" %d", dlerror() != NULL);
  printf(" %d\n", dlsym(dlopen(NULL, RTLD_NOW), "MPI_Init") == NULL);
}

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

__attribute__((noinline)) int compare_slowly(const void* left, const void* right) {
  for (volatile int spin = 0; spin < 2000; ++spin) continue;
  return *(const int*)left - *(const int*)right;
}

__attribute__((noinline)) void* sort_for_a_while(void* unused) {
  int numbers[64] = {0};
  for (const double start = cpu_seconds(); cpu_seconds() < start + 0.4;)
    qsort(numbers, 64, sizeof(int), compare_slowly);
  return unused;
}

__attribute__((noinline)) void trace_for_a_while(void) {
  for (const double start = cpu_seconds(); cpu_seconds() < start + 0.3;) repeat(10000, 1);
}

static int busy(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, sort_for_a_while, NULL);
  const int interrupted = usleep(300000);
  pthread_join(thread, NULL);
  trace_for_a_while();
  return interrupted;
}

int main(int argc, char** argv) {
  const char* what = argv[1];
  const long first = argc > 2 ? atol(argv[2]) : 0;
  const long second = argc > 3 ? atol(argv[3]) : 1;
  errno = 1234;
  world = paceline_declare_communicator("own", 0, 1, NULL);
  all_reduce(1);
  printf("errno %d, next descriptor %d\n", errno, dup(0));
  fflush(stdout);
  if (strcmp(what, "regions") == 0) regions();
  if (strcmp(what, "repeat") == 0) repeat(first, second);
  if (strcmp(what, "threads") == 0) threads(first, second);
  if (strcmp(what, "fork") == 0) return forks();
  if (strcmp(what, "exec") == 0) execl(argv[0], argv[0], "exit", "3", NULL);
  if (strcmp(what, "descriptors") == 0) take_all_descriptors(argv[2]);
  if (strcmp(what, "cut") == 0) cut_own_trace();
  if (strcmp(what, "signals") == 0) signals();
  if (strcmp(what, "look-ups") == 0) look_ups();
  if (strcmp(what, "busy") == 0) return busy();
  if (strcmp(what, "exit") == 0) exit((int)first);
  if (strcmp(what, "_exit") == 0) _exit((int)first);
  if (strcmp(what, "raise") == 0) raise((int)first);
  if (strcmp(what, "fault") == 0) *(volatile int*)argv[argc] = 1;
  if (strcmp(what, "abort") == 0) signal(SIGABRT, count_signal), abort();
  if (strcmp(what, "last-thread") == 0) pthread_exit(NULL);
  while (strcmp(what, "sleep") == 0) pause();
  while (strcmp(what, "spin") == 0) repeat(1000, 7);
  return 0;
}
