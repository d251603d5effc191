/* Unpack a frame at once and in pieces, and reject damaged copies. */
#include <string.h>

#include "packed.h"
#include "runtime.h"
#include "zstd.h"

enum { SIZE = 1500 };
static char text[SIZE], unpacked[SIZE];

int main(void) {
    ZSTD_DCtx *context = ZSTD_createDCtx();
    sample_text(text, SIZE);
    CHECK(context && ZSTD_getFrameContentSize(packed, sizeof packed) == SIZE);
    CHECK(ZSTD_decompressDCtx(context, unpacked, SIZE, packed, sizeof packed) == SIZE);
    CHECK(!memcmp(text, unpacked, SIZE));

    ZSTD_inBuffer input = {packed};
    ZSTD_outBuffer output = {memset(unpacked, 0, SIZE), SIZE};
    CHECK(!ZSTD_isError(ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, 16)));
    for (input.size = 1; input.size <= sizeof packed; input.size++)
        CHECK(!ZSTD_isError(ZSTD_decompressStream(context, &output, &input)));
    CHECK(output.pos == SIZE && !memcmp(text, unpacked, SIZE));
    digest(unpacked, SIZE);

    for (size_t at = 0; at < sizeof packed; at += 23) {
        packed[at] ^= 0x55;
        CHECK(ZSTD_isError(ZSTD_decompressDCtx(context, unpacked, SIZE, packed, sizeof packed)));
        packed[at] ^= 0x55;
    }
    ZSTD_freeDCtx(context);
    return report();
}
