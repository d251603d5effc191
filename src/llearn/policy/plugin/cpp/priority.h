// A priority advisor that asks LLVM's own, and then applies the recipe's two linear models.

#include "llvm/CodeGen/CalcSpillWeights.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/VirtRegMap.h"

// conda-forge's libLLVM does not export this constructor, and the real one needs a private
// header. So ours takes its members from the stock advisor, which `Model` points to.
static const llvm::RegAllocPriorityAdvisor *Model;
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

const MachineBlockFrequencyInfo *Frequencies; // The eviction advisor is given these, just before.

// The models' inputs, in order. New ones go at the end. The first four make up LLVM's priority.
constexpr const char *RangeFeatures[] = {
    "is_fresh",     "has_hint",   "class_rank",    "log_order",    "log_size",
    "log_weight",   "is_local",   "is_product",    "is_last_try",  "log_uses",
    "log_reads",    "log_writes", "log_hottest",   "crosses_call", "is_rematerialisable",
    "log_segments", "copy_share", "log_class_size"};
enum { LiSize, Stage, Weight, Priority, PriorityExact, FirstRangeFeature };

std::vector<TensorSpec> prioritySpecs() {
  // A float rounds away a priority's low bits, which break ties.
  std::vector Specs{spec<int64_t>("li_size"), spec<int64_t>("stage"), spec<float>("weight"),
                    spec<float>("priority"), spec<int64_t>("priority_exact")};
  for (const char *Name : RangeFeatures)
    Specs.push_back(spec<float>(Name));
  return Specs;
}

/// A number between -1 and 1 that depends only on the arguments.
double noise(Node Seed, uint64_t First, uint64_t Second) {
  uint64_t Mixed = uint64_t(int64_t(Seed.number())) << 40 ^ First << 8 ^ Second;
  for (int Round = 0; Round < 3; ++Round)
    Mixed = (Mixed ^ Mixed >> 29) * 0x9E3779B97F4A7C15;
  return int64_t(Mixed) * 0x1p-63;
}

class PlannedPriority final : public RegAllocPriorityAdvisor {
public:
  PlannedPriority(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes,
                  std::unique_ptr<RegAllocPriorityAdvisor> Stock, Tensors &Current)
      : RegAllocPriorityAdvisor(MF, RA, &Indexes), Unused(MF, RA, &Indexes), Current(&Current),
        MF(MF), Stock(std::move(Stock)) {}

  unsigned getPriority(const LiveInterval &LI) const override {
    computeStockFeatures(this, LI);
    unsigned Chosen = Stock->getPriority(LI), Number = LI.reg().virtRegIndex();
    // An evicted range comes back with the weight that we gave it.
    auto &[Original, Given] = Weights[Number];
    Original = LI.weight() == Given ? Original : LI.weight();
    std::vector<double> Features = features(LI, Chosen, Original);
    double Rank = Recipe["priority"].dot(Features) +
                  Recipe["priority_noise"].number() * noise(Recipe["seed"], Number, 0);
    double Shift = Recipe["weight"].dot(Features) +
                   Recipe["weight_noise"].number() * noise(Recipe["seed"], Number, 1);
    unsigned Value = VRM->getOriginal(LI.reg()).virtRegIndex();
    for (size_t Index = 0; Index < Recipe["kicks"].size(); ++Index)
      if (Node Kick = Recipe["kicks"].at(Index);
          std::abs(noise(Kick, Value, 2)) < 0x1p-2 / (1 + int(Kick.number()) % 4))
        Rank += 48 * noise(Kick, Value, 3), Shift += 6 * noise(Kick, Value, 4);
    if (Recipe["priority"])
      Chosen = std::clamp((Rank + 1024) * 0x1p20, 0.0, 0x1p32 - 1);
    if (LI.isSpillable())
      const_cast<LiveInterval &>(LI).setWeight(
          Given = std::min(Original * std::exp2(std::clamp(Shift, -40.0, 40.0)), 1e37));
    if (LogAdvisor == "priority") {
      *Current->getTensor<float>(Priority) = *Current->getTensor<int64_t>(PriorityExact) = Chosen;
      for (auto [Index, Feature] : enumerate(Features))
        *Current->getTensor<float>(FirstRangeFeature + Index) = Feature;
      OpenLog->record(&MF.getFunction(), MF.getName(), *Current);
    }
    return Chosen;
  }

private:
  std::vector<double> features(const LiveInterval &LI, unsigned Default, double Weight) const {
    double Uses = 0, Reads = 0, Writes = 0, Copies = 0, Hottest = 0;
    for (const MachineOperand &Operand : MRI->reg_nodbg_operands(LI.reg())) {
      double Frequency =
          Frequencies->getBlockFreqRelativeToEntryBlock(Operand.getParent()->getParent());
      ++Uses, Hottest = std::max(Hottest, Frequency);
      (Operand.isDef() ? Writes : Reads) += Frequency;
      Copies += Frequency * Operand.getParent()->isCopy();
    }
    BitVector Usable;
    int64_t Round = Current->number(Stage);
    auto Log = [](double Value) { return std::log2(Value + 0x1p-10); };
    return {double(Default >> 31),
            double(Default >> 30 & 1),
            double(Default >> 24 & 63),
            std::log2(1 + (Default & 0xFFFFFF)),
            Log(LI.getSize() / 256.0),
            LI.isSpillable() ? Log(Weight * 64) : 16,
            double(!LI.empty() && LIS->intervalIsInOneMBB(LI)),
            double(VRM->getOriginal(LI.reg()) != LI.reg()),
            double(Round >= RS_Split2),
            Log(Uses),
            Log(Reads),
            Log(Writes),
            Log(Hottest),
            double(LIS->checkRegMaskInterference(LI, Usable)),
            double(VirtRegAuxInfo::isRematerializable(LI, *LIS, *VRM, *MRI,
                                                      *MF.getSubtarget().getInstrInfo())),
            Log(LI.size()),
            Copies / (Reads + Writes + 1e-9),
            Log(RegClassInfo.getNumAllocatableRegs(MRI->getRegClass(LI.reg())) / 16.0)};
  }

  // These two must lie as in MLPriorityAdvisor. Python checks that for each new build.
  const DefaultPriorityAdvisor Unused;
  Tensors *const Current;

  const MachineFunction &MF;
  const std::unique_ptr<RegAllocPriorityAdvisor> Stock;
  mutable DenseMap<unsigned, std::pair<float, float>> Weights;
};

/// Stands in for the analysis through which the allocator gets its advisor.
class PriorityAnalysis final : public RegAllocPriorityAdvisorAnalysisLegacy {
  using Analysis = RegAllocPriorityAdvisorAnalysisLegacy;

  struct Source final : RegAllocPriorityAdvisorProvider {
    RegAllocPriorityAdvisorProvider &Stock;
    Tensors Current;

    Source(RegAllocPriorityAdvisorProvider &Stock, LLVMContext &Ctx)
        : RegAllocPriorityAdvisorProvider(Stock.getAdvisorMode()), Stock(Stock),
          Current(Ctx, prioritySpecs()) {
      if (LogAdvisor == "priority")
        OpenLog.emplace(Current);
    }

    std::unique_ptr<RegAllocPriorityAdvisor>
    getAdvisor(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Indexes) override {
      auto Advisor = Stock.getAdvisor(MF, RA, Indexes);
      if (!Recipe && LogAdvisor != "priority")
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
    Provider =
        std::make_unique<Source>(static_cast<Analysis &>(*Stock).getProvider(), M.getContext());
    return false;
  }

  bool doFinalization(Module &) override {
    OpenLog.reset();
    return false;
  }

private:
  const std::unique_ptr<Pass> Stock;
};

} // namespace
