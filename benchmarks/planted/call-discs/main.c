/* Counts the pairs of discs that touch, as the discs drift. Planted: the inner loop calls a
   tiny distance function that is compiled in another file. */
#include <stdio.h>

#include "vec2.h"

enum { DISCS = 800, STEPS = 700 };

static struct vec2 centres[DISCS];

static int count_contacts(const struct vec2 *centre, int n, float diameter)
{
    int contacts = 0;
    for (int i = 1; i < n; i++)
        for (int j = 0; j < i; j++)
            contacts += distance_squared(&centre[i], &centre[j]) < diameter * diameter;
    return contacts;
}

int main(void)
{
    for (int i = 0; i < DISCS; i++)
        centres[i] = (struct vec2){i * 17 % 41, i * 29 % 43};

    long checksum = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < DISCS; i++)
            centres[i].x += 0.0078125f * (i % 5 - 2);
        checksum += count_contacts(centres, DISCS, 2);
    }
    printf("%ld\n", checksum);
    return 0;
}
