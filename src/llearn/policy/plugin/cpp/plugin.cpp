// Observes LLVM's inlining and register allocation, and applies a policy to them.
//
//   clang -fplugin=llearn.so -fpass-plugin=llearn.so -mllvm -llearn-policy=FILE ...
//   llc -load=llearn.so -llearn-log=FILE -llearn-log-advisor=priority ...
//
// llc only warns about a plugin that it cannot load, but it then rejects the unknown option.
// This builds from LLVM's installed headers alone, and as one file, since they are slow to parse.

#include "llvm/Analysis/ValueTracking.h"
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
#include "function_features.h"
#include "safety.h"
#include "logs.h"
#include "inlining.h"
#include "scoring.h"
#include "priority.h"
#include "eviction.h"

namespace {

struct Step : PassInfoMixin<Step> {
  std::function<void(Module &)> Work;
  explicit Step(std::function<void(Module &)> Work) : Work(std::move(Work)) {}

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    Work(M);
    return PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

// LLVM waits for ever on a channel whose driver has died, unless this ends it.
cl::opt<std::string> Lifeline("llearn-lifeline", cl::desc("A FIFO without whose writer to exit"),
                              cl::callback([](const std::string &Path) {
                                static pollfd Hangup{open(Path.c_str(), O_RDONLY | O_NONBLOCK), 0,
                                                     0};
                                std::thread([] {
                                  while (poll(&Hangup, 1, -1) < 1)
                                    ;
                                  _exit(1);
                                }).detach();
                              }));

bool HasSeenModule;

void extendOptimiser(PassBuilder &Builder) {
  // Whether this is for LTO is only told to a later hook, but all are asked before any pass runs.
  static bool IsLTO;
  Builder.registerPipelineStartEPCallback([](ModulePassManager &Passes, OptimizationLevel Level) {
    HasSeenModule = true;
    Passes.addPass(Step([Level](Module &M) {
      choosePlan(M, Level, IsLTO);
      if (Plan)
        Limits = InliningLimits(M);
    }));
  });
  Builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &Passes, OptimizationLevel, ThinOrFullLTOPhase Phase) {
        IsLTO = Phase != ThinOrFullLTOPhase::None;
        Passes.addPass(Step(prepareAllocation));
      });
  Builder.registerAnalysisRegistrationCallback([](ModuleAnalysisManager &Analyses) {
    ModuleAnalyses = &Analyses;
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

/// Where nothing is optimised, as in llc, only a plan for every file can apply.
struct LateStart final : ModulePass {
  static inline char ID;
  LateStart() : ModulePass(ID) {}

  bool runOnModule(Module &M) override {
    // A search for one function's recipe need not compile the others.
    for (Function &F : M)
      if (Plan["trials"] && !Plan["trials"][F.getName()] && !F.isDeclaration())
        F.setComdat(nullptr), F.setLinkage(GlobalValue::AvailableExternallyLinkage);
    prepareAllocation(M);
    return true;
  }
};

RegisterTargetPassConfigCallback ExtendCodeGenerator([](TargetMachine &, PassManagerBase &Passes,
                                                        TargetPassConfig *Config) {
  if (Node First = wholePolicy()["plans"].at(0); !HasSeenModule && !First["file"]) {
    Plan = First;
    Passes.add(new LateStart());
  }
  if (!ReportPath.empty())
    Config->insertPass(&StackMapLivenessID, &ScorePass<true>::ID);
  if (!Plan && (LogPath.empty() || LogAdvisor == "inlining"))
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
