/* Finds the lowest and highest reading of each of twelve sensors. Planted: one loop keeps all 24
   running extremes, more than there are floating-point registers. */
#include <math.h>
#include <stdio.h>

#include "bounds.h"

enum { READINGS = 256, ROUNDS = 300000 };

static double readings[READINGS][SENSORS];

int main(void)
{
    for (int i = 0; i < READINGS; i++)
        for (int k = 0; k < SENSORS; k++)
            readings[i][k] = k + sin(0.03 * i * (k + 1));

    double checksum = 0;
    struct range ranges[SENSORS];
    for (int round = 0; round < ROUNDS; round++) {
        readings[round % READINGS][round % SENSORS] += 0.001;
        find_ranges(ranges, readings, READINGS);
        checksum += ranges[round % SENSORS].high - ranges[round % SENSORS].low;
    }
    printf("%.7g\n", checksum);
    return 0;
}
