// Averages over a range of loads the chance that a machine of many parts keeps working. Planted:
// the product of the parts' chances is one serial chain of multiplications.
#include <cstdio>

#include "survival.h"

int main()
{
    std::vector<double> risks;
    for (int part = 0; part < 3000; part++)
        risks.push_back(1e-6 * (1 + part * 31 % 97));

    const int steps = 180000;
    double total = 0;
    for (int step = 0; step < steps; step++)
        total += survival(risks, 0.5 + 1e-5 * step);
    std::printf("%.6f\n", total / steps);
}
