// Computes the SHA-1 digests of SIZE messages of varying length.
#include "random.h"

enum { POOL = 1 << 18, MAX_MESSAGE = 16384 };

typedef struct {
  uint32_t state[5];
  uint64_t length;
  uint8_t block[64];
} Sha1;

static uint32_t rotate(uint32_t x, int bits) { return x << bits | x >> (32 - bits); }

static void compress(Sha1 *sha) {
  uint32_t w[80];
  for (int i = 0; i < 16; i++) {
    const uint8_t *p = sha->block + 4 * i;
    w[i] = (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3];
  }
  for (int i = 16; i < 80; i++) w[i] = rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
  uint32_t *h = sha->state, a = h[0], b = h[1], c = h[2], d = h[3], e = h[4];
  for (int i = 0; i < 80; i++) {
    uint32_t mixed;
    if (i < 20) mixed = ((b & c) | (~b & d)) + 0x5a827999;
    else if (i < 40) mixed = (b ^ c ^ d) + 0x6ed9eba1;
    else if (i < 60) mixed = ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
    else mixed = (b ^ c ^ d) + 0xca62c1d6;
    uint32_t next = rotate(a, 5) + mixed + e + w[i];
    e = d;
    d = c;
    c = rotate(b, 30);
    b = a;
    a = next;
  }
  h[0] += a;
  h[1] += b;
  h[2] += c;
  h[3] += d;
  h[4] += e;
}

static void update(Sha1 *sha, const uint8_t *data, size_t size) {
  while (size > 0) {
    size_t used = sha->length % 64, take = size < 64 - used ? size : 64 - used;
    memcpy(sha->block + used, data, take);
    sha->length += take;
    data += take;
    size -= take;
    if (used + take == 64) compress(sha);
  }
}

static void finish(Sha1 *sha) {
  static const uint8_t padding[64] = {0x80};
  uint8_t bits[8];
  for (int i = 0; i < 8; i++) bits[i] = (uint8_t)(sha->length * 8 >> (56 - 8 * i));
  update(sha, padding, 1 + (119 - sha->length % 64) % 64);
  update(sha, bits, 8);
}

int main(int argc, char **argv) {
  int messages = read_arguments(argc, argv);
  static uint8_t pool[POOL];
  for (int i = 0; i < POOL; i++) pool[i] = random_below(256);
  for (int i = 0; i < messages; i++) {
    Sha1 sha = {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}, 0, {0}};
    int start = random_below(POOL - MAX_MESSAGE);
    update(&sha, pool + start, random_skewed(MAX_MESSAGE));
    finish(&sha);
    checksum_bytes(sha.state, sizeof sha.state);
  }
  checksum_print();
}
