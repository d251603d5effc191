#include <stddef.h>
#include <stdint.h>

struct bloom {
    uint8_t *counters;
    uint64_t size; /* a power of two */
    int probes;
};

/* Adds up, over the keys, the smallest counter that each one probes. */
uint64_t estimate(const struct bloom *filter, const uint64_t *keys, size_t n);
