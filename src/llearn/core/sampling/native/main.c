// Runs a shell command and samples it: with perf events if they are allowed, else with ptrace.
//
//   sampler [OPTION...] OUTPUT COMMAND
//
//   -p NANOSECONDS  The time between samples. With 0, the command is only timed.
//   -f              Take no stacks. Without perf events, take no samples either.
//   -o FILE         Keep what the command prints there.
//   -t SECONDS      Stop the command after so long.
//   -c CPU          Run it on that CPU alone.
//
// OUTPUT becomes a perf.data file. Standard output gets a summary as JSON, which sampler.py
// reads, or else the reason for a status that is not 0. Standard error is the command's.

#include "sampler.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FAILED = 1, REFUSED = 3, TIMED_OUT = 4, NOT_FOUND = 127 };

// This is about 2 kHz. In a virtual machine, perf's 4 kHz can slow a program by 5%.
// A round number could keep step with a program's own timers.
Options options = {.period_ns = 499979, .printed = "/dev/null", .cpu = -1};

uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// Reads the start of a file about one thread. Opening it takes longer than reading it, so unless
// `kept` is NULL it may stay open there, where 0 stands for no file.
bool read_proc(pid_t tid, const char *name, int *kept, char *text, size_t size) {
  enum { MOST_KEPT = 512 }; // Half of the usual limit.
  int file = kept ? *kept : 0;
  if (!file) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", tid, tid, name);
    if ((file = open(path, O_RDONLY | O_CLOEXEC)) < 0)
      return false;
  }
  ssize_t length = pread(file, text, size - 1, 0);
  if (kept && file < MOST_KEPT)
    *kept = file;
  else
    close(file);
  text[length > 0 ? length : 0] = 0;
  return length > 0;
}

// In /proc's `stat`, the state and the parent follow a name that may hold any character.
char state_of(const char *stat, pid_t *parent) {
  const char *name_end = strrchr(stat, ')');
  char state;
  return name_end && sscanf(name_end, ") %c %d", &state, parent) == 2 ? state : 0;
}

// Kills our children, and counts those that were alive.
static int kill_children(void) {
  int count = 0;
  DIR *processes = opendir("/proc");
  for (struct dirent *entry; processes && (entry = readdir(processes));) {
    char stat[128];
    pid_t pid = atoi(entry->d_name), parent;
    if (pid <= 0 || !read_proc(pid, "stat", NULL, stat, sizeof stat))
      continue;
    char state = state_of(stat, &parent);
    if (state && parent == getpid() && kill(pid, SIGKILL) == 0 && state != 'Z')
      count++;
  }
  if (processes)
    closedir(processes);
  return count;
}

// As a subreaper we inherit each orphan, even one that has left the process group.
static int end_descendants(void) {
  enum { QUIET_ROUNDS = 200 }; // We may not be allowed to kill some, as under sudo.
  int count = 0;
  for (int quiet = 0; quiet < QUIET_ROUNDS; quiet++) {
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
      quiet = 0;
    if (reaped < 0)
      break;
    count += kill_children();
    usleep(2000);
  }
  return count;
}

_Noreturn void fail(const char *action) {
  printf("cannot %s: %s\n", action, strerror(errno));
  end_descendants();
  exit(FAILED);
}

static pid_t first_parent;

// Clears the pending signals. Any but SIGCHLD is a request to stop. SIGUSR1 comes when the thread
// that started us ends, which only matters if its whole process has.
void take_signals(int signals) {
  struct signalfd_siginfo signal;
  while (read(signals, &signal, sizeof signal) > 0)
    if (signal.ssi_signo == SIGUSR1 && getppid() == first_parent) {
      continue;
    } else if (signal.ssi_signo == SIGALRM) {
      end_descendants();
      exit(TIMED_OUT);
    } else if (signal.ssi_signo != SIGCHLD) {
      errno = EINTR;
      fail("go on");
    }
}

static int watch_signals(void) {
  sigset_t set;
  sigemptyset(&set);
  int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGALRM, SIGUSR1};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    sigaddset(&set, numbers[i]);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &set, NULL);
  int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
  if (signals < 0)
    fail("watch for signals");
  return signals;
}

// Forks the shell, which starts once a byte is written to `gate`.
static pid_t fork_shell(const char *command, int *gate) {
  int ends[2];
  pid_t shell;
  if (pipe2(ends, O_CLOEXEC) || (shell = fork()) < 0)
    fail("start a process");
  if (shell) {
    close(ends[0]);
    *gate = ends[1];
    return shell;
  }
  close(ends[1]);
  setpgid(0, 0); // A script's `kill 0` must not reach the sampler.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  dup2(open(options.printed, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), STDOUT_FILENO);
  if (options.cpu >= 0) {
    cpu_set_t own = {0};
    CPU_SET(options.cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
  }
  char byte;
  if (read(ends[0], &byte, 1) == 1)
    execl("/bin/sh", "sh", "-c", "--", command, NULL);
  _exit(NOT_FOUND);
}

static double in_seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

static void print_summary(const char *method, int status, uint64_t duration, int left_running) {
  struct rusage usage;
  getrusage(RUSAGE_CHILDREN, &usage);
  printf("{\"method\": \"%s\", \"status\": %d, \"seconds\": %f, \"user_seconds\": %f, "
         "\"kernel_seconds\": %f, \"peak_bytes\": %ld, \"left_running\": %d}\n",
         method, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), duration / 1e9,
         in_seconds(usage.ru_utime), in_seconds(usage.ru_stime), usage.ru_maxrss << 10,
         left_running);
}

static void read_options(int count, char **arguments) {
  for (int option; (option = getopt(count, arguments, "+p:fo:t:c:")) > 0;)
    if (option == 'p')
      options.period_ns = atoll(optarg);
    else if (option == 'f')
      options.is_flat = true;
    else if (option == 'o')
      options.printed = optarg;
    else if (option == 't')
      options.seconds = atof(optarg);
    else if (option == 'c')
      options.cpu = atoi(optarg);
}

int main(int count, char **arguments) {
  read_options(count, arguments);
  if (count != optind + 2)
    return FAILED;
  int signals = watch_signals(), gate;
  first_parent = getppid();
  prctl(PR_SET_PDEATHSIG, SIGUSR1);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_t shell = fork_shell(arguments[optind + 1], &gate);
  // If llearn has been killed, nobody reads our output, and we still have to clean up.
  signal(SIGPIPE, SIG_IGN);

  struct perf_event_attr event = describe_event();
  bool has_events = open_events(shell, &event);
  bool traces = !has_events && options.period_ns && !options.is_flat;
  if (traces) {
    int refusal = errno;
    event = describe_event();
    if (!attach_tracer(shell)) {
      printf("perf_event_open: %s; ", strerror(refusal));
      printf("ptrace: %s\n", strerror(errno));
      end_descendants();
      return REFUSED;
    }
  }
  begin_output(arguments[optind], &event);

  struct timeval limit = {options.seconds, (long)(options.seconds * 1e6) % 1000000};
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = limit}, NULL);
  uint64_t start = now();
  if (write(gate, "", 1) != 1)
    fail("start the shell");
  int status = traces ? sample_by_tracing(shell, signals) : sample_events(shell, signals);
  uint64_t duration = now() - start;
  int left_running = end_descendants();
  end_output();
  print_summary(has_events ? "perf events" : traces ? "ptrace" : "", status, duration, left_running);
  return 0;
}
