/* Compress a log as single blocks, as linked blocks and at a high level, and read it back. */
#include <string.h>

#include "lz4.h"
#include "lz4hc.h"
#include "runtime.h"

enum { SIZE = 12000, CHUNK = 1000 };
static char text[SIZE], packed[LZ4_COMPRESSBOUND(SIZE)], unpacked[SIZE];

static void read_block(int packed_size, int size) {
    CHECK(packed_size > 0);
    memset(unpacked, 0, SIZE);
    CHECK(LZ4_decompress_safe(packed, unpacked, packed_size, SIZE) == size);
    CHECK(!memcmp(text, unpacked, size));
    CHECK(LZ4_decompress_safe(packed, unpacked, packed_size - 1, SIZE) < 0);
    CHECK(LZ4_decompress_safe_partial(packed, unpacked, packed_size, 100, SIZE) == 100);
    digest(packed, packed_size);
}

static void linked_blocks(void) {
    LZ4_stream_t *writer = LZ4_createStream();
    LZ4_streamDecode_t *reader = LZ4_createStreamDecode();
    /* The spare byte keeps it apart from the text. LZ4 packs differently if the two touch. */
    static char dictionary[CHUNK + 1];
    CHECK(writer && reader);
    sample_text(dictionary, CHUNK);
    CHECK(LZ4_loadDict(writer, dictionary, CHUNK) == CHUNK);
    CHECK(LZ4_setStreamDecode(reader, dictionary, CHUNK));
    memset(unpacked, 0, SIZE);
    for (int at = 0; at < SIZE; at += CHUNK) {
        int size = LZ4_compress_fast_continue(writer, text + at, packed, CHUNK, sizeof packed, 1);
        CHECK(LZ4_decompress_safe_continue(reader, packed, unpacked + at, size, CHUNK) == CHUNK);
        digest(packed, size);
    }
    CHECK(!memcmp(text, unpacked, SIZE));
    LZ4_freeStream(writer);
    LZ4_freeStreamDecode(reader);
}

int main(void) {
    sample_text(text, SIZE);
    read_block(LZ4_compress_default(text, packed, SIZE, sizeof packed), SIZE);
    read_block(LZ4_compress_fast(text, packed, SIZE, SIZE, 8), SIZE);
    int taken = SIZE;
    int page_size = LZ4_compress_destSize(text, packed, &taken, 512);
    read_block(page_size, taken);
    for (int level = 4; level <= 10; level += 6)
        read_block(LZ4_compress_HC(text, packed, SIZE, sizeof packed, level), SIZE);
    linked_blocks();
    return report();
}
