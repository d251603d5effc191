// Compresses and restores an archive of SIZE KiB with liblzma at its default preset.
#include <lzma.h>

#include "inputs.h"

int main(int argc, char **argv) {
  Buffer input = make_archive((size_t)read_arguments(argc, argv) * 1024);
  size_t capacity = lzma_stream_buffer_bound(input.size);
  uint8_t *packed = allocate(capacity, 1), *restored = allocate(input.size, 1);
  size_t packed_size = 0, consumed = 0, size = 0;
  uint64_t memory_limit = UINT64_MAX;
  lzma_ret result = lzma_easy_buffer_encode(LZMA_PRESET_DEFAULT, LZMA_CHECK_CRC64, NULL, input.data,
                                            input.size, packed, &packed_size, capacity);
  require(result == LZMA_OK, "compressing");
  result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &consumed, packed_size,
                                     restored, &size, input.size);
  require(result == LZMA_OK, "decompressing");
  require(memcmp(restored, input.data, input.size) == 0, "the round trip");
  checksum_bytes(packed, packed_size);
  checksum_print();
  free(input.data);
  free(packed);
  free(restored);
}
