#include "image.h"

void correct(const Image &from, Image &to, const std::vector<std::uint8_t> &curve)
{
    for (std::size_t y = 0; y < from.height; y++) {
#ifdef FIXED
        const std::size_t width = from.width;
        const std::uint8_t *table = curve.data(), *in = &from.pixels[y * width];
        std::uint8_t *out = &to.at(0, y);
        for (std::size_t x = 0; x < width; x++)
            out[x] = table[in[x]];
#else
        for (std::size_t x = 0; x < from.width; x++)
            to.at(x, y) = curve[from.at(x, y)];
#endif
    }
}
