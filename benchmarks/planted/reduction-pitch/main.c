/* Finds the pitch of a tone by autocorrelation. Planted: each dot product is one serial chain of
   floating-point additions. */
#include <math.h>
#include <stdio.h>

enum { WINDOW = 2048, MIN_LAG = 40, MAX_LAG = 400, FRAMES = 700 };

float correlate(const float *a, const float *b, int n);

static float tone[WINDOW + MAX_LAG];

int main(void)
{
    long checksum = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        int period = 60 + frame % 200;
        for (int i = 0; i < WINDOW + MAX_LAG; i++)
            tone[i] = (2.0f * (i % period) / period - 1) * expf(-0.0005f * i);

        int best_lag = 0;
        float best = 0;
        for (int lag = MIN_LAG; lag < MAX_LAG; lag++) {
            float score = correlate(tone, tone + lag, WINDOW);
            if (score > best) {
                best = score;
                best_lag = lag;
            }
        }
        checksum += best_lag;
    }
    printf("%ld\n", checksum);
    return 0;
}
