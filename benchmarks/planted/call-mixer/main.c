/* Mixes voices of 16-bit audio into one bus, with clipping. Planted: the helper that clips each
   sample is marked noinline. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SAMPLES = 1024, VOICES = 8, BLOCKS = 22000 };

void mix(int16_t *restrict bus, const int16_t *restrict voice, int n, int volume);

static int16_t voices[VOICES][SAMPLES], bus[SAMPLES];

int main(void)
{
    for (int v = 0; v < VOICES; v++)
        for (int i = 0; i < SAMPLES; i++)
            voices[v][i] = i * (310 + 97 * v) % 30000 - 15000;

    long checksum = 0;
    for (int block = 0; block < BLOCKS; block++) {
        memset(bus, 0, sizeof bus);
        for (int v = 0; v < VOICES; v++)
            mix(bus, voices[v], SAMPLES, (block + 40 * v) % 256);
        checksum += bus[block % SAMPLES];
    }
    printf("%ld\n", checksum);
    return 0;
}
