// Times programs that Python has prepared, each in a child process that can do nothing else.
//
// Standard input holds any number of `Program`s, each followed by its code. Standard output gets
// one `Result` for each. harness.py has the same two layouts. The arguments are the most cycles
// that each of the two canaries takes on a quiet core.

#define _GNU_SOURCE
#include <asm/prctl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, LINE = 64, MOST_PAGES = 512, CODE_BYTES = 1 << 18 };
enum { ROUNDS = 48, FEWEST_ROUNDS = 10, TICKS_ALLOWED = 150000, TICKS_TO_WAIT = 50000000 };
enum { SHORT_CHAIN_CYCLES = 64, CLOCK_CYCLES = 768 };
enum { SHORT_CHAIN, LONG_CHAIN, WIDE_CANARY, TIGHT_CANARY, SHORT, LONG, RUNS };
enum { DONE, NOT_CONFINED, TOO_MANY_PAGES, BAD_ADDRESS, PROTECTED };
#define CODE_AREA ((char *)0x200000000000)
#define GOLDEN_RATIO 0x9E3779B97F4A7C15
#define THREAD_POINTER 0x300000000700

typedef struct {
  uint64_t registers[2][16];       // For the short run and the long one, by number.
  uint32_t entries[2], entry_step; // Each round enters that many bytes earlier.
  uint32_t code_size, most_pages, unused;
  uint32_t has_one_page, uses_x87;
  uint32_t pointer, pointer_spread; // Each word of memory is `pointer` plus some of these bits.
} Program;

typedef struct {
  uint32_t status, rounds, ticks[ROUNDS][RUNS];
} Result;

static Program program;
static Result *result; // All that a child shares with its parent.
static int shared_page, page_count, quiet_cycles[RUNS];
static char *code, *pages[MOST_PAGES], *written[MOST_PAGES * PAGE / LINE], signal_stack[1 << 16];

// `timed` sets every register, and counts the ticks until the code jumps to `timed_end`.
// The long chain takes 768 cycles more than the short one, which turns ticks into cycles. The wide
// canary fills the core's issue width, and the tight one takes a branch in every cycle. They slow
// down when another thread shares the core, or just its front end.
// `gate` makes a system call, from the one address at which the seccomp filter allows any.
uint32_t timed(const void *code, const uint64_t *registers);
long gate(long a, long b, long c, long flags, long descriptor, long number);
extern char timed_end[], short_chain[], long_chain[], wide_canary[], tight_canary[], gate_end[];
__asm__(".lcomm saved, 32\n"
        ".text; .p2align 4\n"
        "ones: .double 1, 1\n"
        "no_denormals: .long 0x9fc0\n"
        "timed: .irp r,rbx,rbp,r12,r13,r14,r15; push %\\r; .endr\n"
        "  mov %rsp, saved(%rip); ldmxcsr no_denormals(%rip)\n"
        "  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps ones(%rip), %xmm\\n; .endr\n"
        "  mfence; lfence; rdtsc; mov %eax, saved+16(%rip)\n"
        "  mov %rsi, %r15; call 2f; 1: pause; lfence; jmp 1b\n"
        "  2: mov 32(%r15), %rsp; mov %rdi, -8(%rsp); at = 0\n"
        "  .irp r,rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        "    mov at(%r15), %\\r; at = at + 8\n"
        "  .endr\n"
        "  sub $8, %rsp; lfence; ret\n"
        "timed_end: sub saved+16(%rip), %eax; mov saved(%rip), %rsp; cld\n"
        "  .irp r,r15,r14,r13,r12,rbp,rbx; pop %\\r; .endr; ret\n"
        "short_chain: mov $2, %ecx; jmp 1f\n"
        "long_chain: mov $26, %ecx; jmp 1f\n"
        "  .p2align 6; 1: .rept 16; xor %rbx, %rax; ror $7, %rax; .endr\n"
        "  dec %ecx; jnz 1b; lfence; rdtsc; jmp timed_end\n"
        ".p2align 6; wide_canary: mov $24, %ecx\n"
        "  .p2align 6; 1: .rept 32; add $1, %r8d; nopl (%rax); nopl (%rax); mov %r9, %r8; .endr\n"
        "  dec %ecx; jnz 1b; lfence; rdtsc; jmp timed_end\n"
        ".p2align 6; tight_canary: mov $1500, %ecx\n"
        "  .p2align 6; 1: dec %ecx; jnz 1b; lfence; rdtsc; jmp timed_end\n"
        "gate: mov %rcx, %r10; mov %r9, %rax; xor %r9d, %r9d; syscall\n"
        "gate_end: ret\n");

static _Noreturn void finish(int status) {
  for (;;)
    gate(status, 0, 0, 0, 0, SYS_exit_group);
}

static uint64_t fresh_word(const char *address) {
  return program.pointer + ((uintptr_t)address * GOLDEN_RATIO >> 40 & program.pointer_spread);
}

static void refresh(char *start, int size) {
  for (char *word = start; word < start + size; word += 8)
    *(volatile uint64_t *)word = fresh_word(word);
}

static int is_fresh(const char *line) {
  for (const char *word = line; word < line + LINE; word += 8)
    if (*(const uint64_t *)word != fresh_word(word))
      return 0;
  return 1;
}

static uint32_t time_run(int run, int round) {
  const char *start = code - round * program.entry_step;
  const char *entries[] = {short_chain, long_chain, wide_canary, tight_canary,
                           start + program.entries[0], start + program.entries[1]};
  if (__builtin_cpu_supports("avx"))
    __asm__ volatile("vzeroupper");
  if (program.uses_x87 && run >= SHORT)
    __asm__ volatile("fninit; fld1; fld1; fld1; fld1");
  return timed(entries[run], program.registers[run == LONG]);
}

// Whether the canaries of a round ran at full speed.
static int is_quiet(const uint32_t *ticks) {
  int64_t clock = (int64_t)ticks[LONG_CHAIN] - ticks[SHORT_CHAIN];
  for (int run = WIDE_CANARY; run <= TIGHT_CANARY; run++)
    if (((int64_t)ticks[run] - ticks[SHORT_CHAIN]) * CLOCK_CYCLES >
        (quiet_cycles[run] - SHORT_CHAIN_CYCLES) * clock)
      return 0;
  return 1;
}

// A core that other guests share is still free now and then, for longer than a round takes.
static int becomes_quiet(uint64_t deadline) {
  for (int in_a_row = 0; in_a_row < 2;) {
    uint32_t ticks[RUNS];
    for (int run = 0; run < SHORT; run++)
      ticks[run] = time_run(run, 0);
    in_a_row = is_quiet(ticks) ? in_a_row + 1 : 0;
    if (__builtin_ia32_rdtsc() > deadline)
      return 0;
  }
  return 1;
}

// Every run starts from the same memory, so it writes the same lines. Those are put back each time.
static _Noreturn void measure(void) {
  int own_pages = program.has_one_page && page_count ? 1 : page_count, count = 0;
  for (int page = 0; page < own_pages; page++)
    refresh(pages[page], PAGE);
  time_run(LONG, 0);
  for (int page = 0; page < own_pages; page++)
    for (char *line = pages[page]; line < pages[page] + PAGE; line += LINE)
      if (!is_fresh(line))
        written[count++] = line;
  uint64_t spent = 0, deadline = __builtin_ia32_rdtsc() + TICKS_TO_WAIT;
  int quiet_rounds = 0, was_quiet = 1;
  for (int round = 0; round < ROUNDS; round++) {
    if ((quiet_rounds >= FEWEST_ROUNDS && spent >= TICKS_ALLOWED) ||
        !(was_quiet || becomes_quiet(deadline)))
      break;
    uint32_t *ticks = result->ticks[round];
    for (int run = 0; run < RUNS; run++) {
      for (int line = 0; run >= SHORT && line < count; line++)
        refresh(written[line], LINE);
      ticks[run] = time_run(run, round);
    }
    // The block runs between two runs of this canary, and the slower one counts.
    uint32_t after = time_run(WIDE_CANARY, round);
    if (after > ticks[WIDE_CANARY])
      ticks[WIDE_CANARY] = after;
    was_quiet = is_quiet(ticks);
    quiet_rounds += was_quiet;
    spent += was_quiet ? ticks[SHORT] + ticks[LONG] : 0;
    result->rounds = round + 1;
  }
  finish(DONE);
}

// Maps the page that the block touched, and starts the measurement again. It never returns,
// because returning from a signal handler takes a system call that the filter forbids.
static void on_fault(int signal, siginfo_t *fault, void *context) {
  long page = (long)fault->si_addr & -PAGE;
  long kind = program.has_one_page ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  if (fault->si_code != SEGV_MAPERR)
    finish(PROTECTED);
  if (page_count == program.most_pages || page_count == MOST_PAGES)
    finish(TOO_MANY_PAGES);
  if (page < 1 << 16 || gate(page, PAGE, PROT_READ | PROT_WRITE, kind | MAP_FIXED | MAP_POPULATE,
                             shared_page, SYS_mmap) != page)
    finish(BAD_ADDRESS);
  pages[page_count++] = (char *)page;
  measure();
}

// From here on the process may map a page or exit, and only through `gate`.
static int confine(void) {
#define LOAD(field, offset)                                                                        \
  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + offset)
#define KILL_UNLESS(value)                                                                         \
  BPF_JUMP(BPF_JMP | BPF_JEQ, value, 1, 0), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)
  struct sock_filter rules[] = {LOAD(arch, 0),
                                KILL_UNLESS(AUDIT_ARCH_X86_64),
                                LOAD(instruction_pointer, 0),
                                KILL_UNLESS((uintptr_t)gate_end),
                                LOAD(instruction_pointer, 4),
                                KILL_UNLESS((uintptr_t)gate_end >> 32),
                                LOAD(nr, 0),
                                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 2, 0),
                                KILL_UNLESS(SYS_mmap),
                                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  // SIGKILL cannot be blocked, and the timer holds even if the parent is gone.
  struct sigevent kill = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  struct itimerspec limit = {.it_value.tv_nsec = 500000000};
  struct sigaction action = {.sa_sigaction = on_fault,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  int timer;
  return close(STDIN_FILENO) || close(STDOUT_FILENO) || close(STDERR_FILENO) ||
         mprotect(code, CODE_BYTES, PROT_READ | PROT_EXEC) ||
         sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL) ||
         sigaction(SIGSEGV, &action, NULL) ||
         syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &kill, &timer) ||
         syscall(SYS_timer_settime, timer, 0, &limit, NULL) ||
         gate(ARCH_SET_FS, THREAD_POINTER, 0, 0, 0, SYS_arch_prctl) ||
         // Without this flag, some kernels turn off speculative loads, and so change the timing.
         gate(SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, (long)&filter, 0, 0,
              SYS_seccomp);
}

int main(int count, char **arguments) {
  quiet_cycles[WIDE_CANARY] = atoi(arguments[1]);
  quiet_cycles[TIGHT_CANARY] = atoi(arguments[2]);
  const int both = PROT_READ | PROT_WRITE;
  result = mmap(NULL, sizeof *result, both, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  shared_page = syscall(SYS_memfd_create, "page", 0);
  if (result == MAP_FAILED || ftruncate(shared_page, PAGE) || prctl(PR_SET_DUMPABLE, 0) ||
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    return perror("harness"), 1;
  while (read(STDIN_FILENO, &program, sizeof program) == sizeof program) {
    void *back = timed_end; // The code ends in a jump through this.
    // At a new address, the branch predictor has nothing stale from other programs.
    char *place = CODE_AREA + (__builtin_ia32_rdtsc() * GOLDEN_RATIO >> 44) * PAGE;
    code = mmap(place, CODE_BYTES, both, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code != place || read(STDIN_FILENO, code, program.code_size) != program.code_size)
      return perror("harness"), 1;
    memcpy(code + program.code_size, &back, sizeof back);
    memset(result, 0, sizeof *result);
    int status, child = fork();
    if (child == 0) {
      if (confine())
        finish(NOT_CONFINED);
      measure();
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || munmap(code, CODE_BYTES))
      return perror("harness"), 1;
    result->status = status;
    if (write(STDOUT_FILENO, result, sizeof *result) != sizeof *result)
      return perror("harness"), 1;
  }
}
