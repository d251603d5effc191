// Writes the records of a traced process's executable mappings, from /proc's `maps`.

#include "tracer.h"
#include <inttypes.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
  struct perf_event_header header;
  uint32_t pid, tid;
  uint64_t start, size, offset;
  uint32_t major, minor;
  uint64_t inode, generation;
  uint32_t protection, flags;
  char path[PATH_MAX + 8 + sizeof(SampleId)];
} MappingRecord;

// The record of an exec tells the reader that the process's earlier mappings are gone.
static void write_exec(SampleId id) {
  struct {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[8];
    SampleId id;
  } record = {.pid = id.pid, .tid = id.tid, .id = id};
  record.header = (struct perf_event_header){PERF_RECORD_COMM, 0, sizeof record};
  record.header.misc = PERF_RECORD_MISC_COMM_EXEC;
  write_record(&record.header);
}

static void write_mapping(const char *line, SampleId id) {
  MappingRecord record = {.pid = id.pid, .tid = id.tid, .protection = PROT_READ | PROT_EXEC};
  uint64_t end;
  int path_start = 0;
  sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n", &record.start, &end,
         &record.offset, &record.major, &record.minor, &record.inode, &path_start);
  size_t length = strcspn(line + path_start, "\n"), padded = (length + 8) / 8 * 8;
  if (!path_start || length >= PATH_MAX)
    return;
  record.size = end - record.start;
  memcpy(record.path, line + path_start, length);
  memcpy(record.path + padded, &id, sizeof id);
  size_t size = offsetof(MappingRecord, path) + padded + sizeof id;
  record.header = (struct perf_event_header){PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, size};
  write_record(&record.header);
}

static void add_range(Mappings *mappings, uint64_t start, uint64_t end) {
  mappings->ranges = reallocarray(mappings->ranges, mappings->count + 1, sizeof *mappings->ranges);
  if (!mappings->ranges)
    fail("list a process's mappings");
  mappings->ranges[mappings->count].start = start;
  mappings->ranges[mappings->count++].end = end;
}

bool is_mapped(const Mappings *mappings, uint64_t address) {
  for (size_t i = 0; i < mappings->count; i++)
    if (mappings->ranges[i].start <= address && address < mappings->ranges[i].end)
      return true;
  return false;
}

// Writes the mappings that are new since the last call.
void update_mappings(Mappings *mappings, pid_t pid, pid_t tid) {
  char path[64], *line = NULL;
  snprintf(path, sizeof path, "/proc/%d/maps", tid);
  FILE *maps = fopen(path, "re");
  if (!maps)
    return;
  Mappings updated = {.read_at = now()};
  SampleId id = {pid, tid, updated.read_at};
  if (!mappings->lines)
    write_exec(id);
  size_t room = 0, length;
  FILE *lines = open_memstream(&updated.lines, &length);
  if (!lines)
    fail("list a process's mappings");
  while (getline(&line, &room, maps) > 0) {
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
    if (rest[3] != 'x') // The permissions follow, as in " r-xp".
      continue;
    add_range(&updated, start, end);
    fputs(line, lines);
    if (!mappings->lines || !strstr(mappings->lines, line))
      write_mapping(line, id);
  }
  free(line);
  fclose(lines);
  fclose(maps);
  forget_mappings(mappings);
  *mappings = updated;
}

void forget_mappings(Mappings *mappings) {
  free(mappings->lines);
  free(mappings->ranges);
  *mappings = (Mappings){0};
}
