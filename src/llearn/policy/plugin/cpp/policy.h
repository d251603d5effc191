// The policy file, as the plugin reads it. policy/file.py describes the format, and checks it.

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Passes/OptimizationLevel.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

namespace {
using namespace llvm;

cl::opt<std::string> PolicyPath("llearn-policy", cl::desc("The policy to apply"));
cl::opt<std::string> PolicyDigest("llearn-digest", cl::desc("Changes the command with the policy"));
cl::opt<std::string> ReportPath("llearn-report", cl::desc("Where to say what happened"));

/// A JSON value in which whatever is missing is null.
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

  /// As a linear model.
  double dot(ArrayRef<double> Features) const {
    double Sum = 0;
    for (size_t Index = 0; Index < std::min(size(), Features.size()); ++Index)
      Sum += at(Index).number() * Features[Index];
    return Sum;
  }

  /// As a forest. A tree is a number, or [feature, threshold, at most, above].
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

/// The part of the policy that applies to the module at hand.
Node Plan;

/// Adds a line of JSON to the report. Forked trials share the file, so nothing is buffered.
void report(std::initializer_list<json::Value> Line) {
  if (ReportPath.empty())
    return;
  static std::error_code Error;
  // A trial's process may be the first to open it, and must not be the last to empty it.
  static raw_fd_ostream Stream(ReportPath, Error, sys::fs::OF_Append);
  (Stream << json::Value(Line) << '\n').flush();
}

std::string nameOf(const Function &F) { return json::fixUTF8(F.getName()); }

/// Takes the plan for this file, or for every file, or else says why there is none to be had.
void choosePlan(const Module &M, OptimizationLevel Level, bool IsLTO) {
  std::string File = json::fixUTF8(sys::path::filename(M.getSourceFileName()));
  std::string Signature = utohexstr(StructuralHash(M) + M.getPICLevel() + 4 * M.getPIELevel());
  std::string Mode = (M.getTargetTriple().getArchName() + " -O").str();
  Mode += Level.getSizeLevel() ? " sz"[Level.getSizeLevel()] : '0' + Level.getSpeedupLevel();
  report({"module", File, Signature, Mode});

  Node Policy = wholePolicy(), Plans = Policy["plans"];
  size_t BestMatch = 0;
  Plan = {};
  for (size_t Index = 0; Index < Plans.size(); ++Index) {
    Node Each = Plans.at(Index);
    if (Each["file"] && Each["file"].text() != File)
      continue;
    // Files of one name are told apart by their code or, after an edit, by their functions.
    size_t Match = 1 + M.size() * (Each["signature"].text() == Signature);
    for (const Function &F : M)
      Match += !F.isDeclaration() && (Each["inline"][F.getName()] || Each["allocate"][F.getName()]);
    if (Match > BestMatch)
      Plan = Each, BestMatch = Match;
  }

  StringRef Made = Policy["llvm"].text(), Source = M.getSourceFileName();
  if (Policy["format"] &&
      (Policy["format"].number() != 1 || Made.split('.').first != itostr(LLVM_VERSION_MAJOR)))
    reportFatalUsageError("llearn: " + Twine(PolicyPath) + " is for another llearn or for LLVM " +
                          Made + ". Make it again.");
  StringRef Wanted = Plan["mode"].text(), Goal = Policy["goal"].text();
  bool Fits = !Wanted.empty()  ? Wanted == Mode
              : Goal == "size" ? Level.getSizeLevel()
                               : Level != OptimizationLevel::O0;
  std::string Warning;
  if (Plan && IsLTO)
    Warning = "The policy does nothing under link-time optimisation. Build without -flto.";
  else if (Plan && !Fits && !Goal.empty())
    Warning = ("The policy is for " +
               (!Wanted.empty()  ? Wanted
                : Goal == "size" ? "-Oz or -Os"
                                 : "-O1 or above") +
               ", and does nothing for " + Mode + ".")
                  .str();
  if (!Warning.empty())
    Plan = {};
  else if (Plan["file"] && Made != LLVM_VERSION_STRING)
    Warning = ("The policy was tuned with LLVM " + Made +
               ", so it may gain less with " LLVM_VERSION_STRING ".")
                  .str();
  // A build system's probes take any warning for a failure.
  if (Warning.empty() || StringRef(File).starts_with("conftest.") || Source.contains("CMakeFiles/"))
    return;
  std::replace_if(File.begin(), File.end(), [](unsigned char C) { return C < ' ' || C == 127; }, '?');
  WithColor::warning(errs(), "llearn") << File << ": " << Warning << '\n';
  report({"warning", Warning});
}

} // namespace
