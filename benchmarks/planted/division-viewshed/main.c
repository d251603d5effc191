/* Counts the points of a terrain profile that rise above the line of sight of a tilting camera.
   Planted: every point's slope is found by a floating-point division, only to be compared. */
#include <math.h>
#include <stdio.h>

enum { POINTS = 1500, VIEWS = 230000 };

double height[POINTS], distance[POINTS]; /* Every distance is positive. */

int count_obstacles(int points, double eye, double tilt);

int main(void)
{
    for (int i = 0; i < POINTS; i++) {
        distance[i] = 10 + 2.5 * i + sin(i);
        height[i] = 40 + 35 * sin(0.004 * i) + 0.01 * i;
    }

    long checksum = 0;
    for (int view = 0; view < VIEWS; view++)
        checksum += count_obstacles(POINTS, 30 + view % 23, 0.00001 * (view % 4001));
    printf("%ld\n", checksum);
    return 0;
}
