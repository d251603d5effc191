#include "moments.h"

#ifdef FIXED
#define RESTRICT restrict
#else
#define RESTRICT
#endif

void take_moments(float *RESTRICT mass, float *RESTRICT x, float *RESTRICT y,
                  const struct star *stars, const int *first, int clusters)
{
    for (int c = 0; c < clusters; c++) {
        mass[c] = x[c] = y[c] = 0;
        for (int i = first[c]; i < first[c + 1]; i++) {
            mass[c] += stars[i].mass;
            x[c] += stars[i].mass * stars[i].x;
            y[c] += stars[i].mass * stars[i].y;
        }
    }
}
