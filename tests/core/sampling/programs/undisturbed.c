// Fails if it can tell that it is being stopped: by a call that ends early, or by a lost signal.

#include "spin.h"
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[4 << 20];
static volatile sig_atomic_t handled;

static void count(int signal) { handled++; }

static void check_transfers(void) {
  int zeros = open("/dev/zero", O_RDONLY), ends[2];
  FOR_SECONDS(0.1) assert(read(zeros, buffer, sizeof buffer) == sizeof buffer);
  FOR_SECONDS(0.1) assert(getrandom(buffer, 1 << 18, 0) == 1 << 18);
  assert(pipe(ends) == 0);
  if (fork() == 0) {
    close(ends[1]);
    long total = 0;
    for (long size; (size = read(ends[0], buffer, 1 << 16)) > 0; total += size)
      assert(buffer[0] == (char)(total % sizeof buffer % 251));
    _exit(total % sizeof buffer != 0);
  }
  for (int i = 0; i < sizeof buffer; i++)
    buffer[i] = i % 251;
  FOR_SECONDS(0.1) assert(write(ends[1], buffer, sizeof buffer) == sizeof buffer);
  close(ends[1]);
  int status;
  assert(wait(&status) > 0 && status == 0);
}

static void check_waits(void) {
  struct epoll_event event;
  int nothing = epoll_create1(0);
  struct timespec instant = {0, 1000};
  FOR_SECONDS(0.05) assert(sigtimedwait(&(sigset_t){0}, NULL, &instant) < 0 && errno == EAGAIN);
  if (fork() == 0) // Its SIGCHLD is ignored, and so must not end the wait.
    _exit(usleep(10000));
  assert(epoll_wait(nothing, &event, 1, 50) == 0);
  wait(NULL);
}

static void check_signals(void) {
  signal(SIGUSR1, count);
  int sent = 0, status;
  FOR_SECONDS(0.05) sent += raise(SIGUSR1) == 0;
  assert(handled == sent);
  pid_t child = fork();
  if (child == 0)
    _exit(raise(SIGSTOP) + 7);
  assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  usleep(20000);
  assert(waitpid(child, &status, WNOHANG) == 0);
  kill(child, SIGCONT);
  assert(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
}

int main(void) {
  check_transfers();
  check_waits();
  check_signals();
  SPIN(0.8);
}
