/* Smooths a fixed-point signal with a cascade of 24 low-pass stages. Planted: one loop keeps the
   state of every stage, more than there are integer registers. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SAMPLES = 2048, ROUNDS = 25000 };

void smooth(int32_t *signal, int n);

static int32_t raw[SAMPLES], filtered[SAMPLES];

int main(void)
{
    for (int i = 0; i < SAMPLES; i++)
        raw[i] = i * i % 4093 * 256;

    long checksum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        raw[round * 5 % SAMPLES] += round;
        memcpy(filtered, raw, sizeof raw);
        smooth(filtered, SAMPLES);
        checksum += filtered[round % SAMPLES];
    }
    printf("%ld\n", checksum);
    return 0;
}
