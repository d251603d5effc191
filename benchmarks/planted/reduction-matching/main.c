/* Slides a small patch over an image to find where it fits best. Planted: both loops over the
   patch add their absolute differences to one float, which makes a single serial chain. */
#include <math.h>
#include <stdio.h>

enum { WIDTH = 96, HEIGHT = 96, PATCH_WIDTH = 8, PATCH_HEIGHT = 64, FRAMES = 400 };

#ifdef FIXED
enum { SUMS = 4 };
#else
enum { SUMS = 1 };
#endif

static float image[HEIGHT][WIDTH], patch[PATCH_HEIGHT][PATCH_WIDTH];

static float mismatch(int top, int left)
{
    float sums[SUMS] = {0};
    for (int y = 0; y < PATCH_HEIGHT; y++)
        for (int x = 0; x < PATCH_WIDTH; x += SUMS)
            for (int k = 0; k < SUMS; k++)
                sums[k] += fabsf(image[top + y][left + x + k] - patch[y][x + k]);

    float total = sums[0];
    for (int k = 1; k < SUMS; k++)
        total += sums[k];
    return total;
}

int main(void)
{
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            image[y][x] = (x * x + 3 * y * y + 7 * x * y) % 251;

    double checksum = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int y = 0; y < PATCH_HEIGHT; y++)
            for (int x = 0; x < PATCH_WIDTH; x++)
                patch[y][x] = image[y + frame % 29][x + frame % 83] + (x + y + frame) % 5;

        float best = INFINITY;
        for (int top = 0; top + PATCH_HEIGHT <= HEIGHT; top++)
            for (int left = 0; left + PATCH_WIDTH <= WIDTH; left++) {
                float cost = mismatch(top, left);
                best = cost < best ? cost : best;
            }
        checksum += best;
    }
    printf("%.0f\n", checksum);
    return 0;
}
