// Fills a table with noise from 16 independent random streams. Planted: one loop steps all the
// generators, whose 64 words of state do not fit in the integer registers.
#include <array>
#include <cstdint>
#include <cstdio>
#include <utility>
#include <vector>

constexpr size_t STREAMS = 16, DRAWS = 128;
using Row = std::array<uint64_t, STREAMS>;

struct Generator {
    uint64_t a, b, c, counter;

    uint64_t operator()()
    {
        uint64_t result = a + b + counter++;
        a = b ^ b >> 11;
        b = c * 9;
        c = (c << 24 | c >> 40) + result;
        return result;
    }
};

static Generator seeded(uint64_t seed)
{
    return {seed, seed * 0x9e3779b97f4a7c15, ~seed, seed * seed};
}

// Fills one column of the table for each of the generators.
template <typename... Generators>
static void fill(std::vector<Row> &table, size_t first, Generators... generators)
{
    for (Row &row : table) {
        size_t column = first;
        ((row[column++] = generators()), ...);
    }
}

template <size_t... K>
static void fill_in_groups(std::vector<Row> &table, uint64_t seed, std::index_sequence<K...>)
{
    for (size_t first = 0; first < STREAMS; first += sizeof...(K))
        fill(table, first, seeded(seed + first + K)...);
}

int main()
{
#ifdef FIXED
    constexpr size_t GROUP = 2;
#else
    constexpr size_t GROUP = STREAMS;
#endif
    std::vector<Row> table(DRAWS);
    uint64_t checksum = 0;
    for (uint64_t round = 0; round < 200000; round++) {
        fill_in_groups(table, round * STREAMS, std::make_index_sequence<GROUP>());
        checksum += table[round % DRAWS][round % 7] ^ table.back().back();
    }
    std::printf("%llu\n", static_cast<unsigned long long>(checksum));
}
