/* Finds the mass and the centre of mass of each cluster of stars. Planted: the three result arrays
   may overlap each other and the stars, so each sum is loaded and stored for every star. */
#include <math.h>
#include <stdio.h>

#include "moments.h"

enum { CLUSTERS = 24, STARS = 48 * CLUSTERS, STEPS = 150000 };

static struct star stars[STARS];
static int first[CLUSTERS + 1];
static float mass[CLUSTERS], x[CLUSTERS], y[CLUSTERS];

int main(void)
{
    for (int i = 0; i < STARS; i++)
        stars[i] = (struct star){1 + i % 7, 5 + sinf(i), 3 + cosf(0.3f * i)};
    for (int c = 1; c <= CLUSTERS; c++)
        first[c] = 48 * c - c % 3 * 8;

    double checksum = 0;
    for (int step = 0; step < STEPS; step++) {
        stars[step % STARS].x += 0.01f;
        take_moments(mass, x, y, stars, first, CLUSTERS);
        int c = step % CLUSTERS;
        checksum += (x[c] + y[c]) / mass[c];
    }
    printf("%.7g\n", checksum);
    return 0;
}
