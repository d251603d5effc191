// Finish the functions that holding.h held back: inline, weigh their branches, take the steps of
// their reworks, and run the passes that they missed.

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/DiagnosticHandler.h"

namespace {

/// The end of LLVM's pipeline for -O3, before the loop vectoriser and from it on.
constexpr StringLiteral ToLoopForm = "loop(loop-rotate,loop-deletion)";
constexpr StringLiteral LastPasses[] = {
    "inject-tli-mappings",
    "loop-vectorize",
    "drop-unnecessary-assumes",
    "infer-alignment",
    "loop-load-elim",
    "instcombine<no-verify-fixpoint>",
    "simplifycfg<forward-switch-cond;switch-range-to-icmp;switch-to-arithmetic;switch-to-lookup;"
    "no-keep-loops;hoist-common-insts;sink-common-insts>",
    "slp-vectorizer",
    "vector-combine",
    "instcombine<no-verify-fixpoint>",
    "loop-unroll<O3>",
    "sroa<preserve-cfg>",
    "infer-alignment",
    "instcombine<no-verify-fixpoint>",
    "loop-mssa(licm<allowspeculation>)",
    "alignment-from-assumptions",
    "loop-sink",
    "instsimplify",
    "div-rem-pairs",
    "tailcallelim",
    "simplifycfg<switch-range-to-icmp;switch-to-arithmetic;hoist-loads-stores-with-cond-faulting;"
    "speculate-unpredictables>",
};
constexpr StringLiteral AfterInlining = "function-simplification<O3>,lower-constant-intrinsics";
/// This has no jump threading, which would bring back the branches that have been predicated.
constexpr StringLiteral AfterCopying =
    "sroa<preserve-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm<allowspeculation>),gvn,instcombine<no-verify-fixpoint>,dse,adce";

/// Keeps passes from telling the user about hints that the user did not give.
class WithoutRemarks {
public:
  explicit WithoutRemarks(LLVMContext &Context) : Context(Context), Own(Context.getDiagnosticHandler()) {
    Context.setDiagnosticHandler(std::make_unique<Silence>());
  }
  ~WithoutRemarks() { Context.setDiagnosticHandler(std::move(Own), /*RespectFilters=*/true); }

private:
  struct Silence final : DiagnosticHandler {
    bool handleDiagnostics(const DiagnosticInfo &Info) override { return Info.getSeverity() != DS_Error; }
  };
  LLVMContext &Context;
  std::unique_ptr<DiagnosticHandler> Own;
};

class Reworker {
public:
  Reworker(Module &M, Node Plan, TargetMachine &Machine, ExtraPasses &Passes)
      : M(M), Plan(Plan), Machine(Machine), Passes(Passes) {}

  void run() {
    SmallVector<Function *> Held;
    for (Function &F : M)
      if (isHeld(F) && !F.isDeclarationForLinker())
        Held.push_back(&F);
    if (Held.empty())
      return;
    WithoutRemarks Quiet(M.getContext());
    Passes.readProfileSummary(M);
    auto Callees = map_to_vector(Held, [&](Function *F) { return calleesToInline(*F); });
    for (ArrayRef<Function *> Own : Callees)
      for (Function *Callee : Own)
        Inliner.remember(*Callee, Machine);
    for (auto [F, Own] : zip(Held, Callees))
      prepare(*F, Own);
    for (Function *F : Held)
      finish(*F);
  }

private:
  Node reworkOf(const Function &F) const { return Plan["allocate"][stableName(F)]["rework"]; }

  SmallVector<Function *> calleesToInline(Function &F) const {
    SmallVector<Function *> Callees;
    Node Names = reworkOf(F)["inline"];
    for (size_t Index = 0; Index < Names.size(); ++Index) {
      auto Callee = find_if(M, [&](Function &Other) { return stableName(Other) == Names.at(Index).text(); });
      if (Callee != M.end() && mayInlineLate(*Callee, F))
        Callees.push_back(&*Callee);
    }
    return Callees;
  }

  /// Brings a function to the form in which its sites are numbered.
  void prepare(Function &F, ArrayRef<Function *> Callees) {
    pinRounding(F, Machine);
    for (Function *Callee : Callees)
      Inliner.inlineCalls(F, *Callee);
    if (!Callees.empty())
      Passes.run(AfterInlining, F);
    Passes.run(ToLoopForm, F);
  }

  void finish(Function &F) {
    Node Rework = reworkOf(F);
    SmallVector<Instruction *> Sites = sitesOf(F);
    if (Plan["first_counter"]) // The other passes would take long over so many more blocks.
      return countSites(Sites, Plan["first_counter"].number());
    if (Plan["report_sites"])
      describe(F, Sites);
    // After an edit, the numbers may be those of other sites.
    if (Rework["shape"].text() != shapeOf(F))
      Sites.clear();
    setWeights(Rework["weights"], Sites);
    if (applySteps(siteSteps(Rework["steps"], Sites), {F, Passes}))
      Passes.run(AfterCopying, F);
    for (StringRef Pipeline : chosen(Rework["steps"], "run"))
      Passes.run(Pipeline, F);
    Passes.run("loop-simplify", F);
    withdrawInexactHints({F, Passes});
    SmallVector<StringRef> Omitted = chosen(Rework["steps"], "omit");
    SmallVector<StringRef> Kept(make_filter_range(LastPasses, [&](StringRef Pass) {
      return none_of(Omitted, [&](StringRef Name) { return Pass.starts_with(Name); });
    }));
    Passes.run(join(Kept, ","), F);
    unpinCalls(F);
    if (M.getTargetTriple().isX86())
      selectBitsOfFloats(F);
  }

  void describe(Function &F, ArrayRef<Instruction *> Sites) {
    reportSites(Sites, {F, Passes});
    StripDebugInfo(M);
    numberLines(F, Sites);
    Passes.analyses().clear();
  }

  Module &M;
  const Node Plan;
  TargetMachine &Machine;
  ExtraPasses &Passes;
  LateInliner Inliner;
};

} // namespace
