// A seeded generator, a checksum and argument parsing, shared by the programs.
#ifndef SPEED_RANDOM_H
#define SPEED_RANDOM_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t random_state;
static uint64_t checksum_state = 1;

// A 64-bit linear congruential generator, of which only the high half is used.
static inline uint32_t random_bits(void) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(random_state >> 32);
}

// Uniform in [0, limit).
static inline int random_below(int limit) {
  return (int)((uint64_t)random_bits() * (uint64_t)limit >> 32);
}

// Uniform in [0, 1).
static inline double random_unit(void) { return random_bits() / 4294967296.0; }

// In [0, limit), with small values far more common than large ones.
static inline int random_skewed(int limit) {
  double u = random_unit();
  return (int)(u * u * u * limit);
}

// Reads `SIZE SEED`, seeds the generator and returns the size.
static inline int read_arguments(int argc, char **argv) {
  if (argc != 3 || atoi(argv[1]) <= 0) {
    fprintf(stderr, "usage: %s SIZE SEED\n", argv[0]);
    exit(2);
  }
  random_state = strtoull(argv[2], NULL, 10);
  random_bits();
  return atoi(argv[1]);
}

// Returns zeroed memory, or exits.
static inline void *allocate(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory) {
    fputs("out of memory\n", stderr);
    exit(1);
  }
  return memory;
}

static inline void checksum_add(uint64_t value) {
  checksum_state = (checksum_state ^ value) * 0x9e3779b97f4a7c15u;
  checksum_state ^= checksum_state >> 29;
}

static inline void checksum_bytes(const void *data, size_t size) {
  const unsigned char *bytes = (const unsigned char *)data;
  for (; size >= 8; bytes += 8, size -= 8) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    checksum_add(word);
  }
  for (size_t i = 0; i < size; i++) checksum_add(bytes[i]);
}

static inline void checksum_double(double value) { checksum_bytes(&value, sizeof value); }

static inline void checksum_print(void) {
  printf("%016llx\n", (unsigned long long)checksum_state);
}

#endif
