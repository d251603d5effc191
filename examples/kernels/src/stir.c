// SPDX-License-Identifier: Apache-2.0
#include "kernels.h"

static inline void mix(uint32_t *a, uint32_t *b, uint32_t *c, int by) {
  *a += *b;
  *c ^= *a;
  *c = *c << by | *c >> (32 - by);
}

// Sixteen live words do not fit in x86-64's registers, so this spills.
void stir(uint32_t state[16], int rounds) {
  uint32_t word[16];
  for (int i = 0; i < 16; i++)
    word[i] = state[i];
  while (rounds-- > 0) {
#pragma unroll
    for (int i = 0; i < 16; i++)
      mix(&word[i], &word[(i + 5) % 16], &word[(i + 11) % 16], 3 + i);
  }
  for (int i = 0; i < 16; i++)
    state[i] += word[i];
}
