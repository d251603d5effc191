// Tells what a traced thread was doing in the kernel, and hides from it that it was stopped there.
//
// A stop wakes a thread as a signal does. The kernel restarts most calls afterwards. But some,
// such as epoll_wait, fail with EINTR, and a large read or write returns with only a part done.

#include "tracer.h"
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#ifdef __x86_64__

// The kernel's own results for calls that it will restart. ERESTARTNOHAND becomes EINTR if a
// signal handler is to run.
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };
enum { CODE_SEGMENT_64_BIT = 0x33, SYSCALL_INSTRUCTION_BYTES = 2, MEMORY_DEVICES = 1 };

bool read_registers(pid_t tid, Registers *registers) {
  return ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

bool is_in_system_call(const Registers *registers) { return (long)registers->orig_rax >= 0; }

// A fault, such as a page fault, leaves the resume flag set. So may any interrupt in the middle of
// a `rep` instruction, so there it counts only if the destination has just reached a new page.
bool was_in_kernel(pid_t tid, const Registers *registers) {
  enum { RESUME_FLAG = 1 << 16, REP_PREFIX = 0xF3, PAGE = 4096, LINE = 64 };
  if (is_in_system_call(registers))
    return true;
  if (!(registers->eflags & RESUME_FLAG))
    return false;
  return registers->rdi % PAGE < LINE ||
         (ptrace(PTRACE_PEEKTEXT, tid, registers->rip, 0) & 0xFF) != REP_PREFIX;
}

// A thread that has just woken counts as running while it waits for a CPU. The time that it used
// before it slept was not spent here.
bool was_waiting(const Registers *registers) {
  long result = registers->rax;
  switch (registers->orig_rax) {
  case SYS_futex:
  case SYS_nanosleep:
  case SYS_clock_nanosleep:
  case SYS_restart_syscall:
  case SYS_poll:
  case SYS_ppoll:
  case SYS_select:
  case SYS_pselect6:
  case SYS_epoll_wait:
  case SYS_epoll_pwait:
  case SYS_wait4:
  case SYS_waitid:
    return true;
  }
  return is_in_system_call(registers) &&
         (result == -EINTR || (-ERESTART_RESTARTBLOCK <= result && result <= -ERESTARTSYS));
}

// /dev/zero and /dev/urandom always fill the buffer. Other short reads are normal.
static bool is_memory_device(pid_t tid, int file) {
  char path[64];
  struct stat status;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, file);
  return stat(path, &status) == 0 && S_ISCHR(status.st_mode) &&
         major(status.st_rdev) == MEMORY_DEVICES;
}

// If a call did only a part of what it would have done, makes its arguments describe the rest.
static bool skip_done_part(pid_t tid, Registers *call) {
  long done = call->rax, number = call->orig_rax;
  unsigned long long *buffer = number == SYS_getrandom ? &call->rdi : &call->rsi;
  unsigned long long *size = number == SYS_getrandom ? &call->rsi : &call->rdx;
  if (done <= 0 || (unsigned long)done >= *size)
    return false;
  *buffer += done;
  *size -= done;
  return number == SYS_write || number == SYS_sendto || number == SYS_getrandom ||
         (number == SYS_read && is_memory_device(tid, call->rdi)) ||
         (number == SYS_recvfrom && call->r10 == MSG_WAITALL);
}

// Prepares a stopped thread to go on as if nothing had woken it. `transfer` is NULL if a signal
// handler is to run, which cuts a transfer short without us too.
void undo_interruption(pid_t tid, Registers registers, Transfer *transfer) {
  if (!is_in_system_call(&registers) || registers.cs != CODE_SEGMENT_64_BIT)
    return;
  Registers rest = registers;
  // After EINTR, `close` has closed the file all the same.
  if ((long)registers.rax == -EINTR && registers.orig_rax != SYS_close) {
    registers.rax = -ERESTARTNOHAND;
    ptrace(PTRACE_SETREGS, tid, 0, &registers);
  } else if (transfer && skip_done_part(tid, &rest)) {
    *transfer = (Transfer){BEFORE_CALL, registers};
    rest.rax = rest.orig_rax;
    rest.rip -= SYSCALL_INSTRUCTION_BYTES;
    ptrace(PTRACE_SETREGS, tid, 0, &rest);
  }
}

// Handles the stops before and after the call that does the rest of a transfer.
void advance_transfer(pid_t tid, Transfer *transfer) {
  Registers after;
  if (transfer->stage == BEFORE_CALL) {
    transfer->stage = IN_CALL;
    return;
  }
  if (read_registers(tid, &after) && (long)after.rax > 0)
    transfer->cut_short.rax += after.rax;
  abandon_transfer(tid, transfer);
}

// Lets the thread see the result of its transfer so far.
void abandon_transfer(pid_t tid, Transfer *transfer) {
  if (transfer->stage != NO_TRANSFER)
    ptrace(PTRACE_SETREGS, tid, 0, &transfer->cut_short);
  transfer->stage = NO_TRANSFER;
}

#else // On other machines the kernel's own restarting has to do.

bool read_registers(pid_t tid, Registers *registers) {
  struct iovec place = {registers, sizeof *registers};
  return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &place) == 0;
}

bool is_in_system_call(const Registers *registers) { return false; }
bool was_in_kernel(pid_t tid, const Registers *registers) { return false; }
bool was_waiting(const Registers *registers) { return false; }
void undo_interruption(pid_t tid, Registers registers, Transfer *transfer) {}
void advance_transfer(pid_t tid, Transfer *transfer) {}
void abandon_transfer(pid_t tid, Transfer *transfer) {}

#endif
