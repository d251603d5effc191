// A priority advisor that asks LLVM's own, and then applies the recipe's two linear models.

#include "llvm/CodeGen/CalcSpillWeights.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/VirtRegMap.h"

// conda-forge's libLLVM does not export this constructor, and the real one needs a private
// header. So ours takes its members from the stock advisor, which `Model` points to.
static thread_local const llvm::RegAllocPriorityAdvisor *Model;
__attribute__((visibility("hidden")))
llvm::RegAllocPriorityAdvisor::RegAllocPriorityAdvisor(const MachineFunction &, const RAGreedy &RA,
                                                       SlotIndexes *const Indexes)
    : RA(RA), LIS(Model->LIS), VRM(Model->VRM), MRI(Model->MRI), TRI(Model->TRI),
      RegClassInfo(Model->RegClassInfo), Indexes(Indexes),
      RegClassPriorityTrumpsGlobalness(Model->RegClassPriorityTrumpsGlobalness),
      ReverseLocalAssignment(Model->ReverseLocalAssignment) {}

// MLPriorityAdvisor::getPriorityImpl, the only exported way to a live range's stage. It writes
// LLVM's three features to the advisor's runner. See PlannedPriority for what it expects of it.
float computeStockFeatures(const llvm::RegAllocPriorityAdvisor *, const llvm::LiveInterval &) asm(
    "_ZNK4llvm17MLPriorityAdvisor15getPriorityImplERKNS_12LiveIntervalE");

namespace {

enum { LiSize, Stage, Weight, Priority, PriorityExact, FirstRangeFeature };

std::vector<TensorSpec> prioritySpecs() {
  // A float rounds away a priority's low bits, which break ties.
  std::vector Specs{spec<int64_t>("li_size"), spec<int64_t>("stage"), spec<float>("weight"),
                    spec<float>("priority"), spec<int64_t>("priority_exact")};
  for (StringRef Name : RangeFeatureNames)
    Specs.push_back(spec<float>(Name));
  return Specs;
}

class PlannedPriority final : public RegAllocPriorityAdvisor {
public:
  PlannedPriority(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes,
                  std::unique_ptr<RegAllocPriorityAdvisor> Stock, Tensors &Current)
      : RegAllocPriorityAdvisor(MF, RA, &Indexes), Unused(MF, RA, &Indexes), Current(&Current),
        MF(MF), State(stateOf(MF)), Stock(std::move(Stock)) {
    for (unsigned Index = 0; Index < MRI->getNumVirtRegs(); ++Index)
      Values += !MRI->reg_nodbg_empty(Register::index2VirtReg(Index));
  }

  unsigned getPriority(const LiveInterval &LI) const override {
    computeStockFeatures(this, LI);
    unsigned Chosen = Stock->getPriority(LI), Number = LI.reg().virtRegIndex();
    // An evicted range comes back with the weight that we gave it.
    auto &[Original, Given] = Weights[Number];
    Original = LI.weight() == Given ? Original : LI.weight();
    std::vector<double> Features = features(LI, Chosen, Original).values();
    auto [Rank, LogFactor] = adjustments(LI, policyOrder().OfRange(Features));
    if (State.Recipe["priority"])
      Chosen = std::clamp((Rank + 1024) * 0x1p20, 0.0, 0x1p32 - 1);
    else if (State.Recipe["nudges"] && Rank && Chosen >> 31) // A nudge puts a fresh range before or after all the others.
      Chosen = Rank > 0 ? ~0u - Number : (1u << 31) + (Chosen & 1023);
    if (LI.isSpillable()) {
      Given = std::min(Original * std::exp2(std::clamp(LogFactor, -40.0, 40.0)), 1e37);
      const_cast<LiveInterval &>(LI).setWeight(Given);
    }
    if (LogAdvisor == "priority") {
      *Current->getTensor<float>(Priority) = *Current->getTensor<int64_t>(PriorityExact) = Chosen;
      for (auto [Index, Feature] : enumerate(Features))
        *Current->getTensor<float>(FirstRangeFeature + Index) = Feature;
      State.Log->record(&MF.getFunction(), MF.getName(), *Current);
    }
    return Chosen;
  }

private:
  /// The rank that the recipe gives a live range, and the log2 of its factor on the spill weight.
  std::pair<double, double> adjustments(const LiveInterval &LI, ArrayRef<double> Features) const {
    Node Recipe = State.Recipe, Seed = Recipe["seed"], Mutations = Recipe["kicks"];
    unsigned Range = LI.reg().virtRegIndex(), Value = VRM->getOriginal(LI.reg()).virtRegIndex();
    double Rank = Recipe["priority"].dot(Features) +
                  Recipe["priority_noise"].number() * noise(Seed, Range, 0);
    double LogFactor =
        Recipe["weight"].dot(Features) + Recipe["weight_noise"].number() * noise(Seed, Range, 1);
    // A mutation is a seed. It moves a quarter to a sixteenth of the function's values a long way.
    for (size_t Index = 0; Index < Mutations.size(); ++Index) {
      Node Mutation = Mutations.at(Index);
      if (std::abs(noise(Mutation, Value, 2)) < 0.25 / (1 + int(Mutation.number()) % 4)) {
        Rank += 48 * noise(Mutation, Value, 3);
        LogFactor += 6 * noise(Mutation, Value, 4);
      }
    }
    // A nudge moves about two values.
    for (size_t Index = 0; Index < Recipe["nudges"].size(); ++Index) {
      Node Nudge = Recipe["nudges"].at(Index);
      if (std::abs(noise(Nudge, Value, 2)) * Values < 2) {
        Rank += 48 * noise(Nudge, Value, 3);
        LogFactor += 6 * noise(Nudge, Value, 4);
      }
    }
    return {Rank, LogFactor};
  }

  RangeFeatures features(const LiveInterval &LI, unsigned Default, double Weight) const {
    double Uses = 0, Reads = 0, Writes = 0, Copies = 0, Hottest = 0;
    for (const MachineOperand &Operand : MRI->reg_nodbg_operands(LI.reg())) {
      double Frequency =
          State.Frequencies->getBlockFreqRelativeToEntryBlock(Operand.getParent()->getParent());
      ++Uses, Hottest = std::max(Hottest, Frequency);
      (Operand.isDef() ? Writes : Reads) += Frequency;
      if (Operand.getParent()->isCopy())
        Copies += Frequency;
    }
    BitVector Usable;
    int64_t Round = Current->number(Stage);
    auto Log = [](double Value) { return std::log2(Value + 0x1p-10); };
    RangeFeatures Features;
    // These are the bit fields of LLVM's own priority.
    Features.is_fresh = Default >> 31;
    Features.has_hint = Default >> 30 & 1;
    Features.class_rank = Default >> 24 & 63;
    Features.log_order = std::log2(1 + (Default & 0xFFFFFF));
    Features.log_size = Log(LI.getSize() / 256.0);
    Features.log_weight = LI.isSpillable() ? Log(Weight * 64) : 16;
    Features.is_local = !LI.empty() && LIS->intervalIsInOneMBB(LI);
    Features.is_product = VRM->getOriginal(LI.reg()) != LI.reg();
    Features.is_last_try = Round >= RS_Split2;
    Features.log_uses = Log(Uses);
    Features.log_reads = Log(Reads);
    Features.log_writes = Log(Writes);
    Features.log_hottest = Log(Hottest);
    Features.crosses_call = LIS->checkRegMaskInterference(LI, Usable);
    Features.is_rematerialisable =
        VirtRegAuxInfo::isRematerializable(LI, *LIS, *VRM, *MRI, *MF.getSubtarget().getInstrInfo());
    Features.log_segments = Log(LI.size());
    Features.copy_share = Copies / (Reads + Writes + 1e-9);
    Features.log_class_size =
        Log(RegClassInfo.getNumAllocatableRegs(MRI->getRegClass(LI.reg())) / 16.0);
    return Features;
  }

  // These two must lie as in MLPriorityAdvisor. Python checks that for each new build.
  const DefaultPriorityAdvisor Unused;
  Tensors *const Current;

  const MachineFunction &MF;
  ModuleState &State;
  const std::unique_ptr<RegAllocPriorityAdvisor> Stock;
  unsigned Values = 0;
  /// For each live range, LLVM's spill weight and the one that the recipe gave it.
  mutable DenseMap<unsigned, std::pair<float, float>> Weights;
};

/// Stands in for the analysis through which the allocator gets its advisor.
class PriorityAnalysis final : public RegAllocPriorityAdvisorAnalysisLegacy {
  using Analysis = RegAllocPriorityAdvisorAnalysisLegacy;

  struct Source final : RegAllocPriorityAdvisorProvider {
    RegAllocPriorityAdvisorProvider &Stock;
    Tensors Current;

    Source(RegAllocPriorityAdvisorProvider &Stock, Module &M)
        : RegAllocPriorityAdvisorProvider(Stock.getAdvisorMode()), Stock(Stock),
          Current(M.getContext(), prioritySpecs()) {
      if (LogAdvisor == "priority")
        stateOf(M).Log.emplace(M, Current);
    }

    std::unique_ptr<RegAllocPriorityAdvisor>
    getAdvisor(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes) override {
      auto Advisor = Stock.getAdvisor(MF, RA, Indexes);
      Node Recipe = stateOf(MF).Recipe;
      bool Varies = any_of(ArrayRef<StringRef>{"priority", "weight", "weight_noise", "kicks", "nudges"},
                           [&](StringRef Key) { return bool(Recipe[Key]); });
      if (!Varies && LogAdvisor != "priority")
        return Advisor;
      Model = Advisor.get();
      return std::make_unique<PlannedPriority>(MF, RA, Indexes, std::move(Advisor), Current);
    }
  };

public:
  using Base = Analysis;
  explicit PriorityAnalysis(Pass *(*MakeStock)())
      : Analysis(AdvisorMode::Default), Stock(MakeStock()) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override { Stock->getAnalysisUsage(Usage); }

  bool doInitialization(Module &M) override {
    Stock->doInitialization(M);
    Provider = std::make_unique<Source>(static_cast<Analysis &>(*Stock).getProvider(), M);
    return false;
  }

  bool doFinalization(Module &M) override {
    States.forget(M); // That also completes its log.
    return false;
  }

private:
  const std::unique_ptr<Pass> Stock;
};

} // namespace
