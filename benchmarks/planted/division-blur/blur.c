#include <stdint.h>

/* Writes the n means of `width` neighbours; in holds n + width pixels, and width is 2 to 255. */
void blur_row(uint8_t *out, const uint8_t *in, int n, uint32_t width)
{
    uint32_t sum = 0;
    for (uint32_t x = 0; x < width; x++)
        sum += in[x];

    const uint8_t *ahead = in + width;
#ifdef FIXED
    const uint64_t reciprocal = UINT32_MAX / width + 1;
#endif
    for (int x = 0; x < n; x++) {
#ifdef FIXED
        out[x] = sum * reciprocal >> 32;
#else
        out[x] = sum / width;
#endif
        sum += ahead[x] - in[x];
    }
}
