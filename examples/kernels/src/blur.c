// SPDX-License-Identifier: Apache-2.0
#include "kernels.h"

void blur(float *out, const float *in, size_t width, size_t height) {
  for (size_t y = 1; y + 1 < height; y++) {
    const float *above = in + (y - 1) * width, *row = above + width, *below = row + width;
    for (size_t x = 1; x + 1 < width; x++)
      out[y * width + x] = (above[x] + row[x - 1] + row[x] + row[x + 1] + below[x]) / 5;
  }
}
