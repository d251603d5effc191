/* Compress a log in one call and as a stream with a dictionary, and read both back. */
#include <string.h>

#include "runtime.h"
#include "zlib.h"

enum { SIZE = 12000, CHUNK = 500 };
static Bytef text[SIZE], packed[SIZE + 500], unpacked[SIZE];
static const Bytef dictionary[] = "sensor pump valve is open";

static void whole(int level) {
    uLongf packed_size = sizeof packed, size = SIZE;
    CHECK(compressBound(SIZE) <= sizeof packed);
    CHECK(compress2(packed, &packed_size, text, SIZE, level) == Z_OK);
    CHECK(uncompress(unpacked, &size, packed, packed_size) == Z_OK);
    CHECK(size == SIZE && !memcmp(text, unpacked, SIZE));
    digest(packed, packed_size);
    packed[packed_size / 2] ^= 0x55;
    CHECK(uncompress(unpacked, &size, packed, packed_size) != Z_OK);
}

static uLong write_stream(int strategy) {
    z_stream stream = {.next_in = text, .next_out = packed, .avail_out = sizeof packed};
    CHECK(deflateInit2(&stream, 1, Z_DEFLATED, 11, 4, Z_DEFAULT_STRATEGY) == Z_OK);
    CHECK(deflateSetDictionary(&stream, dictionary, sizeof dictionary) == Z_OK);
    while (stream.next_in < text + SIZE - CHUNK) {
        stream.avail_in = CHUNK;
        CHECK(deflate(&stream, Z_SYNC_FLUSH) == Z_OK);
        if (stream.next_in == text + 4 * CHUNK)
            CHECK(deflateParams(&stream, 7, strategy) == Z_OK);
    }
    stream.avail_in = text + SIZE - stream.next_in;
    CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    CHECK(deflateEnd(&stream) == Z_OK);
    return stream.total_out;
}

static void read_stream(uLong size) {
    z_stream stream = {.next_in = packed, .avail_in = size, .next_out = unpacked};
    CHECK(inflateInit2(&stream, 11) == Z_OK);
    int status;
    do {
        stream.avail_out = CHUNK;
        status = inflate(&stream, Z_NO_FLUSH);
        if (status == Z_NEED_DICT)
            status = inflateSetDictionary(&stream, dictionary, sizeof dictionary);
    } while (status == Z_OK);
    CHECK(status == Z_STREAM_END && stream.adler == adler32(1, text, SIZE));
    CHECK(inflateEnd(&stream) == Z_OK && !memcmp(text, unpacked, SIZE));
}

int main(void) {
    sample_text(text, SIZE);
    for (int level = 0; level <= 9; level += 3)
        whole(level);
    for (int strategy = Z_DEFAULT_STRATEGY; strategy <= Z_FIXED; strategy++) {
        uLong size = write_stream(strategy);
        read_stream(size);
        digest(packed, size);
    }
    return report();
}
