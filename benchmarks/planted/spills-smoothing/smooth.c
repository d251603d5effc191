#include <stdint.h>

enum { STAGES = 24 };

#ifdef FIXED
enum { PER_PASS = 8 };
#else
enum { PER_PASS = STAGES };
#endif

/* Filters in place. Each stage averages its input with its own last output. */
void smooth(int32_t *signal, int n)
{
    for (int done = 0; done < STAGES; done += PER_PASS) {
        int32_t state[PER_PASS] = {0};
        for (int i = 0; i < n; i++) {
            int32_t value = signal[i];
#pragma GCC unroll 24
            for (int k = 0; k < PER_PASS; k++)
                value = state[k] = (state[k] + value) >> 1;
            signal[i] = value;
        }
    }
}
