// Packs variable-length codes into a byte stream. Planted: a store of a byte may change the
// writer's own members, so its bit buffer, count and cursor go through memory for every code.
#include <cstdio>

#include "writer.h"

int main()
{
    std::vector<Code> codes;
    for (unsigned i = 0; i < 1024; i++) {
        unsigned length = 3 + i % 6;
        codes.push_back({uint16_t(i * 2654435761u >> (32 - length)), uint16_t(length)});
    }

    std::vector<uint8_t> packet(codes.size());
    unsigned long checksum = 0;
    for (unsigned round = 0; round < 200000; round++) {
        codes[round % codes.size()].bits ^= 1;
        BitWriter writer{packet.data()};
        writer.write(codes);
        checksum += packet[round % (writer.cursor - packet.data())];
    }
    std::printf("%lu\n", checksum);
}
