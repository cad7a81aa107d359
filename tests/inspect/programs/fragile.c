// This program counts what a careless debugger would do to it. Its main thread spins and counts queued
// signals. Its other threads go in and out of calls that a stop ends with EINTR. Each byte of input asks for
// the counts.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static atomic_long signals, interruptions, spins;

static void on_signal(int number) { signals += number > 0; }

static void* wait_often(void* argument) {
  const int way = *(int*)argument;
  const int poller = epoll_create1(0);
  int pair[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 1000}, sizeof(struct timeval));
  sigset_t none;
  sigemptyset(&none);
  for (struct epoll_event event;;) {
    for (volatile int count = 0; count < 100000;) ++count;
    const long result = way == 0   ? epoll_wait(poller, &event, 1, 1)
                        : way == 1 ? sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = 1000000})
                                   : recv(pair[0], &event, 1, 0);
    if (result < 0 && errno == EINTR) ++interruptions;
  }
  return NULL;
}

static void* report(void* unused) {
  for (char byte; read(0, &byte, 1) == 1; fflush(stdout))
    printf("%ld %ld %ld\n", signals, interruptions, spins);
  _exit(7);
  return unused;
}

int main(void) {
  // Tests look from a process that is not an ancestor, so that they can kill it.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  signal(SIGRTMIN, on_signal);
  sigset_t queued;
  sigemptyset(&queued);
  sigaddset(&queued, SIGRTMIN);
  pthread_sigmask(SIG_BLOCK, &queued, NULL);
  pthread_t thread;
  static int ways[] = {0, 1, 2};
  for (int index = 0; index < 3; ++index) pthread_create(&thread, NULL, wait_often, &ways[index]);
  pthread_create(&thread, NULL, report, NULL);
  pthread_sigmask(SIG_UNBLOCK, &queued, NULL);
  puts("ready");
  fflush(stdout);
  for (;;) ++spins;
}
