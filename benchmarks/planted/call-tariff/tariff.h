#include <vector>

struct Tariff {
    virtual ~Tariff() = default;
    virtual long price(int units) const = 0;
};

struct MeteredTariff final : Tariff {
    MeteredTariff(long fee, long rate) : fee(fee), rate(rate) {}
    long price(int units) const override { return fee + rate * units; }

    long fee, rate;
};

struct FlatTariff final : Tariff {
    explicit FlatTariff(long fee) : fee(fee) {}
    long price(int) const override { return fee; }

    long fee;
};

#ifdef FIXED
using Plan = MeteredTariff;
#else
using Plan = Tariff;
#endif

long revenue(const Plan &tariff, const std::vector<int> &usage);
