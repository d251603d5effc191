/* Counts the valid readings of a thermometer in bins of several widths. Planted: each reading is
   rounded by a call to lround in the maths library. */
#include <math.h>
#include <stdio.h>

enum { READINGS = 2048, BINS = 512, PASSES = 65000 };

static double readings[READINGS];
static unsigned counts[BINS];

/* Rounds a value that is not negative. */
static long nearest(double value)
{
#ifdef FIXED
    return (long)(value + 0.5);
#else
    return lround(value);
#endif
}

int main(void)
{
    /* A negative reading marks a dropout. */
    for (int i = 0; i < READINGS; i++)
        readings[i] = i % 256 == 0 ? -1 : 50 + 45 * sin(0.37 * i);

    for (int pass = 0; pass < PASSES; pass++) {
        double bins_per_degree = 1 + 0.25 * (pass % 16);
        for (int i = 0; i < READINGS; i++)
            if (readings[i] >= 0)
                counts[nearest(readings[i] * bins_per_degree)]++;
    }

    unsigned long checksum = 0;
    for (int bin = 0; bin < BINS; bin++)
        checksum = checksum * 31 + counts[bin];
    printf("%lu\n", checksum);
    return 0;
}
