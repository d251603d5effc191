// Compresses and restores an archive of SIZE KiB with Brotli at its default quality.
#include <brotli/decode.h>
#include <brotli/encode.h>

#include "inputs.h"

int main(int argc, char **argv) {
  Buffer input = make_archive((size_t)read_arguments(argc, argv) * 1024);
  size_t capacity = BrotliEncoderMaxCompressedSize(input.size);
  uint8_t *packed = allocate(capacity, 1), *restored = allocate(input.size, 1);
  size_t packed_size = capacity, size = input.size;
  require(BrotliEncoderCompress(BROTLI_DEFAULT_QUALITY, BROTLI_DEFAULT_WINDOW, BROTLI_DEFAULT_MODE,
                                input.size, input.data, &packed_size, packed),
          "compressing");
  BrotliDecoderResult result = BrotliDecoderDecompress(packed_size, packed, &size, restored);
  require(result == BROTLI_DECODER_RESULT_SUCCESS, "decompressing");
  require(memcmp(restored, input.data, input.size) == 0, "the round trip");
  checksum_bytes(packed, packed_size);
  checksum_print();
  free(input.data);
  free(packed);
  free(restored);
}
