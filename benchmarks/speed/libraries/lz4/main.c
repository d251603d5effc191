// Compresses and restores an archive of SIZE KiB with LZ4's default block compressor.
#include <lz4.h>

#include "inputs.h"

enum { ROUNDS = 50 };

int main(int argc, char **argv) {
  Buffer input = make_archive((size_t)read_arguments(argc, argv) * 1024);
  size_t capacity = LZ4_compressBound(input.size);
  uint8_t *packed = allocate(capacity, 1), *restored = allocate(input.size, 1);
  int packed_size = 0;
  for (int round = 0; round < ROUNDS; round++) {
    packed_size = LZ4_compress_default((char *)input.data, (char *)packed, input.size, capacity);
    require(packed_size > 0, "compressing");
    int size = LZ4_decompress_safe((char *)packed, (char *)restored, packed_size, input.size);
    require(size == (int)input.size, "decompressing");
  }
  require(memcmp(restored, input.data, input.size) == 0, "the round trip");
  checksum_bytes(packed, packed_size);
  checksum_print();
  free(input.data);
  free(packed);
  free(restored);
}
