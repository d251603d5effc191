// The policy file, as the plugin reads it. policy/plan.py describes the format, and checks it.

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace {
using namespace llvm;

cl::opt<std::string> PolicyPath("llearn-policy", cl::desc("The policy to apply"));
cl::opt<std::string> PolicyDigest("llearn-digest", cl::desc("Changes the command with the policy"));

/// A place in a JSON value. Looking up what is missing gives an empty node, and no error.
struct Node {
  const json::Value *Value = nullptr;

  explicit operator bool() const { return Value; }
  Node operator[](StringRef Key) const {
    return {Value && Value->getAsObject() ? Value->getAsObject()->get(Key) : nullptr};
  }
  Node at(size_t Index) const {
    return {Index < size() ? &(*Value->getAsArray())[Index] : nullptr};
  }
  size_t size() const { return Value && Value->getAsArray() ? Value->getAsArray()->size() : 0; }
  double number() const { return Value ? Value->getAsNumber().value_or(0) : 0; }
  StringRef text() const { return Value ? Value->getAsString().value_or("") : ""; }

  /// Takes the node for the weights of a linear model, and applies it.
  double dot(ArrayRef<double> Features) const {
    double Sum = 0;
    for (size_t Index = 0; Index < std::min(size(), Features.size()); ++Index)
      Sum += at(Index).number() * Features[Index];
    return Sum;
  }

  /// Takes the node for a list of trees, each a number or [feature, threshold, at most, above],
  /// and adds up their predictions.
  double predict(ArrayRef<double> Features) const {
    double Sum = 0;
    for (size_t Index = 0; Index < size(); ++Index) {
      Node Tree = at(Index);
      while (Tree.size() && size_t(Tree.at(0).number()) < Features.size())
        Tree = Tree.at(Features[Tree.at(0).number()] <= Tree.at(1).number() ? 2 : 3);
      Sum += Tree.number();
    }
    return Sum;
  }
};

/// Of a list of choices, each a verb and its object, the objects of those that have this verb.
SmallVector<StringRef> chosen(Node Choices, StringRef Verb) {
  SmallVector<StringRef> Objects;
  for (size_t Index = 0; Index < Choices.size(); ++Index)
    if (auto [Own, Object] = Choices.at(Index).text().split(' '); Own == Verb)
      Objects.push_back(Object);
  return Objects;
}

bool hasChoice(Node Choices, StringRef Choice) {
  return any_of(seq(Choices.size()), [&](size_t Index) { return Choices.at(Index).text() == Choice; });
}

/// The policy is read once, and never changed.
Node wholePolicy() {
  static const json::Value Whole = []() -> json::Value {
    if (PolicyPath.empty())
      return nullptr;
    auto File = MemoryBuffer::getFile(PolicyPath);
    auto Parsed = File ? json::parse((*File)->getBuffer().ltrim("\xEF\xBB\xBF"))
                       : errorCodeToError(File.getError());
    if (!Parsed)
      reportFatalUsageError("llearn: " + Twine(PolicyPath) + ": " + toString(Parsed.takeError()));
    return std::move(*Parsed);
  }();
  return {&Whole};
}

/// The option whose forest predicts the greatest saving, if any predicts one.
Node bestOption(Node Options, ArrayRef<double> Features) {
  Node Best;
  double Least = 0;
  for (size_t Index = 0; Index < Options.size(); ++Index)
    if (double Change = Options.at(Index)["forest"].predict(Features); Change < Least)
      Best = Options.at(Index), Least = Change;
  return Best;
}

} // namespace
