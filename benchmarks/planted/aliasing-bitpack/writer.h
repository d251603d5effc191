#include <cstdint>
#include <vector>

struct Code {
    uint16_t bits, length; // The length is at most 8.
};

struct BitWriter {
    uint8_t *cursor;
    uint32_t buffer = 0, pending = 0;

    void write(const std::vector<Code> &codes);
};
