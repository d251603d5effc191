// Logs the greedy register allocator's priority decisions, and changes none of them.
//
//   clang -fplugin=llearn.so -mllvm -llearn-priority-log=FILE ...
//   llc -load=llearn.so -llearn-priority-log=FILE ...
//
// llc only warns about a plugin that it cannot load, but it then rejects the unknown option.
// This file builds from LLVM's installed headers alone.

#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/Analysis/TensorSpec.h"
#include "llvm/Analysis/Utils/TrainingLogger.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/InitializePasses.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

// conda-forge's libLLVM does not export this constructor, and the real one needs a private
// header. Our advisor delegates every decision, so it needs no member but RA.
static const RegisterClassInfo NoClassInfo;
__attribute__((visibility("hidden"))) RegAllocPriorityAdvisor::RegAllocPriorityAdvisor(
    const MachineFunction &, const RAGreedy &RA, SlotIndexes *const Indexes)
    : RA(RA), LIS(nullptr), VRM(nullptr), MRI(nullptr), TRI(nullptr), RegClassInfo(NoClassInfo),
      Indexes(Indexes), RegClassPriorityTrumpsGlobalness(false), ReverseLocalAssignment(false) {}

// MLPriorityAdvisor::getPriorityImpl, the only exported way to a live range's stage. It writes
// LLVM's three features to the advisor's runner. See LoggingAdvisor for what it expects of it.
float computeStockFeatures(const RegAllocPriorityAdvisor *, const LiveInterval &) asm(
    "_ZNK4llvm17MLPriorityAdvisor15getPriorityImplERKNS_12LiveIntervalE");

namespace {

cl::opt<std::string> LogPath("llearn-priority-log", cl::desc("Where to log priority decisions"));

/// One decision. It is a model runner so that LLVM can write the features into it.
struct Decision final : MLModelRunner {
  int64_t Size, Stage;
  float Weight, Priority;
  int64_t ExactPriority; // A float rounds away the low bits, which break ties.

  explicit Decision(LLVMContext &Ctx) : MLModelRunner(Ctx, Kind::NoOp, specs().size()) {
    void *Fields[] = {&Size, &Stage, &Weight, &Priority, &ExactPriority};
    for (auto [Index, Spec] : enumerate(specs()))
      setUpBufferForTensor(Index, Spec, Fields[Index]);
  }

  static std::vector<TensorSpec> specs() {
    return {TensorSpec::createSpec<int64_t>("li_size", {1}),
            TensorSpec::createSpec<int64_t>("stage", {1}),
            TensorSpec::createSpec<float>("weight", {1}),
            TensorSpec::createSpec<float>("priority", {1}),
            TensorSpec::createSpec<int64_t>("priority_exact", {1})};
  }

  void *evaluateUntyped() override { return &Priority; }
};

/// A training log in which a function's last decision carries its reward, and the others 0.
///
/// Some targets allocate a function in several rounds, so a reward is only known to be final
/// when the next function starts. A function without decisions is left out, because LLVM's
/// reader cannot take two context lines in a row.
class PriorityLog {
public:
  explicit PriorityLog(std::unique_ptr<raw_ostream> Stream)
      : Log(std::move(Stream), Decision::specs(), TensorSpec::createSpec<float>("reward", {1}),
            /*IncludeReward=*/true) {}

  ~PriorityLog() {
    if (Function)
      Log.logReward(Reward);
  }

  void record(const MachineFunction &MF, const Decision &D) {
    if (Function)
      Log.logReward(isCurrent(MF) ? 0.0f : Reward);
    if (!isCurrent(MF))
      Log.switchContext(MF.getName());
    Function = MF.getFunctionNumber();
    Log.startObservation();
    for (size_t Index = 0; Index < TensorCount; ++Index)
      Log.logTensorValue(Index, static_cast<const char *>(D.getTensorUntyped(Index)));
    Log.endObservation();
  }

  void reward(const MachineFunction &MF, float Score) {
    if (isCurrent(MF))
      Reward = Score;
  }

private:
  bool isCurrent(const MachineFunction &MF) const { return Function == MF.getFunctionNumber(); }

  Logger Log;
  const size_t TensorCount = Decision::specs().size();
  std::optional<unsigned> Function;
  float Reward = 0;
};

std::optional<PriorityLog> OpenLog;

/// Asks the stock advisor, and logs what it was shown and what it said.
class LoggingAdvisor final : public RegAllocPriorityAdvisor {
public:
  LoggingAdvisor(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes,
                 std::unique_ptr<RegAllocPriorityAdvisor> Stock, Decision &Current)
      : RegAllocPriorityAdvisor(MF, RA, &Indexes), Unused(MF, RA, &Indexes), Current(&Current),
        MF(MF), Stock(std::move(Stock)) {}

  unsigned getPriority(const LiveInterval &LI) const override {
    computeStockFeatures(this, LI);
    Current->ExactPriority = Stock->getPriority(LI);
    Current->Priority = Current->ExactPriority;
    OpenLog->record(MF, *Current);
    return Current->ExactPriority;
  }

private:
  // These two must lie as in MLPriorityAdvisor. plugin.py checks that for each new build.
  const DefaultPriorityAdvisor Unused;
  Decision *const Current;

  const MachineFunction &MF;
  const std::unique_ptr<RegAllocPriorityAdvisor> Stock;
};

class LoggingProvider final : public RegAllocPriorityAdvisorProvider {
public:
  LoggingProvider(RegAllocPriorityAdvisorProvider &Stock, LLVMContext &Ctx)
      : RegAllocPriorityAdvisorProvider(Stock.getAdvisorMode()), Stock(Stock), Current(Ctx) {}

  std::unique_ptr<RegAllocPriorityAdvisor>
  getAdvisor(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes) override {
    return std::make_unique<LoggingAdvisor>(MF, RA, Indexes, Stock.getAdvisor(MF, RA, Indexes),
                                            Current);
  }

private:
  RegAllocPriorityAdvisorProvider &Stock;
  Decision Current;
};

/// Stands in for the analysis through which the allocator gets its advisor.
class LoggingAnalysis final : public RegAllocPriorityAdvisorAnalysisLegacy {
  using Analysis = RegAllocPriorityAdvisorAnalysisLegacy;

public:
  explicit LoggingAnalysis(Pass *Stock) : Analysis(AdvisorMode::Default), Stock(Stock) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override { Stock->getAnalysisUsage(Usage); }

  bool doInitialization(Module &M) override {
    std::error_code Error;
    OpenLog.emplace(std::make_unique<raw_fd_ostream>(LogPath, Error));
    if (Error)
      reportFatalUsageError(Twine(LogPath) + ": " + Error.message());
    Stock->doInitialization(M);
    auto &StockProvider = static_cast<Analysis &>(*Stock).getProvider();
    Provider = std::make_unique<LoggingProvider>(StockProvider, M.getContext());
    return false;
  }

  bool doFinalization(Module &) override {
    OpenLog.reset();
    return false;
  }

private:
  const std::unique_ptr<Pass> Stock;
};

/// LLVM's score for an allocation: what its copies and memory traffic cost in one call.
struct ScorePass final : MachineFunctionPass {
  static inline char ID;
  ScorePass() : MachineFunctionPass(ID) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  static double cost(const MachineInstr &MI, const TargetInstrInfo &Info) {
    if (MI.isDebugInstr() || MI.isKill() || MI.isInlineAsm())
      return 0;
    if (MI.isCopy())
      return 0.2;
    if (Info.isReMaterializable(MI))
      return MI.getDesc().isAsCheapAsAMove() ? 0.2 : 1;
    return 4 * MI.mayLoad() + MI.mayStore();
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    auto &Frequencies = getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI();
    double Score = 0;
    for (const MachineBasicBlock &Block : MF) {
      double Frequency = Frequencies.getBlockFreqRelativeToEntryBlock(&Block);
      for (const MachineInstr &MI : Block)
        Score += Frequency * cost(MI, *MF.getSubtarget().getInstrInfo());
    }
    if (OpenLog)
      OpenLog->reward(MF, Score);
    return false;
  }
};

RegisterPass<ScorePass> RegisteredScore("llearn-score", "Score the register allocation");

RegisterTargetPassConfigCallback Install([](TargetMachine &, PassManagerBase &,
                                            TargetPassConfig *Config) {
  if (LogPath.empty())
    return;
  PassRegistry &Registry = *PassRegistry::getPassRegistry();
  initializeRegAllocPriorityAdvisorAnalysisLegacyPass(Registry);
  auto *Info =
      const_cast<PassInfo *>(Registry.getPassInfo(&RegAllocPriorityAdvisorAnalysisLegacy::ID));
  static const PassInfo::NormalCtor_t MakeStock = Info->getNormalCtor();
  Info->setNormalCtor([]() -> Pass * { return new LoggingAnalysis(MakeStock()); });
  Config->insertPass(&VirtRegRewriterID, &ScorePass::ID);
});

} // namespace
