// Finds the edges in grey pictures SIZE pixels wide: Gaussian blur, Sobel gradients,
// non-maximum suppression and a threshold.
#include "random.h"

enum { PICTURES = 8, SHAPES = 30, THRESHOLD = 40 };

static int clamp(int value, int low, int high) {
  return value < low ? low : value > high ? high : value;
}

static void draw(uint8_t *picture, int width, int height) {
  memset(picture, 110, width * height);
  for (int s = 0; s < SHAPES; s++) {
    int x = random_below(width), y = random_below(height), shade = 20 + random_below(200);
    int right = clamp(x + random_below(width / 3), x, width);
    int bottom = clamp(y + random_below(height / 3), y, height);
    for (; y < bottom; y++) memset(picture + y * width + x, shade, right - x);
  }
  for (int i = 0; i < width * height; i++) picture[i] += random_below(24);
}

static void blur(const uint8_t *in, uint8_t *out, int width, int height) {
  static const int weights[5] = {1, 4, 6, 4, 1};
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      int sum = 0;
      for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) {
          int row = clamp(y + dy, 0, height - 1), column = clamp(x + dx, 0, width - 1);
          sum += weights[dy + 2] * weights[dx + 2] * in[row * width + column];
        }
      out[y * width + x] = (sum + 128) / 256;
    }
}

static void sobel(const uint8_t *in, int16_t *strength, uint8_t *direction, int width, int height) {
  for (int y = 1; y < height - 1; y++)
    for (int x = 1; x < width - 1; x++) {
      const uint8_t *p = in + y * width + x, *up = p - width, *down = p + width;
      int gx = up[1] + 2 * p[1] + down[1] - up[-1] - 2 * p[-1] - down[-1];
      int gy = down[-1] + 2 * down[0] + down[1] - up[-1] - 2 * up[0] - up[1];
      int sector = gx * gy > 0 ? 1 : 3;
      if (5 * abs(gy) <= 2 * abs(gx)) sector = 0;
      else if (5 * abs(gx) <= 2 * abs(gy)) sector = 2;
      strength[y * width + x] = abs(gx) + abs(gy);
      direction[y * width + x] = sector;
    }
}

static void thin(const int16_t *strength, const uint8_t *direction, uint8_t *out, int width,
                 int height) {
  int offsets[4] = {1, width + 1, width, width - 1};
  memset(out, 0, width * height);
  for (int y = 1; y < height - 1; y++)
    for (int x = 1; x < width - 1; x++) {
      int i = y * width + x, across = offsets[direction[i]];
      if (strength[i] > THRESHOLD && strength[i] >= strength[i - across] &&
          strength[i] > strength[i + across])
        out[i] = 255;
    }
}

int main(int argc, char **argv) {
  int width = read_arguments(argc, argv), height = width * 3 / 4 + 1, area = width * height;
  uint8_t *picture = allocate(area, 1), *smooth = allocate(area, 1), *direction = allocate(area, 1);
  int16_t *strength = allocate(area, sizeof *strength);
  for (int i = 0; i < PICTURES; i++) {
    draw(picture, width, height);
    blur(picture, smooth, width, height);
    sobel(smooth, strength, direction, width, height);
    thin(strength, direction, picture, width, height);
    checksum_bytes(picture, area);
  }
  checksum_print();
  free(picture);
  free(smooth);
  free(direction);
  free(strength);
}
