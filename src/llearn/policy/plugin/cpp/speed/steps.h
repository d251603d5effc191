// Apply the steps that a rework takes at single sites. policy/speed/moves/steps.py lists and explains them.

#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Transforms/Utils/LoopPeel.h"
#include "llvm/Transforms/Utils/UnrollLoop.h"

namespace {

/// `VERB NUMBER at SITE`.
struct SiteStep {
  StringRef Verb;
  unsigned Number = 0, Site = 0;
  /// The site's instruction and block, which an earlier step may have removed.
  WeakVH Place, Block;
};

/// A rework's steps at sites, with the later sites first. So inner loops and branches come first.
SmallVector<SiteStep> siteSteps(Node Steps, ArrayRef<Instruction *> Sites) {
  SmallVector<SiteStep> Found;
  for (size_t Index = 0; Index < Steps.size(); ++Index) {
    auto [What, Where] = Steps.at(Index).text().split(" at ");
    SiteStep Step{What.split(' ').first};
    if (Where.getAsInteger(10, Step.Site) || Step.Site >= Sites.size() ||
        What.split(' ').second.getAsInteger(10, Step.Number))
      continue;
    Step.Place = Sites[Step.Site], Step.Block = Sites[Step.Site]->getParent();
    Found.push_back(Step);
  }
  stable_sort(Found, [](const SiteStep &A, const SiteStep &B) { return A.Site > B.Site; });
  return Found;
}

void setWeights(Node Weights, ArrayRef<Instruction *> Sites) {
  for (auto [Number, Site] : enumerate(Sites)) {
    Node Own = Weights[utostr(Number)];
    if (Own.size() < 2 || Own.size() != (Site->isTerminator() ? Site->getNumSuccessors() : 2))
      continue;
    SmallVector<uint32_t> Values;
    for (size_t Index = 0; Index < Own.size(); ++Index)
      Values.push_back(Own.at(Index).number());
    setBranchWeights(*Site, Values, /*IsExpected=*/false);
  }
}

constexpr char WidthHint[] = "llvm.loop.vectorize.width";

/// Leaves word for a later pass, as a pragma would.
void leaveHint(const SiteStep &Step, const Analysed &Analyses) {
  static const StringMap<const char *> Hints{{"unroll", "llvm.loop.unroll.count"},
                                             {"vectorise", WidthHint},
                                             {"interleave", "llvm.loop.interleave.count"},
                                             {"align", "llvm.loop.align"}};
  Loop *L = Analyses.loopAt(cast<BasicBlock>(Step.Block));
  if (const char *Hint = Hints.lookup(Step.Verb); Hint && L)
    addStringMetadataToLoop(L, Hint, Step.Number);
  if (!isa<SelectInst>(Step.Place))
    return;
  // The selects on one condition share a branch. The code generator makes it if it is this likely.
  constexpr uint32_t Likely = 1000;
  Value *Condition = conditionOf(*cast<SelectInst>(Step.Place));
  for (Instruction &I : *cast<BasicBlock>(Step.Block))
    if (!isa<SelectInst>(I) || conditionOf(I) != Condition)
      continue;
    else if (Step.Verb == "branch")
      setBranchWeights(I, {Step.Number ? Likely : 1, Step.Number ? 1 : Likely}, /*IsExpected=*/false);
    else if (Step.Verb == "predicate")
      markUnpredictable(I);
}

/// LLVM takes a width for leave to add up floating-point numbers in another order.
void withdrawInexactHints(const Analysed &Analyses) {
  for (Loop *L : Analyses.loops().getLoopsInPreorder())
    if (hasFloatRecurrence(*L) && findOptionMDForLoop(L, WidthHint))
      addStringMetadataToLoop(L, WidthHint, 1);
}

/// Copies a loop's body with all its tests, and so needs no trip count and no remainder.
void repeatBody(Loop &L, unsigned Count, const Analysed &Analyses) {
  UnrollLoopOptions Options{Count, /*Force=*/true};
  OptimizationRemarkEmitter Remarks(&Analyses.F);
  LoopUnrollResult Result =
      UnrollLoop(&L, Options, &Analyses.loops(), &Analyses.evolution(), &Analyses.dominators(),
                 &Analyses.assumptions(), &Analyses.Manager.getResult<TargetIRAnalysis>(Analyses.F),
                 &Remarks, /*PreserveLCSSA=*/true);
  if (Result == LoopUnrollResult::PartiallyUnrolled)
    L.setLoopAlreadyUnrolled();
}

void peelIterations(Loop &L, unsigned Count, const Analysed &Analyses) {
  ValueToValueMapTy Map;
  if (canPeel(&L) && L.isSafeToClone())
    peelLoop(&L, Count, /*PeelLast=*/false, &Analyses.loops(), &Analyses.evolution(),
             Analyses.dominators(), &Analyses.assumptions(), /*PreserveLCSSA=*/true, Map);
}

/// Applies the steps, and says whether any has left code that is worth simplifying.
bool applySteps(ArrayRef<SiteStep> Steps, const Analysed &Analyses) {
  Function &F = Analyses.F;
  for (const SiteStep &Step : Steps)
    leaveHint(Step, Analyses);
  for (const SiteStep &Step : Steps)
    if (Step.Verb == "predicate" && isa_and_nonnull<BranchInst>(Step.Place)) {
      BranchRegion(*cast<BasicBlock>(Step.Block), Step.Number > 1, Analyses).predicate();
      Analyses.forget();
    }
  static const StringMap<void (*)(Loop &, unsigned, const Analysed &)> Rewrites{
      {"repeat", repeatBody}, {"peel", peelIterations}, {"reciprocals", useReciprocals}};
  bool HasCopied = false;
  for (const SiteStep &Step : Steps) {
    auto *Rewrite = Rewrites.lookup(Step.Verb);
    if (!Rewrite)
      continue;
    Analyses.Passes.run("loop-simplify,lcssa", F);
    Loop *L = Step.Block ? Analyses.loopAt(cast<BasicBlock>(Step.Block)) : nullptr;
    if (L && F.getInstructionCount() < LargestCaller)
      Rewrite(*L, Step.Number, Analyses);
    Analyses.forget();
    HasCopied = true;
  }
  return HasCopied;
}

} // namespace
