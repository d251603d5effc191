/* Takes a checksum of each of sixteen interleaved streams. Planted: one loop keeps two integers
   for every stream, far more than there are registers. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

enum { LANES = 16, FRAMES = 192, ROUNDS = 300000 };

void check_lanes(uint64_t *restrict check, uint64_t (*frames)[LANES], size_t n);

static uint64_t frames[FRAMES][LANES];

int main(void)
{
    for (uint64_t i = 0; i < FRAMES * LANES; i++)
        frames[i / LANES][i % LANES] = i * i * 0x9e3779b97f4a7c15;

    uint64_t checksum = 0, check[LANES];
    for (int round = 0; round < ROUNDS; round++) {
        frames[round % FRAMES][round % LANES] += round;
        check_lanes(check, frames, FRAMES);
        checksum += check[round % LANES];
    }
    printf("%016" PRIx64 "\n", checksum);
    return 0;
}
