// Hold a hot function back from the end of the optimiser's pipeline, where loops are vectorised and
// unrolled. rework.h finishes it, when the code generator starts.
//
// So the rest of the module is optimised exactly as it is without a policy, and a search can try
// another way to finish a function without running the optimiser again.

namespace {

constexpr StringLiteral HeldAttribute = "llearn-held";

bool isHeld(const Function &F) { return F.hasFnAttribute(HeldAttribute); }

struct HoldBack : PassInfoMixin<HoldBack> {
  PreservedAnalyses run(Function &F, FunctionAnalysisManager &Analyses) {
    Node Recipe = stateOf(*F.getParent()).Plan["allocate"][stableName(F)];
    // With -fveclib, a vectorised loop calls other functions than a scalar one.
    if (Recipe["rework"] && !F.isDeclarationForLinker() && mayRework(F) &&
        !Analyses.getResult<TargetLibraryAnalysis>(F).isFunctionVectorizable("expf"))
      F.addFnAttr(HeldAttribute);
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

/// Whether a pass is left for later: to rework.h, or by a compile for full LTO to the link.
bool isPostponed(StringRef Pass, const Function &F, const ModuleState &State) {
  if (isHeld(F))
    return true;
  return State.DefersLoops && is_contained({"loop-vectorize", "slp-vectorizer", "loop-unroll"}, Pass) &&
         mayRework(F);
}

} // namespace
