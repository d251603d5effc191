// Find the plan that a policy has for a module, or say why none applies.

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Passes/OptimizationLevel.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

namespace {

/// What a plan knows its module by.
struct Identity {
  std::string File, Signature, Mode;

  Identity(const Module &M, OptimizationLevel Level)
      : File(json::fixUTF8(sys::path::filename(M.getSourceFileName()))),
        Signature(utohexstr(StructuralHash(M) + M.getPICLevel() + 4 * M.getPIELevel())),
        Mode((M.getTargetTriple().getArchName() + " -O").str()) {
    if (Level.getSizeLevel())
      Mode += Level == OptimizationLevel::Oz ? 'z' : 's';
    else
      Mode += itostr(Level.getSpeedupLevel());
  }
};

/// Files of one name are told apart by their code or, after an edit, by their functions.
Node bestPlan(const Module &M, const Identity &Own) {
  Node Plans = wholePolicy()["plans"], Best;
  size_t BestMatch = 0;
  for (size_t Index = 0; Index < Plans.size(); ++Index) {
    Node Plan = Plans.at(Index);
    if (Plan["file"] && Plan["file"].text() != Own.File)
      continue;
    size_t Match = Plan["signature"].text() == Own.Signature ? 1 + M.size() : 1;
    Match += count_if(M, [&](const Function &F) {
      return !F.isDeclaration() && (Plan["inline"][F.getName()] || Plan["allocate"][F.getName()]);
    });
    if (Match > BestMatch)
      Best = Plan, BestMatch = Match;
  }
  return Best;
}

void requireKnownFormat() {
  Node Policy = wholePolicy();
  StringRef Version = Policy["llvm"].text();
  if (Policy["format"] &&
      (Policy["format"].number() != 1 || Version.split('.').first != itostr(LLVM_VERSION_MAJOR)))
    reportFatalUsageError("llearn: " + Twine(PolicyPath) + " is for another llearn or for LLVM " +
                          Version + ". Make it again.");
}

/// The levels that a plan is for, if this compile's is not among them.
StringRef otherLevels(Node Plan, const Identity &Own, OptimizationLevel Level) {
  StringRef Mode = Plan["mode"].text(), Goal = wholePolicy()["goal"].text();
  if (Goal.empty()) // It is one of a search's own.
    return "";
  if (!Mode.empty())
    return Mode == Own.Mode ? "" : Mode;
  if (Goal == "size")
    return Level.getSizeLevel() ? "" : "-Oz or -Os";
  return Level == OptimizationLevel::O0 ? "-O1 or above" : "";
}

void warn(const Module &M, std::string File, const Twine &Warning) {
  // A build system's probes take any warning for a failure.
  if (StringRef(File).starts_with("conftest.") ||
      StringRef(M.getSourceFileName()).contains("CMakeFiles/"))
    return;
  std::replace_if(File.begin(), File.end(), [](unsigned char C) { return C < ' ' || C == 127; }, '?');
  WithColor::warning(errs(), "llearn") << File << ": " << Warning << '\n';
  report("warning", {{"text", Warning.str()}});
}

Node choosePlan(const Module &M, OptimizationLevel Level, bool IsLTO) {
  Identity Own(M, Level);
  report("module", {{"file", Own.File}, {"signature", Own.Signature}, {"mode", Own.Mode}});
  requireKnownFormat();
  Node Plan = bestPlan(M, Own);
  if (!Plan)
    return {};
  if (IsLTO) {
    warn(M, Own.File, "The policy does nothing under link-time optimisation. Build without -flto.");
    return {};
  }
  if (StringRef Levels = otherLevels(Plan, Own, Level); !Levels.empty()) {
    warn(M, Own.File, "The policy is for " + Levels + ", and does nothing for " + Own.Mode + ".");
    return {};
  }
  if (StringRef Version = wholePolicy()["llvm"].text();
      Plan["file"] && Version != LLVM_VERSION_STRING)
    warn(M, Own.File,
         "The policy was tuned with LLVM " + Version +
             ", so it may gain less with " LLVM_VERSION_STRING ".");
  return Plan;
}

} // namespace
