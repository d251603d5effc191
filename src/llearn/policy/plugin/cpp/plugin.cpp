// Observes LLVM's inlining and register allocation, and applies a policy to them.
//
//   clang -fplugin=llearn.so -fpass-plugin=llearn.so -mllvm -llearn-policy=FILE ...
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
#include "plans.h"
#include "function_features.h"
#include "safety.h"
#include "logs.h"
#include "state.h"
#include "inlining.h"
#include "recipes.h"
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

void extendOptimiser(PassBuilder &Builder) {
  // Whether this is for LTO is only told to a later hook, but all are asked before any pass runs.
  auto IsLTO = std::make_shared<bool>(false);
  Builder.registerPipelineStartEPCallback([=](ModulePassManager &Passes, OptimizationLevel Level) {
    Passes.addPass(Step([=](Module &M, ModuleState &State) {
      State.WasOptimised = true;
      State.Plan = choosePlan(M, Level, *IsLTO);
      if (State.Plan)
        State.Limits = InliningLimits(M);
    }));
  });
  Builder.registerOptimizerLastEPCallback(
      [=](ModulePassManager &Passes, OptimizationLevel, ThinOrFullLTOPhase Phase) {
        *IsLTO = Phase != ThinOrFullLTOPhase::None;
        Passes.addPass(Step(prepareAllocation));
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

/// Sets up a module that was not optimised, as in llc. Only a plan for every file can apply to it.
struct LateStart final : ModulePass {
  static inline char ID;
  LateStart() : ModulePass(ID) {}

  bool runOnModule(Module &M) override {
    ModuleState &State = stateOf(M);
    Node First = wholePolicy()["plans"].at(0), Trials = First["trials"];
    if (State.WasOptimised || First["file"])
      return false;
    State.Plan = First;
    // Trials of some functions' recipes need no code for the others.
    for (Function &F : M) {
      if (Trials && !Trials[F.getName()] && !F.isDeclaration()) {
        F.setComdat(nullptr);
        F.setLinkage(GlobalValue::AvailableExternallyLinkage);
      }
    }
    prepareAllocation(M, State);
    return true;
  }
};

RegisterTargetPassConfigCallback ExtendCodeGenerator([](TargetMachine &, PassManagerBase &Passes,
                                                        TargetPassConfig *Config) {
  if (!PolicyPath.empty())
    Passes.add(new LateStart());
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
