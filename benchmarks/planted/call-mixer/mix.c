#include <stdint.h>

#ifndef FIXED
__attribute__((noinline))
#endif
static int16_t saturate(int32_t value)
{
    value = value > INT16_MAX ? INT16_MAX : value;
    return value < INT16_MIN ? INT16_MIN : value;
}

/* Adds a voice to the bus; a volume of 256 leaves it as loud as it is. */
void mix(int16_t *restrict bus, const int16_t *restrict voice, int n, int volume)
{
    while (n-- > 0) {
        *bus = saturate(*bus + (*voice++ * volume >> 8));
        bus++;
    }
}
