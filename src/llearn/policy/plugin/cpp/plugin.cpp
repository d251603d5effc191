// Observes LLVM's decisions, and applies a policy to them.
//
//   clang -fplugin=llearn.so -fpass-plugin=llearn.so -mllvm -llearn-policy=FILE ...
//   ld.lld -mllvm -load=llearn.so --load-pass-plugin=llearn.so -mllvm -llearn-policy=FILE ...
//   llc -load=llearn.so -llearn-log=FILE -llearn-log-advisor=priority ...
//
// llc only warns about a plugin that it cannot load, but it then rejects the unknown option.
// This builds from LLVM's installed headers alone, and as one file, since they are slow to parse.

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/InitializePasses.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include <fcntl.h>
#include <poll.h>
#include <thread>

// Each of these uses those before it.
#include "policy.h"
#include "schema.h"
#include "report.h"
#include "function_features.h"
#include "safety.h"
#include "plans.h"
#include "logs.h"
#include "state.h"
#include "deferral.h"
#include "speed/holding.h"
#include "inlining.h"
#include "recipes.h"
#include "save_restore.h"
#include "rewrites.h"
#include "tails.h"
#include "choices.h"
#include "outlining.h"
#include "ordering.h"
#include "speed/analyses.h"
#include "speed/rounding.h"
#include "speed/late_inlining.h"
#include "speed/predication.h"
#include "speed/reciprocals.h"
#include "speed/steps.h"
#include "speed/probes.h"
#include "speed/rework.h"
#include "speed/splitting.h"
#include "code_generation.h"
#include "scoring.h"
#include "priority.h"
#include "eviction.h"

namespace {

/// A pass of the optimiser that calls a function with the module's state.
struct Step : PassInfoMixin<Step> {
  std::function<void(Module &, ModuleState &)> Work;
  explicit Step(decltype(Work) Work) : Work(std::move(Work)) {}

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &Analyses) {
    ModuleState &State = stateOf(M);
    State.Analyses = &Analyses;
    Work(M, State);
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

/// Ends the process once a FIFO has no writer. LLVM would wait for ever on a dead driver's channel.
void exitOnHangup(const std::string &Path) {
  std::thread([Descriptor = open(Path.c_str(), O_RDONLY | O_NONBLOCK)] {
    pollfd Hangup{Descriptor, 0, 0};
    while (poll(&Hangup, 1, -1) < 1)
      ;
    _exit(1);
  }).detach();
}

cl::opt<std::string> Lifeline("llearn-lifeline", cl::desc("A FIFO without whose writer to exit"),
                              cl::callback([](const std::string &Path) { exitOnHangup(Path); }));

cl::opt<std::string> SourceName("llearn-source", cl::desc("The source's path in the user's build"));

/// Chooses a module's plan, before any pass has changed the module.
void begin(Module &M, ModuleState &State, OptimizationLevel Level, Phase When) {
  State.WasOptimised = true;
  if (!SourceName.empty())
    M.setSourceFileName(SourceName);
  State.Plan = choosePlan(M, Level, When);
  // Under LTO, the decisions are made in the link.
  if (When == Phase::BeforeLink) {
    Node Options = std::exchange(State.Plan, {})["options"];
    State.MayDefer = hasChoice(Options, "defer optimisation");
    State.DefersLoops = hasChoice(Options, "defer loops");
  }
  if (State.Plan)
    State.Limits = InliningLimits(M);
  // A check only wants what has been reported by now.
  if (State.Plan["identify_only"])
    for (Function &F : M)
      dropCode(F);
  setOptionsOf(State.Plan);
  if (hasChoice(State.Plan["options"], "optimise as-Oz"))
    for (Function &F : M)
      if (F.hasOptSize() && !F.isDeclaration() && State.Limits.mayOmitPasses(F))
        F.addFnAttr(Attribute::MinSize);
}

/// Runs the passes that a plan adds to the whole module at one point of the optimiser's pipeline.
Step addedPasses(PassBuilder &Builder, StringRef Verb) {
  return Step([&Builder, Verb](Module &M, ModuleState &State) {
    for (StringRef Pipeline : chosen(State.Plan["options"], Verb)) {
      ModulePassManager Passes;
      ExtraPasses::requireParsed(Builder.parsePassPipeline(Passes, Pipeline));
      Passes.run(M, *State.Analyses);
    }
  });
}

void extendOptimiser(PassBuilder &Builder) {
  // Whether this is for LTO is only told to a later hook, but all are asked before any pass runs.
  auto When = std::make_shared<Phase>(Phase::Compile);
  auto Begin = [=](OptimizationLevel Level) {
    return Step([=](Module &M, ModuleState &State) {
      if (!State.WasOptimised)
        begin(M, State, Level, *When);
    });
  };
  Builder.registerPipelineStartEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel Level) { Passes.addPass(Begin(Level)); });
  Builder.registerPipelineEarlySimplificationEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel Level, ThinOrFullLTOPhase Stage) {
        if (Stage == ThinOrFullLTOPhase::ThinLTOPostLink)
          Passes.addPass(Begin(Level));
        else
          Passes.addPass(Step(keepUnoptimised));
      });
  Builder.registerVectorizerStartEPCallback(
      [](FunctionPassManager &Passes, OptimizationLevel) { Passes.addPass(HoldBack()); });
  Builder.registerOptimizerLastEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel, ThinOrFullLTOPhase Stage) {
        Passes.addPass(Step(restoreUnoptimised));
        if (Stage == ThinOrFullLTOPhase::ThinLTOPostLink)
          *When = Phase::ThinLink;
        else if (Stage != ThinOrFullLTOPhase::None && *When != Phase::FullLink)
          *When = Phase::BeforeLink;
      });
  Builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [=, &Builder](ModulePassManager &Passes, OptimizationLevel Level) {
        *When = Phase::FullLink;
        Passes.addPass(Begin(Level));
        Passes.addPass(addedPasses(Builder, "run-first"));
      });
  Builder.registerFullLinkTimeOptimizationLastEPCallback(
      [&Builder](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(addedPasses(Builder, "run-last"));
      });
  if (PassInstrumentationCallbacks *Hooks = Builder.getPassInstrumentationCallbacks())
    if (!PolicyPath.empty())
      Hooks->registerShouldRunOptionalPassCallback([Hooks](StringRef Class, Any Subject) {
        return shouldOptimise(Hooks->getPassNameForClassName(Class), Subject);
      });
  Builder.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &Analyses) {
    if (!PolicyPath.empty() || LogAdvisor == "inlining")
      Analyses.registerPass([] { return PluginInlineAdvisorAnalysis(makeInliner); });
  });
}

/// Makes LLVM construct `Ours` where it wants one of its own analyses.
template <typename Ours> void standIn() {
  auto *Info =
      const_cast<PassInfo *>(PassRegistry::getPassRegistry()->getPassInfo(&Ours::Base::ID));
  static const PassInfo::NormalCtor_t MakeStock = Info->getNormalCtor();
  Info->setNormalCtor([]() -> Pass * { return new Ours(MakeStock); });
}

bool anyPlanOutlinesByBytes() {
  Node Plans = wholePolicy()["plans"];
  return any_of(seq(Plans.size()), [&](size_t Index) {
    return hasChoice(Plans.at(Index)["options"], "outline by-bytes");
  });
}

RegisterTargetPassConfigCallback ExtendCodeGenerator([](TargetMachine &Machine,
                                                        PassManagerBase &Passes,
                                                        TargetPassConfig *Config) {
  if (!PolicyPath.empty() || !KeepIn.empty())
    Passes.add(new ApplyRecipes(Machine));
  if (!PolicyPath.empty())
    Config->insertPass(&BasicAAWrapperPass::ID, &AnnounceFunction::ID);
  if (!PolicyPath.empty() && Machine.getTargetTriple().isAArch64())
    addFrameHelperPasses(*Config);
  if (wholePolicy()["goal"].text().empty())
    setOptionsOf(planWithoutOptimiser());
  // This only adds the pass, which on x86 leaves a function alone unless a plan says otherwise.
  if (canOutlineByBytes(Machine.getTargetTriple()) && anyPlanOutlinesByBytes())
    Machine.setSupportsDefaultOutlining(true);
  if (!ReportPath.empty())
    Config->insertPass(&StackMapLivenessID, &ScorePass<true>::ID);
  if (PolicyPath.empty() && (LogPath.empty() || LogAdvisor == "inlining"))
    return;
  initializeRegAllocPriorityAdvisorAnalysisLegacyPass(*PassRegistry::getPassRegistry());
  initializeRegAllocEvictionAdvisorAnalysisLegacyPass(*PassRegistry::getPassRegistry());
  standIn<PriorityAnalysis>();
  standIn<EvictionAnalysis>();
  if (!LogPath.empty())
    Config->insertPass(&VirtRegRewriterID, &ScorePass<false>::ID);
});

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "llearn", "1", extendOptimiser};
}
