// Encodes and decodes photographs SIZE pixels wide as lossy WebP at the default quality, and a
// thumbnail as lossless WebP.
#include "inputs.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

enum { PHOTOS = 2, DEFAULT_QUALITY = 75 };

static void round_trip(int width, int lossless) {
  int height = width * 3 / 4 + 1;
  uint8_t *photo = make_photo(width, height), *packed;
  size_t size = lossless ? WebPEncodeLosslessRGB(photo, width, height, 3 * width, &packed)
                         : WebPEncodeRGB(photo, width, height, 3 * width, DEFAULT_QUALITY, &packed);
  require(size > 0, "encoding");
  uint8_t *restored = WebPDecodeRGB(packed, size, &width, &height);
  require(restored != NULL, "decoding");
  size_t bytes = (size_t)3 * width * height;
  require(!lossless || memcmp(photo, restored, bytes) == 0, "the round trip");
  checksum_bytes(packed, size);
  checksum_bytes(restored, bytes);
  WebPFree(packed);
  WebPFree(restored);
  free(photo);
}

int main(int argc, char **argv) {
  int width = read_arguments(argc, argv);
  for (int i = 0; i < PHOTOS; i++) round_trip(width, 0);
  round_trip(width / 4 + 1, 1);
  checksum_print();
}
