#include "bloom.h"

uint64_t estimate(const struct bloom *filter, const uint64_t *keys, size_t n)
{
    uint64_t total = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t hash = keys[i] * 0x9e3779b97f4a7c15, step = hash >> 29 | 1;
        unsigned least = UINT8_MAX;
        for (int probe = 0; probe < filter->probes; probe++, hash += step) {
#ifdef FIXED
            unsigned count = filter->counters[hash & (filter->size - 1)];
#else
            unsigned count = filter->counters[hash % filter->size];
#endif
            least = count < least ? count : least;
        }
        total += least;
    }
    return total;
}
