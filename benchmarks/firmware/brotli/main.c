/* Unpack a stream at once and in pieces, and reject a truncated copy. */
#include <string.h>

#include "brotli/decode.h"
#include "packed.h"
#include "runtime.h"

enum { SIZE = 1500 };
static uint8_t text[SIZE], unpacked[SIZE];

int main(void) {
    size_t size = SIZE;
    sample_text(text, SIZE);
    CHECK(BrotliDecoderDecompress(sizeof packed, packed, &size, unpacked));
    CHECK(size == SIZE && !memcmp(text, unpacked, SIZE));
    CHECK(!BrotliDecoderDecompress(sizeof packed / 2, packed, &size, unpacked));

    BrotliDecoderState *decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    const uint8_t *input = packed;
    uint8_t *output = memset(unpacked, 0, SIZE);
    size_t room = SIZE;
    CHECK(decoder);
    while (input < packed + sizeof packed) {
        size_t piece = 1;
        CHECK(BrotliDecoderDecompressStream(decoder, &piece, &input, &room, &output, NULL));
    }
    CHECK(BrotliDecoderIsFinished(decoder) && !memcmp(text, unpacked, SIZE));
    digest(unpacked, SIZE);
    digest_string(BrotliDecoderErrorString(BrotliDecoderGetErrorCode(decoder)));
    BrotliDecoderDestroyInstance(decoder);
    return report();
}
