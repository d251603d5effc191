#include <vector>

// The chance that no part fails, when each part's risk grows in proportion to the load.
double survival(const std::vector<double> &risks, double load);
