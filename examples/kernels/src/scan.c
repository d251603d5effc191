// SPDX-License-Identifier: Apache-2.0
#include "kernels.h"

// Each multiply waits for the one before.
uint64_t hash_bytes(const uint8_t *bytes, size_t count) {
  uint64_t hash = 14695981039346656037u;
  for (size_t i = 0; i < count; i++)
    hash = (hash ^ bytes[i]) * 1099511628211u;
  return hash;
}

// Nothing waits for long, so the limit is how much can issue.
size_t count_bits(const uint8_t *bytes, size_t count) {
  size_t bits = 0;
  for (size_t i = 0; i < count; i++)
    bits += nibble_bits[bytes[i] & 15] + nibble_bits[bytes[i] >> 4];
  return bits;
}

// Each load needs the address that the last one fetched.
long sum_list(const struct node *node) {
  long sum = 0;
  for (; node; node = node->next)
    sum += node->value;
  return sum;
}
