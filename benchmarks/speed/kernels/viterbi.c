// Sends SIZE frames through a noisy channel under a rate-1/2 convolutional code of constraint
// length 7, and decodes them with a soft-decision Viterbi decoder.
#include "random.h"

enum { STATES = 64, TAIL = 6, PAYLOAD = 1024, STEPS = PAYLOAD + TAIL };

// The two output bits for each content of the shift register.
static uint8_t outputs[2 * STATES];

static int parity(int x) {
  int odd = 0;
  for (; x; x >>= 1) odd ^= x & 1;
  return odd;
}

static uint8_t transmit(int bit) {
  uint32_t noise = random_bits();
  int level = (bit ? 176 : 80) + ((int)(noise >> 24) + (int)(noise >> 16 & 255) - 255) / 3;
  return level < 0 ? 0 : level > 255 ? 255 : level;
}

static void encode(const uint8_t *bits, uint8_t received[][2]) {
  int shift = 0;
  for (int t = 0; t < STEPS; t++) {
    shift = (shift << 1 | (t < PAYLOAD ? bits[t] : 0)) % (2 * STATES);
    received[t][0] = transmit(outputs[shift] >> 1);
    received[t][1] = transmit(outputs[shift] & 1);
  }
}

static int decode(uint8_t received[][2], uint8_t *bits) {
  static uint8_t decisions[STEPS][STATES];
  int cost[STATES], next[STATES];
  for (int s = 0; s < STATES; s++) cost[s] = s ? 1 << 20 : 0;
  for (int t = 0; t < STEPS; t++) {
    int a = received[t][0], b = received[t][1];
    int branch[4] = {a + b, a + 255 - b, 255 - a + b, 510 - a - b};
    for (int s = 0; s < STATES; s++) {
      int low = cost[s / 2] + branch[outputs[s]];
      int high = cost[(s + STATES) / 2] + branch[outputs[s + STATES]];
      decisions[t][s] = high < low;
      next[s] = high < low ? high : low;
    }
    memcpy(cost, next, sizeof cost);
  }
  for (int t = STEPS - 1, state = 0; t >= 0; t--) {
    if (t < PAYLOAD) bits[t] = state & 1;
    state = (state + decisions[t][state] * STATES) / 2;
  }
  return cost[0];
}

int main(int argc, char **argv) {
  int frames = read_arguments(argc, argv);
  for (int i = 0; i < 2 * STATES; i++) outputs[i] = parity(i & 0171) << 1 | parity(i & 0133);
  for (int frame = 0; frame < frames; frame++) {
    uint8_t sent[PAYLOAD], decoded[PAYLOAD], received[STEPS][2];
    for (int i = 0; i < PAYLOAD; i++) sent[i] = random_below(2);
    encode(sent, received);
    checksum_add(decode(received, decoded));
    checksum_bytes(decoded, sizeof decoded);
  }
  checksum_print();
}
