// The first pass of the code generator, which applies the plan's recipes to the optimised module.

#include "llvm/Bitcode/BitcodeWriter.h"
#include <shared_mutex>

namespace {

cl::opt<std::string> KeepIn("llearn-keep", cl::desc("A folder for each optimised module's bitcode"));

/// Saves a module, and reports the options with which llc compiles it as this process would.
void keepBitcode(const Module &M, const TargetMachine &Machine) {
  int Descriptor;
  SmallString<128> Path;
  if (sys::fs::createUniqueFile(KeepIn + "/%%%%%%%%.bc", Descriptor, Path))
    reportFatalUsageError("llearn: Cannot write in " + Twine(KeepIn));
  raw_fd_ostream Stream(Descriptor, /*shouldClose=*/true);
  WriteBitcodeToFile(M, Stream, /*ShouldPreserveUseListOrder=*/true);
  const TargetOptions &Options = Machine.Options;
  constexpr StringLiteral Models[] = {"static", "pic", "dynamic-no-pic", "ropi", "rwpi", "ropi-rwpi"};
  constexpr StringLiteral FloatABIs[] = {"default", "soft", "hard"};
  json::Array Flags{"-O" + itostr(int(Machine.getOptLevel())),
                    ("-relocation-model=" + Models[Machine.getRelocationModel()]).str(),
                    ("-float-abi=" + FloatABIs[Options.FloatABIType]).str(),
                    ("-mcpu=" + Machine.getTargetCPU()).str(),
                    ("-mattr=" + Machine.getTargetFeatureString()).str(),
                    "-target-abi=" + Options.MCOptions.ABIName};
  if (Options.EABIVersion == EABI::GNU)
    Flags.push_back("-meabi=gnu");
  json::Array Functions;
  json::Object Replaceable;
  for (const Function &F : M) {
    if (!F.isDeclarationForLinker() && mayReallocate(F))
      Functions.push_back(nameOf(F));
    if (isReplaceable(F, stateOf(M).Plan))
      Replaceable[json::fixUTF8(F.getName())] = isHeld(F);
  }
  report("bitcode", {{"path", json::fixUTF8(Path)},
                     {"functions", std::move(Functions)},
                     {"replaceable", std::move(Replaceable)},
                     {"source", json::fixUTF8(M.getSourceFileName())},
                     {"llc_flags", std::move(Flags)}});
}

/// Sets the options that a plan has for the whole module. Every thread of a link has the same plan.
void setOptionsOf(Node Plan) {
  static std::once_flag Once;
  if (Plan)
    std::call_once(Once, [&] { setOptions(chosen(Plan["options"], "set")); });
}

/// The plan of a module that was not optimised, as in llc. Only one for every file can apply.
Node planWithoutOptimiser() {
  Node First = wholePolicy()["plans"].at(0);
  return First["file"] || First["link"] || First["target"] ? Node() : First;
}

/// Leaves a function without code but still defined, since its aliases need that.
void dropCode(Function &F) {
  if (F.isDeclaration() || any_of(F, std::mem_fn(&BasicBlock::hasAddressTaken)))
    return;
  GlobalValue::LinkageTypes Linkage = F.getLinkage();
  F.deleteBody();
  F.setLinkage(Linkage);
  new UnreachableInst(F.getContext(), BasicBlock::Create(F.getContext(), "", &F));
  if (none_of(F.users(), IsaPred<GlobalAlias, GlobalIFunc>)) {
    F.setComdat(nullptr);
    F.setLinkage(GlobalValue::AvailableExternallyLinkage);
  }
}

class ApplyRecipes final : public ModulePass {
public:
  static inline char ID;
  explicit ApplyRecipes(TargetMachine &Machine) : ModulePass(ID), Machine(Machine) {}

  // Some passes do their work at this point already: merging variables, and printing assembly.
  bool doInitialization(Module &M) override {
    ModuleState &State = stateOf(M);
    if (!State.WasOptimised)
      State.Plan = planWithoutOptimiser();
    if (State.Plan["export_locals"])
      exportLocals(M, State.Plan);
    if (Function *Hot = M.getFunction(State.Plan["isolate"].text()))
      isolate(*Hot);
    if (!KeepIn.empty())
      keepBitcode(M, Machine);
    if (State.Plan["strip"])
      StripDebugInfo(M);
    State.Recursive = recursiveFunctions(M);
    if (!State.Plan)
      return false;
    chooseRecipes(M, State);
    bool SetsOptions = false, SharesSaves = false;
    for (const Function *F : State.Choices.keys()) {
      SetsOptions |= !settingsOf(*F, State).empty();
      SharesSaves |= sharesSaves(*F, State);
    }
    if (State.Plan["only_listed"])
      M.setModuleInlineAsm("");
    else if (SharesSaves && M.getTargetTriple().isRISCV())
      defineSharedSaves(M);
    if (SetsOptions) {
      Together = {};
      Alone = std::unique_lock(OptionsGuard);
    }
    return true;
  }

  bool runOnModule(Module &M) override {
    ModuleState &State = stateOf(M);
    if (!State.Plan)
      return false;
    ExtraPasses Passes(Machine);
    Reworker(M, State.Plan, Machine, Passes).run();
    for (Function &F : M) {
      if (F.isDeclaration())
        continue;
      if (!isWanted(F, State.Plan))
        dropCode(F);
      else
        applyRecipe(F, State, Passes);
      if (State.Plan["only_listed"])
        F.addFnAttr("nooutline");
    }
    if (hasChoice(State.Plan["options"], "outline by-bytes"))
      outlineByBytes(M, Machine);
    if (hasChoice(State.Plan["options"], "order by-calls"))
      orderByCalls(M);
    if (!State.Choices.empty())
      Gate.emplace(M, State);
    return true;
  }

  bool doFinalization(Module &) override {
    Gate.reset();
    Alone = {};
    Together = {};
    return false;
  }

private:
  /// Whether a function is to get code. A search that tries recipes for some needs no others.
  static bool isWanted(const Function &F, Node Plan) {
    if (Plan["trials"])
      return bool(Plan["trials"][stableName(F)]);
    return !Plan["only_listed"] || Plan["allocate"][stableName(F)];
  }

  void applyRecipe(Function &F, ModuleState &State, ExtraPasses &Passes) {
    Node Recipe = recipeOf(F, State);
    // A frame pointer can double a small frame, which a recursion multiplies.
    if (Recipe["frame_pointer"].number() && !State.Recursive.contains(F.getName()) &&
        mayKeepFramePointer(F))
      F.addFnAttr("frame-pointer", "all");
    if (Recipe["plain_code"].number() && F.hasMinSize()) {
      F.removeFnAttr(Attribute::MinSize);
      F.addFnAttr(Attribute::OptimizeForSize);
    }
    if (Machine.getTargetTriple().isRISCV() && sharesSaves(F, State))
      addFeature(F, "+save-restore", Machine);
    applyChoices(State.Choices.lookup(&F), F, Passes);
  }

  TargetMachine &Machine;
  std::optional<ChoiceGate> Gate;
  // LLVM's options are global, so under ThinLTO a module that changes them has to run alone. The
  // others hold the lock from when their passes are set up, since that reads options too.
  static inline std::shared_mutex OptionsGuard;
  std::shared_lock<std::shared_mutex> Together{OptionsGuard};
  std::unique_lock<std::shared_mutex> Alone;
};

} // namespace
