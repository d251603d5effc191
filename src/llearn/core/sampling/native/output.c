// Writes perf.data, in the form that perf writes to a pipe: a magic number, and then records.
//
// Samples wait in memory until the end. Once that is full, each new one may take the place of an
// old one, so that all have the same chance to be kept however long the run is. This is reservoir
// sampling, and it leaves their weights as they are.

#include "sampler.h"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef __x86_64__
#include <asm/perf_regs.h>
#endif

#ifndef MOST_SAMPLES
#define MOST_SAMPLES 50000 // That makes a share of one half exact to within half a point.
#endif
enum { RECORD_HEADER_ATTR = 64 };

static FILE *output;
static Sample *samples;
static uint64_t samples_seen;

struct perf_event_attr describe_event(void) {
  struct perf_event_attr event = {
      .type = PERF_TYPE_SOFTWARE,
      .size = sizeof event,
      .config = PERF_COUNT_SW_CPU_CLOCK,
      .sample_period = options.period_ns,
      .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
      .sample_id_all = 1,
      .use_clockid = 1,
      .clockid = CLOCK_MONOTONIC,
  };
  if (options.is_flat)
    return event;
#ifdef __x86_64__
  event.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = ((2 << PERF_REG_X86_IP) - 1) | 0xFF << PERF_REG_X86_R8;
  event.sample_stack_user = STACK_BYTES;
#endif
  return event;
}

void begin_output(const char *path, const struct perf_event_attr *event) {
  if (!(output = fopen(path, "we")) || !(samples = calloc(MOST_SAMPLES, sizeof *samples)))
    fail("make room for the samples");
  struct {
    char magic[8];
    uint64_t size;
  } header = {{'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'}, sizeof header};
  fwrite(&header, sizeof header, 1, output);
  struct {
    struct perf_event_header header;
    struct perf_event_attr event;
  } record = {{RECORD_HEADER_ATTR, 0, sizeof record}, *event};
  write_record(&record.header);
}

void write_record(const struct perf_event_header *record) {
  if (fwrite(record, record->size, 1, output) != 1)
    fail("write the samples");
}

// Says where to put the next sample, or gives NULL if it is not to be kept.
Sample *place_for_sample(void) {
  uint64_t index = samples_seen++;
  if (index >= MOST_SAMPLES)
    index = drand48() * samples_seen;
  return index < MOST_SAMPLES ? &samples[index] : NULL;
}

void end_output(void) {
  for (uint64_t i = 0; i < samples_seen && i < MOST_SAMPLES; i++)
    write_record(&samples[i].header);
  if (fclose(output))
    fail("write the samples");
}
