#include "writer.h"

void BitWriter::write(const std::vector<Code> &codes)
{
#ifdef FIXED
    BitWriter state = *this;
#else
    BitWriter &state = *this;
#endif
    for (Code code : codes) {
        state.buffer |= uint32_t(code.bits) << state.pending;
        state.pending += code.length;
        if (state.pending >= 8) {
            *state.cursor++ = state.buffer;
            state.buffer >>= 8;
            state.pending -= 8;
        }
    }
#ifdef FIXED
    *this = state;
#endif
}
