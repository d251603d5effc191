// Counts which way the sites of hot functions go, and how often a branch predictor would be wrong.
//
// probes.py defines COUNTERS_FILE and COUNTERS, and reads the file. It is mapped, so that the counts
// are there however the program ends. Threads may lose a few of each other's counts.
//
// Counting every site would make a program ten times slower. So sites are counted in bursts, and
// each count stands for SCALE.

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
  uint64_t taken, not_taken, missed;
} Counter;

enum { TABLE_BITS = 16, HISTORY_MASK = (1 << 14) - 1, BURST = 4096, SCALE = 12 };

// Each site takes one off this, and is counted if it is then negative.
__attribute__((visibility("hidden"))) int32_t llearn_pause;

static Counter *counters;
static uint32_t history, chance;
static int8_t leanings[1 << TABLE_BITS];

static __attribute__((noinline)) void map_counters(void) {
  static Counter unused[COUNTERS];
  int file = open(COUNTERS_FILE, O_RDWR);
  void *mapped = mmap(0, sizeof unused, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  counters = mapped == MAP_FAILED ? unused : mapped;
  close(file);
}

// The predictor is a table of two-bit counters, by the site and the last branches' outcomes.
__attribute__((visibility("hidden"))) void llearn_count(uint32_t site, uint32_t outcome) {
  if (!counters)
    map_counters();
  if (llearn_pause <= -BURST) { // A pause of one length could keep step with a loop.
    chance = chance * 1664525 + 1013904223;
    llearn_pause = (uint64_t)chance * 2 * BURST * (SCALE - 1) >> 32;
  }
  Counter *own = &counters[site];
  if (outcome > 1) { // It is not a choice between two ways.
    own->taken += SCALE;
    return;
  }
  int8_t *leaning = &leanings[(site << 14 | history) * 0x9E3779B1u >> (32 - TABLE_BITS)];
  own->taken += SCALE * outcome;
  own->not_taken += SCALE * !outcome;
  own->missed += SCALE * ((*leaning >= 0) != outcome);
  int next = *leaning + 2 * (int)outcome - 1;
  *leaning = next > 1 ? 1 : next < -2 ? -2 : next;
  history = (history << 1 | outcome) & HISTORY_MASK;
}
