// Apply a recipe's choices, each a verb and its object. policy/choices.py lists and explains them.

#include "llvm/Analysis/BasicAliasAnalysis.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/IR/OptBisect.h"

namespace {

/// Sets LLVM's options from `NAME=VALUE`, and gives those that it set. The user's own stand.
SmallVector<cl::Option *> setOptions(ArrayRef<StringRef> Settings) {
  SmallVector<cl::Option *> Set;
  for (StringRef Setting : Settings) {
    auto [Name, Value] = Setting.split('=');
    cl::Option *Option = cl::getRegisteredOptions().lookup(Name);
    if (Option && !Option->getNumOccurrences() && !Option->addOccurrence(0, Name, Value))
      Set.push_back(Option);
  }
  return Set;
}

/// The values that LLVM's options are to have while a function is compiled, as `NAME=VALUE`.
SmallVector<StringRef> settingsOf(const Function &F, const ModuleState &State) {
  SmallVector<StringRef> Settings = chosen(State.Choices.lookup(&F), "set");
  if (F.getParent()->getTargetTriple().isAArch64() && sharesSaves(F, State))
    Settings.push_back("homogeneous-prolog-epilog=true");
  return Settings;
}

/// Skips the code generator's optional passes, and sets its options, for one function at a time.
class ChoiceGate final : public OptPassGate {
public:
  ChoiceGate(Module &M, ModuleState &State)
      : M(M), State(State), Stock(M.getContext().getOptPassGate()) {
    M.getContext().setOptPassGate(*this);
  }

  ~ChoiceGate() override {
    enter(nullptr);
    M.getContext().setOptPassGate(Stock);
  }

  bool isEnabled() const override { return true; }

  bool shouldRunPass(StringRef Pass, StringRef Subject) const override {
    if (Subject.starts_with("module ("))
      enter(nullptr);
    else if (Subject.consume_front("function (") && Subject.consume_back(")"))
      enter(M.getFunction(Subject));
    if (is_contained(Skipped, Pass))
      return false;
    return !Stock.isEnabled() || Stock.shouldRunPass(Pass, Subject);
  }

  /// Takes up a function's choices in place of the last one's.
  void enter(const Function *F) const {
    if (std::exchange(Current, F) == F)
      return;
    for (cl::Option *Option : Options)
      Option->reset();
    Skipped = chosen(State.Choices.lookup(F), "skip");
    // LLVM would move the call to where t1 is in use, which libgcc's __riscv_save overwrites.
    if (F && callsItsPrologue(*F, State))
      Skipped.push_back("shrink-wrap");
    Options = setOptions(F ? settingsOf(*F, State) : SmallVector<StringRef>());
  }

private:
  Module &M;
  ModuleState &State;
  OptPassGate &Stock;
  mutable const Function *Current = nullptr;
  mutable SmallVector<StringRef> Skipped;
  mutable SmallVector<cl::Option *> Options;
};

/// The gate is not told which function a loop is in, so this asks it about the function first.
struct AnnounceFunction final : FunctionPass {
  static inline char ID;
  AnnounceFunction() : FunctionPass(ID) {}
  void getAnalysisUsage(AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }
  bool runOnFunction(Function &F) override { return skipFunction(F), false; }
};

RegisterPass<AnnounceFunction> Announce("llearn-announce", "Tell the gate of a function");

/// Whether an optional pass of the optimiser is to run on a function, or on one of its loops.
bool shouldOptimise(StringRef Pass, Any Subject) {
  const Function *F = nullptr;
  if (auto *Whole = any_cast<const Function *>(&Subject))
    F = *Whole;
  else if (auto *Part = any_cast<const Loop *>(&Subject))
    F = (*Part)->getHeader()->getParent();
  if (!F)
    return true;
  const ModuleState &State = stateOf(*F->getParent());
  if (isPostponed(Pass, *F, State))
    return false;
  bool IsOmitted = hasChoice(State.Plan["omit"][stableName(*F)], Pass) ||
                   is_contained(chosen(State.Plan["options"], "omit"), Pass);
  return !IsOmitted || !State.Limits.mayOmitPasses(*F) || !isInScope(*F, State.Plan);
}

/// Runs passes of the optimiser on single functions, after the optimiser's own pipeline.
class ExtraPasses {
public:
  explicit ExtraPasses(TargetMachine &Machine) : Builder(&Machine) {
    Builder.registerModuleAnalyses(ForModules);
    Builder.registerCGSCCAnalyses(ForComponents);
    Builder.registerFunctionAnalyses(ForFunctions);
    Builder.registerLoopAnalyses(ForLoops);
    Builder.crossRegisterProxies(ForLoops, ForFunctions, ForComponents, ForModules);
  }

  void run(StringRef Pipeline, Function &F) {
    auto [Entry, IsNew] = Parsed.try_emplace(Pipeline);
    if (IsNew)
      requireParsed(Builder.parsePassPipeline(Entry->second, Pipeline));
    Entry->second.run(F, ForFunctions);
    ForFunctions.clear(F, F.getName());
  }

  FunctionAnalysisManager &analyses() { return ForFunctions; }

  /// A function's passes only take a profile into account if its summary has been read.
  void readProfileSummary(Module &M) { ForModules.getResult<ProfileSummaryAnalysis>(M); }

  static void requireParsed(Error Failure) {
    if (Failure)
      reportFatalUsageError("llearn: " + Twine(PolicyPath) + ": " + toString(std::move(Failure)));
  }

private:
  LoopAnalysisManager ForLoops;
  FunctionAnalysisManager ForFunctions;
  CGSCCAnalysisManager ForComponents;
  ModuleAnalysisManager ForModules;
  PassBuilder Builder;
  StringMap<FunctionPassManager> Parsed;
};

/// Puts the blocks in a reverse post-order, of a walk that takes each block's successors at random.
void reorderBlocks(Function &F, uint64_t Seed) {
  SmallPtrSet<BasicBlock *, 32> Seen{&F.getEntryBlock()};
  SmallVector<std::pair<BasicBlock *, SmallVector<BasicBlock *>>> Path;
  auto Enter = [&](BasicBlock *Block) {
    SmallVector<BasicBlock *> Waiting(successors(Block));
    if (Seed == 1 || (Seed > 1 && noise(Seed, Seen.size(), 0) > 0))
      std::reverse(Waiting.begin(), Waiting.end());
    Path.emplace_back(Block, std::move(Waiting));
  };
  for (Enter(&F.getEntryBlock()); Path.size() > 1 || !Path.back().second.empty();) {
    if (Path.back().second.empty())
      Path.pop_back_val().first->moveAfter(&F.getEntryBlock());
    else if (BasicBlock *Next = Path.back().second.pop_back_val(); Seen.insert(Next).second)
      Enter(Next);
  }
}

/// Merges the ends of blocks that are alike for at least some instructions, the longest first.
void mergeTails(Function &F, unsigned Shortest, ExtraPasses &Passes) {
  for (unsigned Length : {8u, 4u, 2u, 1u, 1u})
    if (Length >= Shortest) {
      joinLikeTails(F, Length);
      Passes.run("simplifycfg<sink-common-insts>", F);
    }
}

/// Starts a function some bytes into a cache line, so that other code cannot shift its loops.
void placeInLine(Function &F, unsigned Offset) {
  constexpr unsigned LineBytes = 64, UsualAlignment = 16;
  // Sanitisers keep data of their own before a function.
  if (F.getAlign().valueOrOne() > UsualAlignment || F.hasPrefixData() ||
      F.hasMetadata(LLVMContext::MD_func_sanitize) || F.hasMetadata(LLVMContext::MD_kcfi_type))
    return;
  F.setAlignment(Align(LineBytes));
  if (Offset)
    F.setPrefixData(Constant::getNullValue(ArrayType::get(Type::getInt8Ty(F.getContext()), Offset)));
}

/// Applies the choices that change a function's IR or its attributes, in their order.
void applyChoices(Node Choices, Function &F, ExtraPasses &Passes) {
  for (size_t Index = 0; Index < Choices.size(); ++Index) {
    auto [Verb, Object] = Choices.at(Index).text().split(' ');
    auto [Name, Value] = Object.split('=');
    uint64_t Seed = 0;
    Object.getAsInteger(10, Seed);
    if (Verb == "run")
      Passes.run(Object, F);
    else if (Verb == "reorder-blocks")
      reorderBlocks(F, Seed);
    else if (Verb == "merge-tails")
      mergeTails(F, Seed, Passes);
    else if (Verb == "offset")
      placeInLine(F, Seed);
    else if (Verb == "rewrite")
      rewrite(F, Object);
    else if (Verb == "attribute")
      F.addFnAttr(Name, Value);
  }
}

} // namespace
