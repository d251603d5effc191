// SPDX-License-Identifier: Apache-2.0
// A program over the kernels, for the guides to link, profile and time. Its argument is the number
// of rounds. It prints a checksum of every result, so that no work can be optimised away.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "kernels.h"

namespace text {
unsigned edit_distance(std::string_view from, std::string_view to);
}

constexpr size_t side = 128;
static uint8_t bytes[1 << 17];
static float image[side * side], blurred[side * side];
static node nodes[1000];

int main(int argc, char **argv) {
  int rounds = argc > 1 ? std::atoi(argv[1]) : 1;
  for (size_t i = 0; i < std::size(bytes); i++)
    bytes[i] = i * i >> 3;
  for (size_t i = 0; i < std::size(image); i++)
    image[i] = bytes[i];
  for (size_t i = 1; i < std::size(nodes); i++)
    nodes[i - 1] = {&nodes[i], bytes[i]};

  std::string_view letters(reinterpret_cast<const char *>(bytes), 200);
  uint32_t state[16] = {1};
  uint64_t checksum = 0;
  for (int round = 0; round < rounds; round++) {
    bytes[round % std::size(bytes)]++;
    blur(blurred, image, side, side);
    stir(state, 1000);
    checksum += hash_bytes(bytes, std::size(bytes)) + count_bits(bytes, 10000) + sum_list(nodes);
    checksum += text::edit_distance(letters.substr(0, 100), letters.substr(100));
    checksum += state[0] + static_cast<uint64_t>(blurred[side + 1]);
  }
  std::printf("%016" PRIx64 "\n", checksum);
}
