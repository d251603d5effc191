/* Decode a lossless and a lossy picture, at once and as their bytes arrive. */
#include <stdlib.h>
#include <string.h>

#include "pictures.h"
#include "runtime.h"
#include "src/webp/decode.h"

enum { SIDE = 24, BYTES = SIDE * SIDE * 4 };

static void check_pixels(const uint8_t *pixel, int tolerance) {
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++, pixel += 4) {
            CHECK(abs(pixel[0] - 8 * x) <= tolerance && abs(pixel[1] - 8 * y) <= tolerance);
            CHECK(abs(pixel[2] - 4 * (x + y)) <= tolerance && pixel[3] == 255 - x);
        }
    }
}

static void decode(const uint8_t *file, size_t size, int tolerance) {
    static uint8_t again[BYTES];
    WebPBitstreamFeatures features;
    int width, height;
    CHECK(WebPGetFeatures(file, size, &features) == VP8_STATUS_OK && features.has_alpha);
    CHECK(!WebPDecodeRGBA(file, size / 2, &width, &height));
    uint8_t *pixels = WebPDecodeRGBA(file, size, &width, &height);
    CHECK(pixels && width == SIDE && height == SIDE);
    check_pixels(pixels, tolerance);
    digest(pixels, BYTES);

    WebPIDecoder *decoder = WebPINewRGB(MODE_RGBA, again, BYTES, SIDE * 4);
    VP8StatusCode status = VP8_STATUS_SUSPENDED;
    for (size_t at = 0; at < size && status == VP8_STATUS_SUSPENDED; at += 16)
        status = WebPIAppend(decoder, file + at, size - at < 16 ? size - at : 16);
    CHECK(status == VP8_STATUS_OK && !memcmp(pixels, again, BYTES));
    WebPIDelete(decoder);
    WebPFree(pixels);
}

int main(void) {
    decode(lossless, sizeof lossless, 0);
    decode(lossy, sizeof lossy, 24);
    return report();
}
