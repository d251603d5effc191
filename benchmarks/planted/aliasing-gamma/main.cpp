// Applies a gamma curve to a grey image. Planted: a store of a byte may change any object, so the
// images' sizes and data pointers are loaded again for every pixel.
#include <cmath>
#include <cstdio>

#include "image.h"

int main()
{
    const std::size_t width = 160, height = 72, size = width * height;
    Image from{width, height, std::vector<std::uint8_t>(size)}, to = from;
    for (std::size_t i = 0; i < size; i++)
        from.pixels[i] = std::uint8_t(i * 7 + i / width * 13);

    std::vector<std::uint8_t> curve(256);
    for (int i = 0; i < 256; i++)
        curve[i] = std::uint8_t(255 * std::pow(i / 255.0, 1 / 2.2) + 0.5);

    unsigned long checksum = 0;
    for (std::size_t frame = 0; frame < 20000; frame++) {
        correct(from, to, curve);
        checksum += to.pixels[frame % size];
    }
    std::printf("%lu\n", checksum);
}
