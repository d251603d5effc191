/* Adds up 40 weeks of demand for each of the 168 hours of the week, four hours to a vector.
   Planted: one loop keeps all 42 vectors of totals, more than there are vector registers. */
#include <stdint.h>
#include <stdio.h>

typedef uint32_t quad __attribute__((vector_size(16)));

enum { HOURS = 168, QUADS = HOURS / 4, WEEKS = 40, ROUNDS = 1000000 };

#ifdef FIXED
enum { STRIP = 7 };
#else
enum { STRIP = QUADS };
#endif

static quad demand[WEEKS][QUADS], profile[QUADS];

static void add_weeks(void)
{
    for (int first = 0; first < QUADS; first += STRIP) {
        quad totals[STRIP] = {{0}};
        for (int week = 0; week < WEEKS; week++)
#pragma GCC unroll 42
            for (int k = 0; k < STRIP; k++)
                totals[k] += demand[week][first + k];
#pragma GCC unroll 42
        for (int k = 0; k < STRIP; k++)
            profile[first + k] = totals[k];
    }
}

int main(void)
{
    for (int week = 0; week < WEEKS; week++)
        for (int hour = 0; hour < HOURS; hour++)
            demand[week][hour / 4][hour % 4] = 200 + hour % 24 * 15 + week * hour % 37;

    unsigned long checksum = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        demand[round % WEEKS][round % 41] += round % 3;
        add_weeks();
        checksum += profile[round % QUADS][round % 4];
    }
    printf("%lu\n", checksum);
    return 0;
}
