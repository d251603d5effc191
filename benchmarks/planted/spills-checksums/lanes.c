#include <stddef.h>
#include <stdint.h>

enum { LANES = 16 };

#ifdef FIXED
enum { GROUP = 4 };
#else
enum { GROUP = LANES };
#endif

/* Takes a checksum, which depends on the order, of each lane of n interleaved frames. */
void check_lanes(uint64_t *restrict check, uint64_t (*frames)[LANES], size_t n)
{
    for (int first = 0; first < LANES; first += GROUP) {
        uint64_t sum[GROUP] = {0}, weighted[GROUP] = {0};
        for (size_t i = 0; i < n; i++) {
#pragma GCC unroll 16
            for (int k = 0; k < GROUP; k++) {
                sum[k] += frames[i][first + k];
                weighted[k] = (weighted[k] << 1 | weighted[k] >> 63) ^ sum[k];
            }
        }
#pragma GCC unroll 16
        for (int k = 0; k < GROUP; k++)
            check[first + k] = weighted[k] * 31 + sum[k];
    }
}
