// This program waits, spins or loops in the way that its argument names. Tests find lines by their comments.
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile int go_on = 1;

static void say(const char* word) {
  if (write(1, word, strlen(word)) < 0 || write(1, "\n", 1) < 0) _exit(1);
}

APART static void wait_in_libc(void) {
  say("ready");
  while (go_on) pause();  // pauses
}

// No callee saves the frame pointer for a function that enters the kernel through this one.
static inline __attribute__((always_inline)) void wait_in_kernel(void) {
  while (go_on) syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

APART static void plain_frame(int size) {
  volatile unsigned char buffer[300];
  buffer[size] = 0;
  say("ready");
  wait_in_kernel();
  go_on = buffer[size];
}

APART static void tail_caller(int size) { plain_frame(size + 1); }

// It leaves return addresses where the next function's frame will be.
APART static int litter(int depth) { return depth == 0 ? go_on : litter(depth - 1) * go_on; }

APART static void grown_frame(int size) {
  volatile unsigned char* buffer = alloca(size);
  buffer[0] = 0;
  wait_in_kernel();
  go_on = buffer[0];
}

static void on_signal(int number) {
  wait_in_libc();
  go_on = number;
}

APART static void spin(void) {
  say("ready");
  for (struct timespec now; go_on;) clock_gettime(CLOCK_MONOTONIC, &now);  // spins
}

// A reader of this stack waits for a page that never comes, as it would for a driver that holds the mmap
// lock.
APART static void block_readers(void) {
  const unsigned long page = sysconf(_SC_PAGESIZE);
  char* hole = alloca(3 * page);
  hole += page - (unsigned long)hole % page;
  struct uffdio_api api = {.api = UFFD_API};
  struct uffdio_register range = {.range = {(unsigned long)hole, page}, .mode = UFFDIO_REGISTER_MODE_MISSING};
  const int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
  if (ioctl(faults, UFFDIO_API, &api) != 0 || ioctl(faults, UFFDIO_REGISTER, &range) != 0) say("unable");
  madvise(hole, page, MADV_DONTNEED);
  wait_in_libc();
  go_on = 0;
}

int main(int count, char** arguments) {
  const char* way = arguments[1];
  void (*volatile pointer)(int) = plain_frame;
  if (strcmp(way, "pause") == 0) wait_in_libc();       // calls the pause
  if (strcmp(way, "direct") == 0) plain_frame(count);  // direct
  if (strcmp(way, "indirect") == 0) pointer(count);    // indirect
  if (strcmp(way, "tail") == 0) tail_caller(count);    // tail
  if (strcmp(way, "alloca") == 0) {
    say("ready");
    grown_frame(1000 * litter(100));  // alloca
  }
  if (strcmp(way, "handler") == 0 && signal(SIGUSR1, on_signal) != SIG_ERR) raise(SIGUSR1);  // handler
  if (strcmp(way, "spin") == 0) spin();                                                      // calls the spin
  if (strcmp(way, "stuck") == 0) block_readers();
  if (strcmp(way, "secret") == 0 && prctl(PR_SET_DUMPABLE, 0) == 0) wait_in_libc();
  if (strcmp(way, "nobody") == 0 && setuid(65534) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
    wait_in_libc();
  if (strcmp(way, "embed") == 0) {
    int (*python)(int, char**) = dlsym(dlopen(arguments[2], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
    return python(count - 2, arguments + 2);
  }
  return go_on;
}
