// Compresses and restores an archive of SIZE KiB with Zstandard at its default level.
#include <zstd.h>

#include "inputs.h"

enum { ROUNDS = 16 };

int main(int argc, char **argv) {
  Buffer input = make_archive((size_t)read_arguments(argc, argv) * 1024);
  size_t capacity = ZSTD_compressBound(input.size);
  uint8_t *packed = allocate(capacity, 1), *restored = allocate(input.size, 1);
  size_t packed_size = 0;
  ZSTD_CCtx *encoder = ZSTD_createCCtx();
  ZSTD_DCtx *decoder = ZSTD_createDCtx();
  require(encoder && decoder, "making contexts");
  for (int round = 0; round < ROUNDS; round++) {
    packed_size = ZSTD_compress2(encoder, packed, capacity, input.data, input.size);
    require(!ZSTD_isError(packed_size), "compressing");
    size_t size = ZSTD_decompressDCtx(decoder, restored, input.size, packed, packed_size);
    require(size == input.size, "decompressing");
  }
  ZSTD_freeCCtx(encoder);
  ZSTD_freeDCtx(decoder);
  require(memcmp(restored, input.data, input.size) == 0, "the round trip");
  checksum_bytes(packed, packed_size);
  checksum_print();
  free(input.data);
  free(packed);
  free(restored);
}
