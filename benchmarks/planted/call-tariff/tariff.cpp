#include "tariff.h"

long revenue(const Plan &tariff, const std::vector<int> &usage)
{
    long total = 0;
    for (int units : usage)
        total += tariff.price(units);
    return total;
}
