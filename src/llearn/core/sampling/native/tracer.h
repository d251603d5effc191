// What the files of the ptrace sampler share. tracer.c says how it works.

#pragma once
#include "sampler.h"
#include <sys/user.h>

typedef struct user_regs_struct Registers;

// The executable mappings of a process that have been written so far.
typedef struct {
  char *lines; // As /proc has them.
  uint64_t read_at;
  struct {
    uint64_t start, end;
  } *ranges;
  size_t count;
} Mappings;

// A transfer of data that a sample cut short, and whose rest is being done.
typedef struct {
  enum { NO_TRANSFER, BEFORE_CALL, IN_CALL } stage;
  Registers cut_short;
} Transfer;

// mappings.c
bool is_mapped(const Mappings *mappings, uint64_t address);
void update_mappings(Mappings *mappings, pid_t pid, pid_t tid);
void forget_mappings(Mappings *mappings);

// system_calls.c
bool read_registers(pid_t tid, Registers *registers);
bool is_in_system_call(const Registers *registers);
bool was_in_kernel(pid_t tid, const Registers *registers);
bool was_waiting(const Registers *registers);
void undo_interruption(pid_t tid, Registers registers, Transfer *transfer);
void advance_transfer(pid_t tid, Transfer *transfer);
void abandon_transfer(pid_t tid, Transfer *transfer);
