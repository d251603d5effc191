// Samples with perf_event_open. Threads and children inherit the event, and the kernel allows
// that only with an event and a ring buffer for each CPU.

#include "sampler.h"
#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// Each user may lock 516 KB for each CPU, but may have other recordings running.
enum { LARGEST_RING_BYTES = 512 << 10, SMALLEST_RING_BYTES = 16 << 10 };
// The flag `build_id` of Linux 5.12, which older headers lack. The flags follow `read_format`.
#define BUILD_ID_FLAG (1ull << 34)

static struct perf_event_mmap_page **rings;
static struct pollfd *watched; // One for each ring, and then one for signals.
static size_t ring_count, ring_bytes, page_bytes;

typedef uint64_t __attribute__((may_alias)) Flags;
static Flags *event_flags(struct perf_event_attr *event) {
  return (Flags *)((char *)event + offsetof(struct perf_event_attr, read_format)) + 1;
}

static void close_rings(void) {
  int reason = errno;
  for (; ring_count; ring_count--) {
    if (rings[ring_count - 1] != MAP_FAILED)
      munmap(rings[ring_count - 1], page_bytes + ring_bytes);
    close(watched[ring_count - 1].fd);
  }
  errno = reason;
}

// Asks for less until the kernel agrees. Old ones have no build ids, and most show their own
// time only to root.
static int open_event(struct perf_event_attr *event, pid_t shell, int cpu) {
  for (;;) {
    int file = syscall(SYS_perf_event_open, event, shell, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (file >= 0 || ring_count)
      return file;
    if (errno == EINVAL && *event_flags(event) & BUILD_ID_FLAG) {
      *event_flags(event) &= ~BUILD_ID_FLAG;
    } else if ((errno == EACCES || errno == EPERM) && !event->exclude_kernel) {
      event->exclude_kernel = 1;
    } else {
      return file;
    }
  }
}

static bool open_rings(struct perf_event_attr *event, pid_t shell, int cpus) {
  event->wakeup_watermark = ring_bytes / 4;
  for (int cpu = 0; cpu < cpus; cpu++) {
    int file = open_event(event, shell, cpu);
    if (file < 0 && errno == ENODEV) // The CPU is offline.
      continue;
    if (file < 0)
      return false;
    watched[ring_count] = (struct pollfd){file, POLLIN};
    void *ring = mmap(NULL, page_bytes + ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    rings[ring_count++] = ring;
    if (ring == MAP_FAILED)
      return false;
  }
  return ring_count > 0;
}

bool open_events(pid_t shell, struct perf_event_attr *event) {
  int cpus = sysconf(_SC_NPROCESSORS_CONF);
  page_bytes = sysconf(_SC_PAGESIZE);
  if (!(rings = calloc(cpus, sizeof *rings)) || !(watched = calloc(cpus + 1, sizeof *watched)))
    fail("make room for the rings");
  if (!options.period_ns)
    return false;
  event->disabled = event->enable_on_exec = event->inherit = event->watermark = 1;
  event->mmap = event->mmap2 = event->comm = event->comm_exec = event->task = 1;
  event->exclude_hv = 1;
  *event_flags(event) |= BUILD_ID_FLAG;
  for (ring_bytes = LARGEST_RING_BYTES; ring_bytes >= SMALLEST_RING_BYTES; ring_bytes /= 2) {
    if (open_rings(event, shell, cpus))
      return true;
    bool lacks_memory = ring_count && rings[ring_count - 1] == MAP_FAILED;
    close_rings();
    if (!lacks_memory)
      break;
  }
  return false;
}

// A record may wrap around the end of its ring.
static void copy_out(void *to, const char *data, uint64_t position, size_t size) {
  size_t start = position % ring_bytes;
  size_t first = size < ring_bytes - start ? size : ring_bytes - start;
  memcpy(to, data + start, first);
  memcpy((char *)to + first, data, size - first);
}

static void drain(struct perf_event_mmap_page *ring) {
  static union {
    struct perf_event_header header;
    uint64_t words[(1 << 16) / 8];
  } record;
  const char *data = (char *)ring + page_bytes;
  uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
  for (uint64_t tail = ring->data_tail; tail < head; tail += record.header.size) {
    copy_out(&record, data, tail, sizeof record.header);
    if (record.header.type == PERF_RECORD_SAMPLE) {
      Sample *place = record.header.size <= sizeof *place ? place_for_sample() : NULL;
      if (place)
        copy_out(place, data, tail, record.header.size);
    } else if (record.header.type != PERF_RECORD_EXIT) {
      copy_out(&record, data, tail, record.header.size);
      write_record(&record.header);
    }
  }
  __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
}

// Orphans become our children too, and must not pile up as zombies.
static bool reap(pid_t shell, int *status) {
  for (pid_t child; (child = waitpid(-1, status, WNOHANG)) > 0;)
    if (child == shell)
      return true;
  return false;
}

int sample_events(pid_t shell, int signals) {
  watched[ring_count] = (struct pollfd){signals, POLLIN};
  int status;
  for (bool has_ended = false; !has_ended;) {
    poll(watched, ring_count + 1, -1);
    if (watched[ring_count].revents) {
      take_signals(signals);
      has_ended = reap(shell, &status);
    }
    for (size_t i = 0; i < ring_count; i++) {
      drain(rings[i]);
      if (watched[i].revents & POLLHUP) // It would wake every later `poll` at once.
        watched[i].fd = -1;
    }
  }
  return status;
}
