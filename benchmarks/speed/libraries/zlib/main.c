// Compresses and restores an archive of SIZE KiB with zlib at its default level.
#include <zlib.h>

#include "inputs.h"

enum { ROUNDS = 2 };

int main(int argc, char **argv) {
  Buffer input = make_archive((size_t)read_arguments(argc, argv) * 1024);
  size_t capacity = compressBound(input.size);
  uint8_t *packed = allocate(capacity, 1), *restored = allocate(input.size, 1);
  uLongf packed_size = 0;
  for (int round = 0; round < ROUNDS; round++) {
    uLongf size = input.size;
    packed_size = capacity;
    require(compress(packed, &packed_size, input.data, input.size) == Z_OK, "compressing");
    require(uncompress(restored, &size, packed, packed_size) == Z_OK, "decompressing");
  }
  require(memcmp(restored, input.data, input.size) == 0, "the round trip");
  checksum_bytes(packed, packed_size);
  checksum_print();
  free(input.data);
  free(packed);
  free(restored);
}
