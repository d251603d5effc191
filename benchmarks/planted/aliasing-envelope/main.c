/* Applies a gain to audio while a peak meter follows its power. Planted: the output buffers may
   overlap the meter's state, so the state goes through memory for every sample. */
#include <math.h>
#include <stdio.h>

#include "envelope.h"

enum { SAMPLES = 1024, BLOCKS = 120000 };

static float in[SAMPLES], out[SAMPLES], meter[SAMPLES];

int main(void)
{
    for (int i = 0; i < SAMPLES; i++)
        in[i] = sinf(0.07f * i) * cosf(0.004f * i);

    struct envelope env = {.decay = 0.002f, .gain = 0.8f};
    double checksum = 0;
    for (int block = 0; block < BLOCKS; block++) {
        follow(&env, in, out, meter, SAMPLES);
        checksum += out[block % SAMPLES] + meter[block % SAMPLES];
    }
    printf("%.5g\n", checksum);
    return 0;
}
