// SPDX-License-Identifier: Apache-2.0
// A few loops, each held up by a different part of the CPU.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct node {
  struct node *next;
  long value;
};

extern const uint8_t nibble_bits[16];

uint64_t hash_bytes(const uint8_t *bytes, size_t count);
size_t count_bits(const uint8_t *bytes, size_t count);
long sum_list(const struct node *node);
void blur(float *out, const float *in, size_t width, size_t height);
void stir(uint32_t state[16], int rounds);

#ifdef __cplusplus
}
#endif
