// What the files of the sampler share. main.c says what the program does.

#pragma once
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { STACK_BYTES = 2048 };

// A PERF_RECORD_SAMPLE, as the kernel writes it for the event that `describe_event` gives.
typedef struct {
  struct perf_event_header header;
  uint64_t ip;
  uint32_t pid, tid;
  uint64_t time, period;
#ifdef __x86_64__
  uint64_t abi;
  uint64_t registers[17]; // ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15
  uint64_t stack_size;
  char stack[STACK_BYTES];
  uint64_t stack_filled;
#endif
} Sample;

// The end of every other record.
typedef struct {
  uint32_t pid, tid;
  uint64_t time;
} SampleId;

// The command line's options, which main.c describes.
typedef struct {
  uint64_t period_ns;
  bool is_flat;
  const char *printed;
  double seconds;
  int cpu;
} Options;

// main.c
extern Options options;
_Noreturn void fail(const char *action);
uint64_t now(void);
bool read_proc(pid_t tid, const char *name, int *kept, char *text, size_t size);
char state_of(const char *stat, pid_t *parent);
void take_signals(int signals);

// output.c
struct perf_event_attr describe_event(void);
void begin_output(const char *path, const struct perf_event_attr *event);
void write_record(const struct perf_event_header *record);
Sample *place_for_sample(void);
void end_output(void);

// events.c and tracer.c each have a way to sample. The first function attaches to the shell
// before it starts, or sets errno. The second samples until the shell ends, and gives its status.
bool open_events(pid_t shell, struct perf_event_attr *event);
int sample_events(pid_t shell, int signals);
bool attach_tracer(pid_t shell);
int sample_by_tracing(pid_t shell, int signals);
