// Estimates block motion between SIZE video frames by full search, then transforms and
// quantises what the prediction leaves over.
#include <limits.h>

#include "random.h"

enum { WIDTH = 352, HEIGHT = 288, BLOCK = 16, RANGE = 7, MARGIN = 32, QUANTUM = 24 };
enum { SCENE_WIDTH = WIDTH + MARGIN, SCENE_HEIGHT = HEIGHT + MARGIN };

static uint8_t scene[SCENE_HEIGHT][SCENE_WIDTH], frames[2][HEIGHT * WIDTH];

static void make_scene(void) {
  for (int y = 0; y < SCENE_HEIGHT; y++)
    for (int x = 0; x < SCENE_WIDTH; x++) {
      int base = x && y ? (scene[y - 1][x] + scene[y][x - 1] + 1) / 2 : 128;
      int value = base + random_below(21) - 10 + (128 - base) / 16;
      scene[y][x] = value < 0 ? 0 : value > 250 ? 250 : value;
    }
}

static void film(uint8_t *frame) {
  int left = MARGIN / 2 + random_below(RANGE), top = MARGIN / 2 + random_below(RANGE);
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++)
      frame[y * WIDTH + x] = scene[top + y][left + x] + random_below(4);
}

static int difference(const uint8_t *a, const uint8_t *b) {
  int sum = 0;
  for (int y = 0; y < BLOCK; y++)
    for (int x = 0; x < BLOCK; x++) sum += abs(a[y * WIDTH + x] - b[y * WIDTH + x]);
  return sum;
}

static void hadamard(int *v, int stride) {
  for (int half = 1; half < BLOCK; half *= 2)
    for (int start = 0; start < BLOCK; start += 2 * half)
      for (int i = start; i < start + half; i++) {
        int a = v[i * stride], b = v[(i + half) * stride];
        v[i * stride] = a + b;
        v[(i + half) * stride] = a - b;
      }
}

static void code_block(const uint8_t *current, const uint8_t *previous, int x, int y) {
  const uint8_t *block = current + y * WIDTH + x;
  int best = INT_MAX, best_offset = 0;
  for (int dy = -RANGE; dy <= RANGE; dy++)
    for (int dx = -RANGE; dx <= RANGE; dx++) {
      if (x + dx < 0 || y + dy < 0 || x + dx + BLOCK > WIDTH || y + dy + BLOCK > HEIGHT) continue;
      int offset = (y + dy) * WIDTH + x + dx;
      int cost = difference(block, previous + offset) + 2 * (abs(dx) + abs(dy));
      if (cost < best) {
        best = cost;
        best_offset = offset;
      }
    }
  int residual[BLOCK * BLOCK];
  for (int i = 0; i < BLOCK; i++)
    for (int j = 0; j < BLOCK; j++)
      residual[i * BLOCK + j] = block[i * WIDTH + j] - previous[best_offset + i * WIDTH + j];
  for (int i = 0; i < BLOCK; i++) hadamard(residual + i * BLOCK, 1);
  for (int i = 0; i < BLOCK; i++) hadamard(residual + i, BLOCK);
  int16_t levels[BLOCK * BLOCK];
  for (int i = 0; i < BLOCK * BLOCK; i++) levels[i] = residual[i] / QUANTUM;
  checksum_add(best_offset);
  checksum_bytes(levels, sizeof levels);
}

int main(int argc, char **argv) {
  int count = read_arguments(argc, argv);
  make_scene();
  film(frames[0]);
  for (int i = 1; i <= count; i++) {
    film(frames[i % 2]);
    for (int y = 0; y < HEIGHT; y += BLOCK)
      for (int x = 0; x < WIDTH; x += BLOCK) code_block(frames[i % 2], frames[(i - 1) % 2], x, y);
  }
  checksum_print();
}
