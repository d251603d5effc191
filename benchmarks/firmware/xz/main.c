/* Pack data as raw LZMA2, behind a branch filter and a delta filter, and unpack it in pieces. */
#include <string.h>

#include "lzma.h"
#include "runtime.h"

enum { SIZE = 6000, CHUNK = 500 };
static uint8_t text[SIZE], packed[SIZE], unpacked[SIZE + CHUNK];

static void round_trip(uint32_t preset, lzma_filter first) {
    lzma_options_lzma options;
    CHECK(!lzma_lzma_preset(&options, preset));
    options.dict_size = 8192;
    lzma_filter filters[] = {first, {LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN}};
    size_t size = 0;
    CHECK(lzma_raw_buffer_encode(filters, NULL, text, SIZE, packed, &size, SIZE) == LZMA_OK);
    digest_number(lzma_crc32(packed, size, 0));

    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_raw_decoder(&stream, filters);
    stream.next_in = packed;
    stream.avail_in = size;
    stream.next_out = memset(unpacked, 0, SIZE);
    while (status == LZMA_OK) {
        stream.avail_out = CHUNK;
        status = lzma_code(&stream, LZMA_RUN);
    }
    CHECK(status == LZMA_STREAM_END && stream.total_out == SIZE && !memcmp(text, unpacked, SIZE));
    lzma_end(&stream);
}

int main(void) {
    lzma_options_delta delta = {.type = LZMA_DELTA_TYPE_BYTE, .dist = 2};
    sample_text(text, SIZE);
    round_trip(1, (lzma_filter){LZMA_FILTER_DELTA, &delta});
    round_trip(6, (lzma_filter){LZMA_FILTER_ARMTHUMB});
    return report();
}
