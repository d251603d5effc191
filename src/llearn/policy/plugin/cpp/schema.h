// The features of schema.def as structs, and as vectors in the order that a policy's models expect.

namespace {

struct FunctionFeatures {
#define FUNCTION_FEATURE(Name) double Name = 0;
#include "schema.def"

  std::vector<double> values() const {
    return {
#define FUNCTION_FEATURE(Name) Name,
#include "schema.def"
    };
  }
};

struct CalleeFeatures {
  FunctionFeatures Callee;
#define CALL_FEATURE(Name) double Name = 0;
#include "schema.def"

  std::vector<double> values() const {
    return {
#define FUNCTION_FEATURE(Name) Callee.Name,
#define CALL_FEATURE(Name) Name,
#include "schema.def"
    };
  }
};

struct RangeFeatures {
#define RANGE_FEATURE(Name) double Name = 0;
#include "schema.def"

  std::vector<double> values() const {
    return {
#define RANGE_FEATURE(Name) Name,
#include "schema.def"
    };
  }
};

constexpr StringLiteral FunctionFeatureNames[] = {
#define FUNCTION_FEATURE(Name) #Name,
#include "schema.def"
};
constexpr StringLiteral CalleeFeatureNames[] = {
#define FUNCTION_FEATURE(Name) #Name,
#define CALL_FEATURE(Name) #Name,
#include "schema.def"
};
constexpr StringLiteral RangeFeatureNames[] = {
#define RANGE_FEATURE(Name) #Name,
#include "schema.def"
};
constexpr StringLiteral SlotFeatureNames[] = {
#define SLOT_FEATURE(Name) #Name,
#include "schema.def"
};

/// Rearranges one kind of features from the schema's order into the policy's.
class FeatureOrder {
public:
  FeatureOrder(StringRef Kind, ArrayRef<StringLiteral> Known) {
    Node Stored = wholePolicy()["features"][Kind];
    for (size_t Index = 0; Index < Stored.size(); ++Index) {
      StringRef Name = Stored.at(Index).text();
      if (!is_contained(Known, Name))
        reportFatalUsageError("llearn: " + Twine(PolicyPath) + " needs the feature " + Name +
                              ". Upgrade llearn.");
      Places.push_back(find(Known, Name) - Known.begin());
    }
  }

  std::vector<double> operator()(ArrayRef<double> Values) const {
    if (Places.empty())
      return Values.vec();
    std::vector<double> Ordered;
    for (size_t Place : Places)
      Ordered.push_back(Values[Place]);
    return Ordered;
  }

private:
  std::vector<size_t> Places;
};

struct FeatureOrders {
  FeatureOrder OfFunction{"function", FunctionFeatureNames}, OfCallee{"callee", CalleeFeatureNames},
      OfRange{"range", RangeFeatureNames}, OfSlot{"slot", SlotFeatureNames};
};

const FeatureOrders &policyOrder() {
  static const FeatureOrders Orders;
  return Orders;
}

} // namespace
