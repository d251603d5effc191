// Adds up the customers' bills under many tariffs. Planted: the loop sees only the tariff's base
// class, so every bill takes a virtual call.
#include <cstdio>

#include "tariff.h"

int main()
{
    std::vector<int> usage;
    for (int customer = 0; customer < 4000; customer++)
        usage.push_back(customer * 7919 % 650);

    long checksum = 0;
    for (int fee = 0; fee < 500; fee++)
        for (int rate = 1; rate <= 100; rate++)
            checksum += revenue(MeteredTariff(fee, rate), usage);
    std::printf("%ld\n", checksum);
}
