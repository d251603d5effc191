// What the steps of a rework need to know about a function, in the form that they need it in.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

namespace {

/// A function's analyses. They are out of date once the function is changed.
struct Analysed {
  Function &F;
  ExtraPasses &Passes;
  FunctionAnalysisManager &Manager = Passes.analyses();

  LoopInfo &loops() const { return Manager.getResult<LoopAnalysis>(F); }
  DominatorTree &dominators() const { return Manager.getResult<DominatorTreeAnalysis>(F); }
  ScalarEvolution &evolution() const { return Manager.getResult<ScalarEvolutionAnalysis>(F); }
  AssumptionCache &assumptions() const { return Manager.getResult<AssumptionAnalysis>(F); }
  AAResults &aliases() const { return Manager.getResult<AAManager>(F); }
  void forget() const { Manager.clear(F, F.getName()); }

  /// The loop that starts at a block, if one does.
  Loop *loopAt(const BasicBlock *Header) const {
    return loops().isLoopHeader(Header) ? loops().getLoopFor(Header) : nullptr;
  }
};

/// The places that a step can name, in the order of their numbers. A loop goes by the terminator of
/// its header.
SmallVector<Instruction *> sitesOf(Function &F) {
  SmallVector<Instruction *> Sites;
  for (Instruction &I : instructions(F))
    if (I.isTerminator() || (isa<SelectInst>(I) && !I.getType()->isVectorTy()))
      Sites.push_back(&I);
  return Sites;
}

/// A hash that changes if the sites may have other numbers.
std::string shapeOf(const Function &F) { return utohexstr(uint32_t(StructuralHash(F))); }

Value *conditionOf(Instruction &I) {
  if (auto *Select = dyn_cast<SelectInst>(&I))
    return Select->getCondition();
  auto *Branch = dyn_cast<BranchInst>(&I);
  return Branch && Branch->isConditional() ? Branch->getCondition() : nullptr;
}

bool hasFloatRecurrence(const Loop &L) {
  return any_of(L.getHeader()->phis(), [](PHINode &Phi) { return Phi.getType()->isFPOrFPVectorTy(); });
}

} // namespace
