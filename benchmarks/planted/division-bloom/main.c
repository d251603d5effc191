/* Looks keys up in a counting Bloom filter. Planted: every probe takes a 64-bit remainder by the
   filter's size, which is a power of two but not a constant. */
#include <inttypes.h>
#include <stdio.h>

#include "bloom.h"

enum { SIZE = 1 << 14, KEYS = 1000, ROUNDS = 20000 };

static uint8_t counters[SIZE];
static uint64_t keys[KEYS];

int main(void)
{
    for (uint32_t i = 0; i < SIZE; i++)
        counters[i] = i * i * 2654435761u >> 26;
    for (uint64_t i = 0; i < KEYS; i++)
        keys[i] = i * i + 12345;

    struct bloom filter = {counters, SIZE, 7};
    uint64_t checksum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        keys[round % KEYS] += round;
        checksum += estimate(&filter, keys, KEYS);
    }
    printf("%" PRIu64 "\n", checksum);
    return 0;
}
