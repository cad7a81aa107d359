/* Empties its own trace while it does something to SIGBUS. The first argument picks what. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <glob.h>
#include <paceline.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static paceline_communicator world;
static long kept_bytes;

static void all_reduces(int calls) {
  for (int call = 0; call < calls; ++call) {
    paceline_operation_begin(world, PACELINE_ALL_REDUCE, 1, PACELINE_FLOAT32, PACELINE_SUM, 0);
    paceline_operation_end(0);
  }
}

static void cut(void) {
  const char* folder = getenv("PACELINE_TRACE_DIR");
  if (folder == NULL) return;
  char pattern[4096];
  snprintf(pattern, sizeof(pattern), "%s/*.paceline", folder);
  glob_t found;
  if (glob(pattern, 0, NULL, &found) != 0 || truncate(found.gl_pathv[0], kept_bytes) != 0) abort();
}

static void change_all(int how) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(how, &all, NULL);
}

static void show_mask(void) {
  sigset_t now;
  sigprocmask(SIG_BLOCK, NULL, &now);
  printf("blocked %d\n", sigismember(&now, SIGBUS));
  fflush(stdout);
}

static void* cut_and_go_on(void* unused) {
  all_reduces(1);
  cut();
  all_reduces(100000);
  paceline_counter("a new name", 1);
  return unused;
}

static void* go_on(void* unused) {
  change_all(SIG_BLOCK);
  all_reduces(300000);
  return unused;
}

static void die(int number) { _exit(100 + number); }

static void call_and_exit(int number) {
  cut();
  all_reduces(1000);
  _exit(number == 0);
}

static void in_handler(int number) {
  struct sigaction action = {.sa_handler = call_and_exit};
  sigfillset(&action.sa_mask);
  sigaction(number, &action, NULL);
  raise(number);
}

static void in_threads(void) {
  pthread_t threads[4];
  change_all(SIG_BLOCK);
  for (int index = 0; index < 4; ++index)
    pthread_create(&threads[index], NULL, index == 3 ? cut_and_go_on : go_on, NULL);
  /* As Python's faulthandler does when it is turned on and off. */
  for (int round = 0; round < 20000; ++round) signal(SIGBUS, round % 2 == 0 ? die : SIG_DFL);
  for (int index = 0; index < 4; ++index) pthread_join(threads[index], NULL);
}

static void fault_in_own_file(void) {
  volatile char* page = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0);
  *page = 1;
}

static void wait_for_sent_signal(void) {
  change_all(SIG_BLOCK);
  kill(getpid(), SIGBUS);
  sigset_t bus;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  int number = 0;
  sigwait(&bus, &number);
  printf("got %d\n", number);
  change_all(SIG_UNBLOCK);
}

int main(int argc, char** argv) {
  const char* what = argv[1];
  kept_bytes = argc > 2 ? atol(argv[2]) : 0;
  if (strcmp(what, "blocked-first") == 0) change_all(SIG_SETMASK);
  if (strcmp(what, "ignored-first") == 0) signal(SIGBUS, SIG_IGN);
  world = paceline_declare_communicator("own", 0, 1, NULL);
  all_reduces(1);
  if (strcmp(what, "blocked") == 0) change_all(SIG_BLOCK);
  if (strcmp(what, "ignored") == 0) signal(SIGBUS, SIG_IGN), raise(SIGBUS);
  if (strcmp(what, "handled") == 0) signal(SIGBUS, die);
  if (strcmp(what, "handled-late") == 0) cut(), all_reduces(1), sysv_signal(SIGBUS, die);
  if (strcmp(what, "in-handler") == 0) in_handler(SIGTERM);
  if (strcmp(what, "in-rare-handler") == 0) in_handler(SIGRTMIN);
  if (strcmp(what, "threads") == 0) in_threads();
  if (strcmp(what, "idle") == 0) cut(), usleep(300000);
  if (strcmp(what, "sent") == 0) wait_for_sent_signal();
  if (strcmp(what, "forked") == 0) {
    change_all(SIG_BLOCK);
    if (fork() == 0) show_mask(), _exit(0);
    wait(NULL);
  }
  if (strcmp(what, "own-fault-handled") == 0) signal(SIGBUS, die);
  cut_and_go_on(NULL);
  show_mask();
  if (strncmp(what, "own-fault", 9) == 0) fault_in_own_file();
  return 0;
}
