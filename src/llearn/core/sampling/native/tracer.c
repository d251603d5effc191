// Samples with ptrace, for systems that refuse perf events.
//
// At random intervals it interrupts a thread that is running, copies its registers and the top of
// its stack, and lets it go on. A sample weighs as much as the CPU time that the thread has used
// since its last one, so a thread that had to share a core does not count for more.
//
// A request from another CPU takes microseconds to arrive, and a thread that makes a system call
// meanwhile stops there. That would give the kernel the time of all code between frequent calls.
// So once a program is seen to make many, the sampler sleeps on the thread's own CPU, where its
// timer stops the thread at once. That costs several times as much.

#include "tracer.h"
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A stop costs a thread far more than a perf event does, so there are fewer.
enum { SHORTEST_INTERVAL_NS = 400000 };
enum { INTERVAL_NS = 2000000, LONGEST_INTERVAL_NS = 6000000, MAPPINGS_INTERVAL_NS = 30000000 };
// Once a short run would have enough samples, we spend at most one part in so many on each thread.
enum { FIRST_INTERRUPTS = 250, TIME_PER_COST = 22 };
// Looking at a thread takes some microseconds, so with very many the interval grows. One that was
// asleep in several rounds is looked at only once in that many.
enum { NS_PER_THREAD = 50000, SLEEPY_ROUNDS = 8 };
// How long after taking a thread's core we may first read the clock.
enum { WAKING_NS = 30000 };
enum { LATE_NS = 150000, MOST_RETRIES = 8, SHORTEST_RUN_NS = 100000 };
enum { FEWEST_STOPS_IN_CALLS = 8, STOPS_FOR_EACH_IN_A_CALL = 30 };
enum { SYSCALL_STOP = SIGTRAP | 0x80 };

// The scheduler's totals for a thread. They are 0 on a kernel that keeps none.
typedef struct {
  uint64_t running_ns, queued_ns;
} Times;

typedef struct Thread {
  struct Thread *next;
  pid_t tid, pid;
  int stat_file, schedstat_file;
  bool is_interrupted;
  unsigned rounds_asleep;
  uint64_t counted_ns;             // The CPU time that its samples account for.
  uint64_t last_stop_ns;           // Its CPU time at its last stop for a sample.
  uint64_t round_start, queued_ns; // These are from when it was last interrupted.
  Transfer transfer;
  Mappings mappings; // Only a process's first thread has them.
} Thread;

static Thread *threads;
static uint64_t interrupts, stops_in_calls, usable_cpus;
static bool shares_cpus;

// The text that follows a label in /proc's `status`. It is empty if the thread has gone.
static const char *status_field(pid_t tid, const char *label) {
  static char status[8192];
  bool is_there = read_proc(tid, "status", NULL, status, sizeof status);
  char *found = is_there ? strstr(status, label) : NULL;
  return found ? found + strlen(label) : "";
}

static Thread **link_to(pid_t tid) {
  Thread **link = &threads;
  while (*link && (*link)->tid != tid)
    link = &(*link)->next;
  return link;
}

// A new thread's first stop may come before its parent's report of it, so any stop adds one.
static Thread *thread_for(pid_t tid) {
  Thread **link = link_to(tid);
  if (!*link) {
    pid_t pid = atoi(status_field(tid, "\nTgid:"));
    if (!(*link = malloc(sizeof **link)))
      fail("follow a new thread");
    **link = (Thread){.tid = tid, .pid = pid ? pid : tid};
  }
  return *link;
}

static void forget_thread(pid_t tid) {
  Thread **link = link_to(tid), *thread = *link;
  if (thread) {
    *link = thread->next;
    forget_mappings(&thread->mappings);
    if (thread->stat_file)
      close(thread->stat_file);
    if (thread->schedstat_file)
      close(thread->schedstat_file);
    free(thread);
  }
}

static void resume(Thread *thread, int signal) {
  bool is_transferring = thread->transfer.stage != NO_TRANSFER;
  ptrace(is_transferring ? PTRACE_SYSCALL : PTRACE_CONT, thread->tid, 0, (long)signal);
}

static Times times_of(Thread *thread) {
  char text[96];
  Times times = {0};
  if (read_proc(thread->tid, "schedstat", &thread->schedstat_file, text, sizeof text))
    sscanf(text, "%" SCNu64 " %" SCNu64, &times.running_ns, &times.queued_ns);
  return times;
}

// The CPU time that a thread has used since the last call.
static uint64_t take_cpu_time(Thread *thread, Times times) {
  if (!times.running_ns)
    return INTERVAL_NS;
  uint64_t before = thread->counted_ns;
  thread->counted_ns = times.running_ns;
  return times.running_ns > before ? times.running_ns - before : 0;
}

// Whether a thread has stopped at a random point of its work. One that was waiting for a core
// stops where it last lost one, which is too often in a system call. The scheduler adds up a wait
// only when it ends, so the whole of it shows here. Nor is it random if it has hardly moved.
static bool is_fair_stop(Thread *thread, Times times) {
  uint64_t ran = times.running_ns - thread->last_stop_ns;
  uint64_t waited = times.queued_ns - thread->queued_ns;
  thread->last_stop_ns = times.running_ns;
  return !times.running_ns ||
         (ran >= SHORTEST_RUN_NS && waited <= now() - thread->round_start + WAKING_NS);
}

static Sample new_sample(const Thread *thread, bool is_in_kernel) {
  int mode = is_in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
  Sample sample = {{PERF_RECORD_SAMPLE, mode, sizeof sample}, .pid = thread->pid, thread->tid};
#ifdef __x86_64__
  sample.abi = PERF_SAMPLE_REGS_ABI_64;
  sample.stack_size = STACK_BYTES;
#endif
  return sample;
}

static void keep_sample(Sample sample, uint64_t weight) {
  sample.time = now();
  sample.period = weight;
  Sample *place = weight ? place_for_sample() : NULL;
  if (place)
    *place = sample;
}

static void copy_state(Sample *sample, pid_t tid, const Registers *registers) {
#ifdef __x86_64__
  Registers r = *registers;
  uint64_t values[] = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
                       r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
  memcpy(sample->registers, values, sizeof values);
  sample->ip = r.rip;
  struct iovec to = {sample->stack, STACK_BYTES}, from = {(void *)registers->rsp, STACK_BYTES};
  ssize_t copied = process_vm_readv(tid, &to, 1, &from, 1, 0);
  sample->stack_filled = copied > 0 ? copied : 0;
#else
  sample->ip = registers->pc;
#endif
}

// Does no more while the thread is stopped than it has to.
static void sample_and_resume(Thread *thread, const Registers *registers) {
  Times times = times_of(thread);
  if (!is_fair_stop(thread, times))
    return resume(thread, 0);
  if (is_in_system_call(registers) && ++stops_in_calls >= FEWEST_STOPS_IN_CALLS)
    shares_cpus |= stops_in_calls * STOPS_FOR_EACH_IN_A_CALL > interrupts;
  Sample sample = new_sample(thread, was_in_kernel(thread->tid, registers));
  copy_state(&sample, thread->tid, registers);
  Mappings *mappings = &thread_for(thread->pid)->mappings;
  if (!is_mapped(mappings, sample.ip))
    update_mappings(mappings, thread->pid, thread->tid);
  resume(thread, 0);
  // A caller may be in a new library, or one library may have taken another's place.
  if (now() - mappings->read_at > MAPPINGS_INTERVAL_NS)
    update_mappings(mappings, thread->pid, thread->tid);
  keep_sample(sample, take_cpu_time(thread, times));
}

static void handle_interruption(Thread *thread, bool was_asked_for) {
  Registers registers;
  if (thread->transfer.stage != NO_TRANSFER || !read_registers(thread->tid, &registers))
    return resume(thread, 0);
  undo_interruption(thread->tid, registers, &thread->transfer);
  if (was_asked_for && !was_waiting(&registers))
    sample_and_resume(thread, &registers);
  else
    resume(thread, 0);
}

static bool has_handler(pid_t tid, int signal) {
  return strtoull(status_field(tid, "\nSigCgt:"), NULL, 16) >> (signal - 1) & 1;
}

// A signal that the program ignores wakes it only because it is traced.
static void pass_signal_on(Thread *thread, int signal) {
  Registers registers;
  abandon_transfer(thread->tid, &thread->transfer);
  if (read_registers(thread->tid, &registers) && is_in_system_call(&registers)) {
    Transfer *transfer = has_handler(thread->tid, signal) ? NULL : &thread->transfer;
    undo_interruption(thread->tid, registers, transfer);
  }
  resume(thread, signal);
}

// Whichever thread calls exec takes over the number of the process.
static void handle_exec(Thread *thread) {
  unsigned long former = thread->tid;
  ptrace(PTRACE_GETEVENTMSG, thread->tid, 0, &former);
  if ((pid_t)former != thread->tid) {
    thread->counted_ns = thread_for(former)->counted_ns;
    forget_thread(former);
  }
  thread->transfer.stage = NO_TRANSFER;
  forget_mappings(&thread->mappings);
  resume(thread, 0);
}

static void handle_stop(Thread *thread, int status) {
  int signal = WSTOPSIG(status), event = status >> 16;
  bool was_asked_for = thread->is_interrupted;
  thread->is_interrupted = false; // Any stop takes the place of the one that we asked for.
  if (was_asked_for && event && event != PTRACE_EVENT_STOP) // It was in fork, clone or exec.
    keep_sample(new_sample(thread, true), take_cpu_time(thread, times_of(thread)));
  if (event == PTRACE_EVENT_STOP && signal == SIGTRAP) {
    handle_interruption(thread, was_asked_for);
  } else if (event == PTRACE_EVENT_STOP) { // Job control has stopped it, until SIGCONT.
    ptrace(PTRACE_LISTEN, thread->tid, 0, 0);
  } else if (event == PTRACE_EVENT_EXEC) {
    handle_exec(thread);
  } else if (event) {
    resume(thread, 0);
  } else if (signal == SYSCALL_STOP) {
    advance_transfer(thread->tid, &thread->transfer);
    resume(thread, 0);
  } else {
    pass_signal_on(thread, signal);
  }
}

// A thread that ends instead of stopping was in the kernel, which was freeing its memory.
static void handle_end(pid_t tid) {
  Thread *thread = *link_to(tid);
  if (thread && thread->is_interrupted)
    keep_sample(new_sample(thread, true), INTERVAL_NS);
  forget_thread(tid);
}

// Handles every thread that has stopped or ended. True means that the shell has ended.
static bool handle_reports(pid_t shell, int *status) {
  for (pid_t tid; (tid = waitpid(-1, status, WNOHANG | __WALL)) > 0;) {
    if (WIFSTOPPED(*status))
      handle_stop(thread_for(tid), *status);
    else if (tid == shell)
      return true;
    else
      handle_end(tid);
  }
  return false;
}

// The CPU that a thread is running on or waiting for, or -1 if it is asleep.
static int cpu_of(Thread *thread) {
  enum { FIELDS_FROM_NAME_TO_CPU = 37 };
  char stat[1024];
  pid_t parent;
  if (!read_proc(thread->tid, "stat", &thread->stat_file, stat, sizeof stat) ||
      state_of(stat, &parent) != 'R')
    return -1;
  const char *field = strrchr(stat, ')');
  for (int i = 0; field && i < FIELDS_FROM_NAME_TO_CPU; i++)
    field = strchr(field + 1, ' ');
  return field ? atoi(field) : -1;
}

// What a sample costs differs severalfold between machines, so the interval follows it.
static uint64_t affordable_interval(void) {
  if (interrupts < FIRST_INTERRUPTS)
    return INTERVAL_NS / 2;
  uint64_t interval = clock() * (1000000000 / CLOCKS_PER_SEC) / interrupts * TIME_PER_COST;
  if (interval > LONGEST_INTERVAL_NS)
    return LONGEST_INTERVAL_NS;
  return interval > INTERVAL_NS ? interval : INTERVAL_NS;
}

static bool is_skipped(const Thread *thread) {
  return thread->rounds_asleep >= SLEEPY_ROUNDS && lrand48() % SLEEPY_ROUNDS;
}

// Says when the next round is. To share a CPU, it moves to that of a random running thread.
static uint64_t plan_round(void) {
  uint64_t looked_at = 0, running = 0;
  int chosen = -1;
  for (Thread *thread = threads; thread; thread = thread->next) {
    if (is_skipped(thread))
      continue;
    looked_at++;
    int cpu = cpu_of(thread);
    thread->rounds_asleep = cpu < 0 ? thread->rounds_asleep + 1 : 0;
    if (cpu >= 0 && lrand48() % ++running == 0)
      chosen = cpu;
  }
  if (shares_cpus && chosen >= 0) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(chosen, &only);
    sched_setaffinity(0, sizeof only, &only);
  }
  uint64_t busy_cpus = running < usable_cpus ? running : usable_cpus;
  uint64_t interval = affordable_interval() / (shares_cpus && busy_cpus ? busy_cpus : 1);
  uint64_t least = SHORTEST_INTERVAL_NS + looked_at * NS_PER_THREAD;
  return now() + (interval > least ? interval : least) * (0.5 + drand48());
}

// Interrupts the running threads or, when sharing a CPU, those from which we have just taken it.
// One that has woken since the round was planned is interrupted anywhere, or one that works in
// short bursts would never be seen.
static void interrupt_threads(void) {
  uint64_t start = now();
  int here = sched_getcpu();
  for (Thread *thread = threads; thread; thread = thread->next) {
    if (thread->is_interrupted || thread->transfer.stage != NO_TRANSFER || is_skipped(thread))
      continue;
    int cpu = cpu_of(thread);
    if (cpu < 0 || (shares_cpus && cpu != here && !thread->rounds_asleep))
      continue;
    interrupts++;
    thread->rounds_asleep = 0;
    thread->round_start = start;
    thread->queued_ns = times_of(thread).queued_ns;
    thread->is_interrupted = ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) == 0;
  }
}

static bool awaits_a_stop(void) {
  for (Thread *thread = threads; thread; thread = thread->next)
    if (thread->is_interrupted)
      return true;
  return false;
}

// Does what is due, and says when more is. The next round is planned once the threads run again,
// as they may do so on other CPUs. One that is long in stopping must not hold up the others.
static uint64_t advance(uint64_t due) {
  static bool is_planned;
  static int retries;
  if (!is_planned) {
    is_planned = now() >= due || !awaits_a_stop();
    return is_planned ? plan_round() : due;
  }
  if (now() < due)
    return due;
  // If we woke late, we had to wait until a thread gave up its core, so the moment is not a random
  // one. A few times over we try again.
  if (now() > due + LATE_NS && retries++ < MOST_RETRIES)
    return now() + INTERVAL_NS * (0.1 + drand48() / 2);
  retries = 0;
  is_planned = false;
  interrupt_threads();
  return awaits_a_stop() ? now() + INTERVAL_NS : now();
}

bool attach_tracer(pid_t shell) {
  long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                 PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
  return ptrace(PTRACE_SEIZE, shell, 0, options) == 0;
}

// From Linux 6.12, a thread that asks for short time slices gets a busy CPU without waiting.
static void ask_for_short_slices(void) {
  enum { SLICE_NS = 100000 };
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } wanted = {sizeof wanted, SCHED_OTHER, .runtime = SLICE_NS};
  wanted.nice = getpriority(PRIO_PROCESS, 0);
  syscall(SYS_sched_setattr, 0, &wanted, 0);
}

int sample_by_tracing(pid_t shell, int signals) {
  struct pollfd watched = {signals, POLLIN};
  ask_for_short_slices();
  cpu_set_t usable;
  usable_cpus = sched_getaffinity(0, sizeof usable, &usable) ? CPU_SETSIZE : CPU_COUNT(&usable);
  int status;
  for (uint64_t due = now(); !handle_reports(shell, &status);) {
    due = advance(due);
    uint64_t time = now(), pause = due > time ? due - time : 0;
    if (ppoll(&watched, 1, &(struct timespec){pause / 1000000000, pause % 1000000000}, NULL) > 0)
      take_signals(signals);
  }
  return status;
}
