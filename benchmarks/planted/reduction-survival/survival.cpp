#include "survival.h"

#include <functional>
#include <numeric>

double survival(const std::vector<double> &risks, double load)
{
    auto holds = [load](double risk) { return 1 - risk * load; };
#ifdef FIXED
    return std::transform_reduce(risks.begin(), risks.end(), 1.0, std::multiplies<>(), holds);
#else
    double chance = 1;
    for (double risk : risks)
        chance *= holds(risk);
    return chance;
#endif
}
