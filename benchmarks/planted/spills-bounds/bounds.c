#include "bounds.h"

#ifdef FIXED
enum { GROUP = SENSORS / 2 };
#else
enum { GROUP = SENSORS };
#endif

void find_ranges(struct range *restrict ranges, double (*readings)[SENSORS], int n)
{
    for (int first = 0; first < SENSORS; first += GROUP) {
        double low[GROUP], high[GROUP];
#pragma GCC unroll 12
        for (int k = 0; k < GROUP; k++)
            low[k] = high[k] = readings[0][first + k];
        for (int i = 1; i < n; i++) {
#pragma GCC unroll 12
            for (int k = 0; k < GROUP; k++) {
                double value = readings[i][first + k];
                low[k] = low[k] < value ? low[k] : value;
                high[k] = high[k] > value ? high[k] : value;
            }
        }
#pragma GCC unroll 12
        for (int k = 0; k < GROUP; k++)
            ranges[first + k] = (struct range){low[k], high[k]};
    }
}
