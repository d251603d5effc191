// Measures how far a rolling set of prices strays from a target. Planted: std::accumulate adds the
// squared deviations in order, as one serial chain of floating-point additions.
#include <cmath>
#include <cstdio>
#include <functional>
#include <numeric>
#include <vector>

static double mean_square(const std::vector<double> &prices, double target)
{
    auto square = [target](double price) { return (price - target) * (price - target); };
#ifdef FIXED
    double sum = std::transform_reduce(prices.begin(), prices.end(), 0.0, std::plus<>(), square);
#else
    double sum = std::accumulate(prices.begin(), prices.end(), 0.0,
                                 [&](double total, double price) { return total + square(price); });
#endif
    return sum / prices.size();
}

int main()
{
    std::vector<double> prices;
    for (int i = 0; i < 3000; i++)
        prices.push_back(100 + 8 * std::sin(0.01 * i) + i % 5);

    double checksum = 0;
    for (unsigned tick = 0; tick < 170000; tick++) {
        prices[tick % prices.size()] = 95 + tick % 13;
        checksum += std::sqrt(mean_square(prices, 100 + tick % 3));
    }
    std::printf("%.8g\n", checksum);
}
