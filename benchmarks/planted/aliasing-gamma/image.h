#include <cstddef>
#include <cstdint>
#include <vector>

struct Image {
    std::size_t width, height;
    std::vector<std::uint8_t> pixels;

    std::uint8_t &at(std::size_t x, std::size_t y) { return pixels[y * width + x]; }
    std::uint8_t at(std::size_t x, std::size_t y) const { return pixels[y * width + x]; }
};

void correct(const Image &from, Image &to, const std::vector<std::uint8_t> &curve);
