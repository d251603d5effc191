// Find the plan that a policy has for a module, or say why none applies.

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Passes/OptimizationLevel.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

namespace {

/// Where in a build the optimiser runs.
enum class Phase { Compile, BeforeLink, FullLink, ThinLink };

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

/// The name under which targets share a trained plan, and the choices that a search may make.
StringRef familyOf(const Triple &Target) {
  if (Target.isARM() || Target.isThumb())
    return "arm";
  if (Target.isAArch64())
    return "aarch64";
  if (Target.isRISCV())
    return "riscv";
  return Target.isX86() ? "x86" : "other";
}

/// Whether a trained plan, which may name a family of targets, is for a module like this.
bool suits(Node Plan, const Module &M) {
  return !Plan["target"] || Plan["target"].text() == familyOf(M.getTargetTriple());
}

/// A link optimises at -O2 whatever its files asked for, so a plan for size goes by each function.
bool isInScope(const Function &F, Node Plan) {
  bool IsTrainedForSize = !Plan["file"] && !Plan["link"] && wholePolicy()["goal"].text() == "size";
  return !IsTrainedForSize || F.hasOptSize();
}

/// Files of one name are told apart by their code or, after an edit, by their functions.
Node bestPlan(const Module &M, const Identity &Own) {
  Node Plans = wholePolicy()["plans"], Best;
  size_t BestMatch = 0;
  for (size_t Index = 0; Index < Plans.size(); ++Index) {
    Node Plan = Plans.at(Index);
    if ((Plan["file"] && Plan["file"].text() != Own.File) || Plan["link"] || !suits(Plan, M))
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

/// The plan that was tuned for a link. A policy has at most one, and has it first.
Node linkPlan() {
  Node First = wholePolicy()["plans"].at(0);
  return First["link"] ? First : Node();
}

void requireKnownFormat() {
  constexpr int NewestFormat = 2;
  Node Policy = wholePolicy();
  StringRef Version = Policy["llvm"].text();
  if (Policy["format"] &&
      (Policy["format"].number() > NewestFormat || Version.split('.').first != itostr(LLVM_VERSION_MAJOR)))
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

void reportIdentity(const Module &M, const Identity &Own) {
  if (ReportPath.empty())
    return;
  json::Object Hashes;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Hashes[nameOf(F)] = utohexstr(uint32_t(StructuralHash(F, /*DetailedHash=*/true)));
  report("module", {{"file", Own.File}, {"signature", Own.Signature}, {"mode", Own.Mode}});
  report("contents", {{"family", familyOf(M.getTargetTriple())},
                      {"hashes", std::move(Hashes)},
                      {"has_inexact_math", any_of(M, hasInexactMath)}});
}

void warnOfAnotherVersion(const Module &M, const Identity &Own) {
  if (StringRef Version = wholePolicy()["llvm"].text();
      !Version.empty() && Version != LLVM_VERSION_STRING)
    warn(M, Own.File,
         "The policy was tuned with LLVM " + Version +
             ", so it may gain less with " LLVM_VERSION_STRING ".");
}

/// In a link: the plan that was tuned for one, or else a trained plan.
Node planForLink(const Module &M, const Identity &Own, StringRef Kind) {
  Node Plan = linkPlan();
  if (!Plan) {
    Plan = bestPlan(M, Own);
    bool IsForSize = wholePolicy()["goal"].text() == "size";
    bool Matters = !IsForSize || any_of(M, std::mem_fn(&Function::hasOptSize));
    return Matters && !Plan["file"] ? Plan : Node();
  }
  StringRef Architecture = Plan["mode"].text().split(' ').first;
  if (Plan["link"].text() != Kind ||
      (!Architecture.empty() && Architecture != M.getTargetTriple().getArchName())) {
    warn(M, Own.File,
         "The policy is for " + Architecture + " with -flto=" + Plan["link"].text() +
             ", and does nothing in this link.");
    return {};
  }
  warnOfAnotherVersion(M, Own);
  return Plan;
}

Node planForCompile(const Module &M, const Identity &Own, OptimizationLevel Level, bool IsForLTO) {
  Node Plan = linkPlan() ? linkPlan() : bestPlan(M, Own);
  if (!Plan) {
    if (wholePolicy()["plans"].at(0)["target"])
      warn(M, Own.File, "The policy was not trained for " + M.getTargetTriple().getArchName() +
                            ", and does nothing. `llearn policy tune` works for any target.");
    return {};
  }
  if (Plan["link"] && !IsForLTO) {
    // A file that was tuned without LTO too has an empty plan of its own.
    if (!bestPlan(M, Own))
      warn(M, Own.File,
           "The policy was tuned with -flto=" + Plan["link"].text() + ", and does nothing without.");
    return {};
  }
  if (Plan["file"] && IsForLTO) {
    warn(M, Own.File,
         "The policy was tuned without link-time optimisation, and does nothing with it. Tune it "
         "again with -flto.");
    return {};
  }
  if (StringRef Levels = otherLevels(Plan, Own, Level); !Levels.empty()) {
    warn(M, Own.File, "The policy is for " + Levels + ", and does nothing for " + Own.Mode + ".");
    return {};
  }
  if (Plan["file"])
    warnOfAnotherVersion(M, Own);
  return Plan;
}

Node choosePlan(const Module &M, OptimizationLevel Level, Phase When) {
  Identity Own(M, Level);
  requireKnownFormat();
  reportIdentity(M, Own);
  // Under ThinLTO there is a module for full LTO too, which is usually empty.
  if (When == Phase::FullLink && all_of(M, std::mem_fn(&Function::isDeclaration)))
    return {};
  if (When == Phase::FullLink || When == Phase::ThinLink)
    return planForLink(M, Own, When == Phase::FullLink ? "full" : "thin");
  return planForCompile(M, Own, Level, When == Phase::BeforeLink);
}

} // namespace
