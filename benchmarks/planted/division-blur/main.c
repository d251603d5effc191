/* Blurs the rows of a grey image with a sliding box. Planted: every pixel takes a 32-bit integer
   division by the width of the box. */
#include <stdint.h>
#include <stdio.h>

enum { COLUMNS = 640, ROWS = 48, MARGIN = 16, FRAMES = 9000 };

void blur_row(uint8_t *out, const uint8_t *in, int n, uint32_t width);

static uint8_t image[ROWS][COLUMNS + MARGIN], blurred[ROWS][COLUMNS];

int main(void)
{
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < COLUMNS + MARGIN; x++)
            image[y][x] = (uint8_t)(x * x / 5 + y * 29);

    unsigned long checksum = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int y = 0; y < ROWS; y++) {
            blur_row(blurred[y], image[y], COLUMNS, 3 + 2 * (frame % 7));
            checksum += blurred[y][frame % COLUMNS];
        }
    }
    printf("%lu\n", checksum);
    return 0;
}
