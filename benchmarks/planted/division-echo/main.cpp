// Adds an echo to fixed-point audio with a circular delay line. Planted: the line's position wraps
// by a remainder, and each remainder waits for the one before it.
#include <cstdint>
#include <cstdio>
#include <vector>

class Echo {
public:
    explicit Echo(unsigned delay) : line_(delay), delay_(delay) {}

    int16_t process(int16_t dry)
    {
        int16_t wet = dry + (line_[position_] >> 1);
        line_[position_] = wet;
#ifdef FIXED
        position_ = (position_ == 0 ? delay_ : position_) - 1;
#else
        position_ = (position_ + delay_ - 1) % delay_;
#endif
        return wet;
    }

private:
    std::vector<int16_t> line_;
    unsigned delay_, position_ = 0;
};

int main()
{
    std::vector<int16_t> clip(6000);
    for (int i = 0; i < int(clip.size()); i++)
        clip[i] = i * 377 % 16000 - 8000;

    long checksum = 0;
    for (unsigned delay = 300; delay < 2500; delay++) {
        Echo echo(delay);
        for (int repeat = 0; repeat < 8; repeat++)
            for (int16_t sample : clip)
                checksum += echo.process(sample);
    }
    std::printf("%ld\n", checksum);
}
